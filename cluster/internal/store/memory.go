package store

import (
	"bytes"
	"fmt"
	"io"
	"sync"

	"github.com/hashicorp/raft"
)

// memorySnapshots keeps the newest finished snapshot. Raft's InmemSnapshotStore
// lists one that is still being written, and would send a follower half of it.
type memorySnapshots struct {
	mu     sync.Mutex
	newest *memorySink
}

func (m *memorySnapshots) Create(version raft.SnapshotVersion, index, term uint64, members raft.Configuration,
	membersIndex uint64, _ raft.Transport,
) (raft.SnapshotSink, error) {
	return &memorySink{owner: m, meta: raft.SnapshotMeta{
		Version: version, ID: Random(), Index: index, Term: term,
		Configuration: members, ConfigurationIndex: membersIndex,
	}}, nil
}

func (m *memorySnapshots) List() ([]*raft.SnapshotMeta, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.newest == nil {
		return nil, nil
	}
	return []*raft.SnapshotMeta{&m.newest.meta}, nil
}

func (m *memorySnapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.newest == nil || m.newest.meta.ID != id {
		return nil, nil, fmt.Errorf("snapshot %s has been replaced", id)
	}
	return &m.newest.meta, &Content{ReadCloser: io.NopCloser(bytes.NewReader(m.newest.Bytes()))}, nil
}

type memorySink struct {
	bytes.Buffer
	owner *memorySnapshots
	meta  raft.SnapshotMeta
}

func (s *memorySink) ID() string    { return s.meta.ID }
func (s *memorySink) Cancel() error { return nil }

func (s *memorySink) Close() error {
	m := s.owner
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.newest == nil || m.newest.meta.Index <= s.meta.Index {
		s.meta.Size = int64(s.Len())
		m.newest = s
	}
	return nil
}
