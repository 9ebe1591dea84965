package store

import (
	"bytes"
	"fmt"
	"io"
	"sync"

	"github.com/hashicorp/raft"
)

// fileSnapshots records each finished snapshot in the stable store. Raft skips a
// snapshot that it cannot list, and might then start with no state at all.
type fileSnapshots struct {
	raft.SnapshotStore
	store *Store

	mu     sync.Mutex
	newest uint64
}

func (f *fileSnapshots) Create(version raft.SnapshotVersion, index, term uint64, members raft.Configuration,
	membersIndex uint64, transport raft.Transport,
) (raft.SnapshotSink, error) {
	sink, err := f.SnapshotStore.Create(version, index, term, members, membersIndex, transport)
	if err != nil {
		return nil, f.store.unwritable(err)
	}
	return &fileSink{sink, f, index}, nil
}

type fileSink struct {
	raft.SnapshotSink
	owner *fileSnapshots
	index uint64
}

func (s *fileSink) Close() error {
	f := s.owner
	if err := s.SnapshotSink.Close(); err != nil {
		return f.store.unwritable(err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.newest = max(f.newest, s.index)
	return f.store.Stable.SetUint64([]byte(keySnapshot), f.newest)
}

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
	return &m.newest.meta, io.NopCloser(bytes.NewReader(m.newest.Bytes())), nil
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
