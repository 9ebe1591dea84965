package cluster

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/sluice/sluice/cluster/internal/store"
)

const snapshotFormat = 1

// snapshotHead precedes the caller's state in a snapshot.
type snapshotHead struct {
	Format  uint8
	Applied uint64
}

// machine is the caller's state machine as Raft sees it. It stops the node at the first
// failure, and applies nothing after that. Raft is never told: it would go on with the
// next command, or panic.
type machine struct {
	// applied is the index of the last command. Raft's own count includes commands
	// that are only queued.
	applied atomic.Uint64
	store   *store.Store // once it has failed, Raft may skip commands
	failed  func(error)

	mu    sync.Mutex
	state StateMachine
	err   error
}

// settle waits for a restore in progress. It returns nil if the state then holds all
// that Raft has passed to the machine.
func (m *machine) settle() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.errLocked()
}

func (m *machine) errLocked() error { return cmp.Or(m.store.Err(), m.err) }

// callLocked calls the state machine, unless there has been a failure.
func (m *machine) callLocked(call func() error) {
	if m.errLocked() != nil {
		return
	}
	if m.err = contain(call); m.err != nil {
		m.failed(m.err)
	}
}

// contain turns a panic into an error. On Raft's goroutines it would end the program.
func contain(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the state machine panicked: %v\n%s", cause, debug.Stack())
		}
	}()
	return call()
}

func (m *machine) Apply(entry *raft.Log) (result any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.callLocked(func() error {
		result = m.state.Apply(entry.Data)
		m.applied.Store(entry.Index)
		return nil
	})
	return result
}

// StoreConfiguration makes Raft count changes of membership as applied. Otherwise
// it would refuse a snapshot after one, until the next command.
func (m *machine) StoreConfiguration(uint64, raft.Configuration) {}

func (m *machine) Snapshot() (raft.FSMSnapshot, error) { return m.snapshot() }

func (m *machine) snapshot() (s snapshot, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.callLocked(func() error {
		s = snapshot{snapshotHead{snapshotFormat, m.applied.Load()}, m.state.Snapshot()}
		return nil
	})
	return s, m.errLocked()
}

// Restore returns at once, and keeps the machine locked until the state is replaced.
// Raft's main loop waits for this call, and could meanwhile neither send the snapshot
// to the other nodes nor store entries.
func (m *machine) Restore(source io.ReadCloser) error {
	content := source.(raft.ReadCloserWrapper).WrappedReadCloser().(*store.Content).Take()
	m.mu.Lock()
	go func() {
		defer m.mu.Unlock()
		defer content.Close()
		m.callLocked(func() error {
			if err := m.restoreLocked(bufio.NewReaderSize(content, 64<<10)); err != nil {
				return fmt.Errorf("cannot load a snapshot: %w", err)
			}
			return nil
		})
	}()
	return nil
}

func (m *machine) restoreLocked(r io.Reader) error {
	var head snapshotHead
	if err := binary.Read(r, binary.BigEndian, &head); err != nil {
		return err
	}
	if head.Format != snapshotFormat {
		return fmt.Errorf("the snapshot has format %d, and this version reads %d", head.Format, snapshotFormat)
	}
	if err := m.state.Restore(r); err != nil {
		return err
	}
	m.applied.Store(head.Applied)
	return nil
}

type snapshot struct {
	head  snapshotHead
	state io.WriterTo
}

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if err := binary.Write(sink, binary.BigEndian, s.head); err != nil {
		return err
	}
	return contain(func() error {
		_, err := s.state.WriteTo(sink)
		return err // Raft closes or cancels the sink
	})
}

func (snapshot) Release() {}
