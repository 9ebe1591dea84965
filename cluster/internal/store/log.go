package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"sync"

	"github.com/hashicorp/raft"
)

// Log is Raft's log with what Raft and Bolt lack: a checksum on each entry, and an
// account of its size in bytes.
type Log struct {
	store *Store

	mu    sync.Mutex  // held while entries are read or written, so that sizes lists exactly those there are
	sizes []entrySize // in order of index
}

type entrySize struct {
	index uint64
	bytes int64
}

func checksum(e *raft.Log) []byte {
	head := binary.BigEndian.AppendUint64(nil, e.Index)
	head = append(binary.BigEndian.AppendUint64(head, e.Term), byte(e.Type))
	return binary.BigEndian.AppendUint32(nil, crc32.Update(crc32.ChecksumIEEE(head), crc32.IEEETable, e.Data))
}

// load checks every entry, and that none is missing after the snapshot.
func (l *Log) load(snapshot uint64) error {
	first, err := l.store.db.FirstIndex()
	if err != nil {
		return err
	}
	last, err := l.store.db.LastIndex()
	if err != nil || last == 0 {
		return err
	}
	var e raft.Log
	if err := l.read(last, &e); err != nil {
		return err
	}
	if last <= snapshot {
		// A crash between installing a snapshot and dropping the log leaves entries
		// that the next one would not follow. The snapshot covers them all.
		return l.store.db.DeleteRange(first, last)
	}
	for index := min(first, snapshot+1); index <= last; index++ {
		if err := l.read(index, &e); err != nil {
			return err
		}
		l.sizes = append(l.sizes, entrySize{index, int64(len(e.Data))})
	}
	return nil
}

// read reads and verifies an entry that must be there.
func (l *Log) read(index uint64, e *raft.Log) error {
	*e = raft.Log{}
	err := l.store.db.GetLog(index, e)
	switch {
	case errors.As(err, new(damageError)), errors.Is(err, os.ErrClosed):
		return err
	case err != nil:
		return damage(logFile, fmt.Errorf("entry %d: %w", index, err))
	case e.Index != index || !bytes.Equal(e.Extensions, checksum(e)):
		return damage(logFile, fmt.Errorf("wrong checksum at index %d", index))
	}
	e.Extensions = nil
	return nil
}

// FirstIndex returns the index of the oldest entry, or 0.
func (l *Log) FirstIndex() (uint64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.sizes) == 0 {
		return 0, nil
	}
	return l.sizes[0].index, nil
}

// LastIndex returns the index of the newest entry, or 0.
func (l *Log) LastIndex() (uint64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.sizes) == 0 {
		return 0, nil
	}
	return l.sizes[len(l.sizes)-1].index, nil
}

// IsMonotonic makes Raft drop the log when it installs a snapshot, leaving no gap.
func (l *Log) IsMonotonic() bool { return true }

// GetLog reads an entry. If that fails, the store fails, and Raft is given an entry
// that does nothing.
func (l *Log) GetLog(index uint64, e *raft.Log) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	// A write that failed may have left Raft counting on entries that it has just deleted.
	err := l.store.Err()
	if _, stored := slices.BinarySearchFunc(l.sizes, index, func(s entrySize, index uint64) int { return cmp.Compare(s.index, index) }); stored {
		err = l.read(index, e)
	} else if err == nil {
		return raft.ErrLogNotFound
	}
	if err != nil {
		_ = l.store.fail(err)
		*e = raft.Log{Index: index, Type: raft.LogNoop}
	}
	return nil
}

// StoreLog appends an entry.
func (l *Log) StoreLog(e *raft.Log) error { return l.StoreLogs([]*raft.Log{e}) }

// StoreLogs appends entries.
func (l *Log) StoreLogs(entries []*raft.Log) error {
	if len(entries) == 0 {
		return nil
	}
	summed := make([]*raft.Log, len(entries))
	for i, e := range entries {
		c := *e
		c.Extensions = checksum(e)
		summed[i] = &c
	}
	return l.store.Write(func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		if err := l.store.db.StoreLogs(summed); err != nil {
			return err
		}
		for _, e := range entries {
			l.sizes = append(l.sizes, entrySize{e.Index, int64(len(e.Data))})
		}
		return nil
	})
}

// DeleteRange deletes the entries from first to last, both included.
func (l *Log) DeleteRange(first, last uint64) error {
	return l.store.Write(func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		if err := l.store.db.DeleteRange(first, last); err != nil {
			return err
		}
		l.sizes = slices.DeleteFunc(l.sizes, func(s entrySize) bool { return first <= s.index && s.index <= last })
		return nil
	})
}

// After returns the number and size of the entries that follow index.
func (l *Log) After(index uint64) (entries int, size int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range slices.Backward(l.sizes) {
		if s.index <= index {
			break
		}
		entries, size = entries+1, size+s.bytes
	}
	return entries, size
}

// Fitting returns how many of the newest entries fit in size bytes.
func (l *Log) Fitting(size int64) (entries int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range slices.Backward(l.sizes) {
		if size -= s.bytes; size < 0 {
			break
		}
		entries++
	}
	return entries
}
