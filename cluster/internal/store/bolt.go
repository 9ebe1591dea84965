package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/sluice/sluice/cluster/internal/boltfile"
)

// lockPatience is how long a node waits for another to let go of the directory.
const lockPatience = 200 * time.Millisecond

// boltDB is the backend on disk. It lets Bolt see only pages that have just been
// checked, and turns what Bolt still trips over into an error.
type boltDB struct {
	// mu makes calls take turns. Bolt may panic while it holds its locks, and a
	// second call in progress would then wait for ever.
	mu       sync.Mutex
	db       *raftboltdb.BoltStore
	file     *os.File // Bolt's own
	pageSize int64
	state    boltfile.State // after the last commit
	seal     *os.File
	panicked error // Bolt must not be called again
}

// openBolt opens or creates the log file in dir. One that exists must have been inspected.
func openBolt(dir string) (_ *boltDB, err error) {
	b, path := &boltDB{}, filepath.Join(dir, logFile)
	defer func() {
		if err != nil {
			_ = b.Close()
		}
	}()
	err = b.guard(func() (err error) {
		b.db, err = raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: &bbolt.Options{
			Timeout: lockPatience, FreelistType: bbolt.FreelistMapType,
			OpenFile: func(name string, flag int, mode os.FileMode) (f *os.File, err error) {
				b.file, err = os.OpenFile(name, flag, mode)
				return b.file, err
			},
		}})
		return err
	})
	if err != nil {
		return nil, err
	}
	if b.pageSize, err = boltfile.PageSize(b.file); err != nil {
		return nil, damage(logFile, err)
	}
	if b.seal, err = os.OpenFile(filepath.Join(dir, sealFile), os.O_WRONLY|os.O_CREATE, 0o600); err != nil {
		return nil, err
	}
	return b, b.committed()
}

// inspect checks the whole of a file at rest, and writes nothing.
func inspect(path string, sealed *boltfile.State) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	pageSize, err := boltfile.PageSize(file)
	if err != nil {
		return damage(logFile, err)
	}
	// Opened for reading, Bolt takes the file's lock and looks only at the meta pages.
	lock, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: lockPatience})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return err
	}
	if err == nil { // any other error is met again below, or when the file is opened for writing
		defer lock.Close()
	}
	state, err := check(file, pageSize, boltfile.Whole())
	if err != nil {
		return err
	}
	return matchSeal(state, sealed)
}

func check(file *os.File, pageSize int64, entries boltfile.Range) (boltfile.State, error) {
	info, err := file.Stat()
	if err != nil {
		return boltfile.State{}, err
	}
	state, err := boltfile.File{ReaderAt: file, Size: info.Size(), PageSize: pageSize}.Check(entries)
	if err != nil {
		return state, damage(logFile, err)
	}
	return state, nil
}

// guard calls Bolt. Damage between a check and the call shows as a panic, or as a
// fault in Bolt's memory map.
func (b *boltDB) guard(call func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			b.panicked = damage(logFile, fmt.Errorf("%v", cause))
			err = b.panicked
		}
	}()
	return call()
}

func (b *boltDB) callLocked(entries boltfile.Range, call func() error) error {
	switch {
	case b.panicked != nil:
		return b.panicked
	case b.db == nil:
		return os.ErrClosed
	}
	state, err := check(b.file, b.pageSize, entries)
	if err != nil {
		return err
	}
	if state.Commit != b.state.Commit || state.Stable != b.state.Stable {
		return damage(logFile, errors.New("it is not as this node left it"))
	}
	return b.guard(call)
}

func (b *boltDB) read(entries boltfile.Range, call func() error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.callLocked(entries, call)
}

func (b *boltDB) write(entries boltfile.Range, call func() error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.callLocked(entries, call); err != nil {
		return err
	}
	return b.committed()
}

// committed takes note of a commit, before anyone is told of it.
func (b *boltDB) committed() (err error) {
	if b.state, err = check(b.file, b.pageSize, boltfile.Range{}); err != nil {
		return err
	}
	return writeSeal(b.seal, b.state)
}

// Check finds damage to the file while nothing else uses it. Bolt would also go on
// writing to a file that has been deleted or replaced.
func (b *boltDB) Check() error {
	return b.read(boltfile.Range{}, func() error {
		open, err := b.file.Stat()
		if err != nil {
			return err
		}
		named, err := os.Stat(b.file.Name())
		if errors.Is(err, os.ErrNotExist) || err == nil && !os.SameFile(open, named) {
			return damage(logFile, errors.New("it has been deleted or replaced"))
		}
		return nil
	})
}

func (b *boltDB) FirstIndex() (index uint64, err error) {
	err = b.read(boltfile.Whole(), func() error { index, err = b.db.FirstIndex(); return err })
	return index, err
}

func (b *boltDB) LastIndex() (index uint64, err error) {
	err = b.read(boltfile.Whole(), func() error { index, err = b.db.LastIndex(); return err })
	return index, err
}

func (b *boltDB) GetLog(index uint64, e *raft.Log) error {
	return b.read(boltfile.Range{First: index, Last: index}, func() error { return b.db.GetLog(index, e) })
}

func (b *boltDB) StoreLogs(entries []*raft.Log) error {
	return b.write(boltfile.Range{First: entries[0].Index, Last: entries[len(entries)-1].Index}, func() error { return b.db.StoreLogs(entries) })
}

// DeleteRange checks the whole file, since Bolt merges what is left with its neighbours.
func (b *boltDB) DeleteRange(first, last uint64) error {
	return b.write(boltfile.Whole(), func() error { return b.db.DeleteRange(first, last) })
}

func (b *boltDB) Get(key []byte) (value []byte, err error) {
	err = b.read(boltfile.Range{}, func() error { value, err = b.db.Get(key); return err })
	return value, err
}

func (b *boltDB) GetUint64(key []byte) (value uint64, err error) {
	err = b.read(boltfile.Range{}, func() error { value, err = b.db.GetUint64(key); return err })
	return value, err
}

func (b *boltDB) Set(key, value []byte) error {
	return b.write(boltfile.Range{}, func() error { return b.db.Set(key, value) })
}

func (b *boltDB) SetUint64(key []byte, value uint64) error {
	return b.write(boltfile.Range{}, func() error { return b.db.SetUint64(key, value) })
}

// Close releases the file. After a panic Bolt's own Close could wait for ever, so its
// memory map is left behind.
func (b *boltDB) Close() (err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.panicked != nil && b.file != nil {
		unlock(b.file)
		err = b.file.Close()
	} else if b.db != nil {
		err = b.db.Close()
	}
	if b.seal != nil {
		err = errors.Join(err, b.seal.Close())
	}
	b.db, b.file, b.seal = nil, nil, nil
	return err
}
