package cluster

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

const snapshotFormat = 1

// snapshotHead precedes the caller's state in a snapshot.
type snapshotHead struct {
	Format  uint8
	Applied uint64
}

// machine is the caller's state machine as Raft sees it.
type machine struct {
	// applied is the index of the last command. Raft's own count includes commands
	// that are only queued.
	applied atomic.Uint64

	mu    sync.Mutex
	state StateMachine
	err   error // of the last failed restore, which Raft only logs
}

func (m *machine) Apply(entry *raft.Log) any {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.applied.Store(entry.Index)
	return m.state.Apply(entry.Data)
}

// StoreConfiguration makes Raft count changes of membership as applied. Otherwise
// it would refuse a snapshot after one, until the next command.
func (m *machine) StoreConfiguration(uint64, raft.Configuration) {}

func (m *machine) Snapshot() (raft.FSMSnapshot, error) { return m.snapshot(), nil }

func (m *machine) snapshot() snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	return snapshot{snapshotHead{snapshotFormat, m.applied.Load()}, m.state.Snapshot()}
}

func (m *machine) Restore(source io.ReadCloser) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.err = m.restoreLocked(bufio.NewReader(source))
	return m.err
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

func (m *machine) lastError() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.err
}

type snapshot struct {
	head  snapshotHead
	state io.WriterTo
}

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if err := binary.Write(sink, binary.BigEndian, s.head); err != nil {
		return err
	}
	_, err := s.state.WriteTo(sink)
	return err // Raft closes or cancels the sink
}

func (snapshot) Release() {}
