// Package store keeps a node's identity, Raft log and snapshots, on disk or in memory.
package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/raft"
)

const (
	keyNode     = "sluice.node"
	keyCluster  = "sluice.cluster"
	keySnapshot = "sluice.snapshot" // index of the newest snapshot, so that its loss is noticed
	keyReaders  = "sluice.readers"
	keyTerm     = "CurrentTerm" // Raft's
)

type backend interface {
	raft.LogStore
	raft.StableStore
}

// Store is everything a node keeps. Its first failed write is final: a node that
// cannot remember its votes must take no further part.
type Store struct {
	// ID is the node's name, "#" and a random part. A wiped node has forgotten its
	// votes, so it must not pass for the one it was, even under the same name.
	ID        string
	Log       *Log
	Stable    raft.StableStore
	Snapshots raft.SnapshotStore
	Readers   *Readers

	dir    string
	db     backend
	close  func() error
	failed func(error)

	format atomic.Int64

	writing  sync.Mutex
	labelled int                       // the format in the directory's label
	began    atomic.Pointer[time.Time] // of the write in progress

	mu      sync.Mutex
	cluster string
	err     error
}

// Open opens or creates the store in dir, or in memory if dir is empty. An empty
// name accepts the stored one, or makes one up. failed is called on every failed
// write, and must cut the node off from its peers before it returns.
func Open(dir, name string, failed func(error)) (*Store, error) {
	s := &Store{dir: dir, failed: failed, close: func() error { return nil }}
	s.Stable, s.Log = stable{s}, &Log{store: s}
	s.Readers = &Readers{store: s, reads: map[string]int{}, heard: map[string]time.Time{}}
	s.format.Store(1)
	if dir == "" {
		s.ID, s.db, s.Snapshots = newID(name), raft.NewInmemStore(), &memorySnapshots{}
		return s, nil
	}
	if err := s.openDir(name); err != nil {
		_ = s.close()
		return nil, err
	}
	return s, nil
}

// Random returns a new identifier.
func Random() string { return strings.ToLower(rand.Text()[:16]) }

func newID(name string) string {
	if name == "" {
		name = "node-" + Random()[:8]
	}
	return name + "#" + Random()
}

// Name returns the part of an ID that people use.
func Name(id string) string {
	name, _, _ := strings.Cut(id, "#")
	return name
}

// Close releases the directory.
func (s *Store) Close() error { return s.close() }

// Cluster returns the identity of the node's cluster, or "" before it has one.
func (s *Store) Cluster() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cluster
}

// SetCluster records the identity of the node's cluster.
func (s *Store) SetCluster(id string) error {
	if err := s.Stable.Set([]byte(keyCluster), []byte(id)); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cluster = id
	return nil
}

// HasState reports whether Raft has stored anything.
func (s *Store) HasState() (bool, error) {
	return raft.HasExistingState(s.Log, s.Stable, s.Snapshots)
}

// Err returns the first failed write, if any.
func (s *Store) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Stalled returns how long the write in progress has taken, or 0 if there is none.
func (s *Store) Stalled() time.Duration {
	if began := s.began.Load(); began != nil {
		return time.Since(*began)
	}
	return 0
}

// Write runs one write. Every change to the log and the stable store passes here.
func (s *Store) Write(do func() error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.began.Store(new(time.Now()))
	defer s.began.Store(nil)
	err := s.Err()
	if err == nil {
		if s.dir != "" && s.labelled < s.Format() {
			err = s.writeLabel()
		}
		if err == nil {
			err = do()
		}
		if err == nil {
			return nil
		}
		err = s.unwritable(err)
		s.mu.Lock()
		s.err = err
		s.mu.Unlock()
	}
	s.failed(err)
	return err
}

func (s *Store) unwritable(err error) error {
	// Bolt flattens some errors into text.
	if errors.Is(err, syscall.ENOSPC) || strings.Contains(err.Error(), syscall.ENOSPC.Error()) {
		return fmt.Errorf("the disk of data directory %s is full: %w", s.dir, err)
	}
	return fmt.Errorf("cannot write to data directory %s: %w", s.dir, err)
}

type stable struct{ *Store }

func (s stable) Get(key []byte) ([]byte, error)       { return s.db.Get(key) }
func (s stable) GetUint64(key []byte) (uint64, error) { return s.db.GetUint64(key) }

func (s stable) Set(key, value []byte) error {
	return s.Write(func() error { return s.db.Set(key, value) })
}

func (s stable) SetUint64(key []byte, value uint64) error {
	err := s.Write(func() error { return s.db.SetUint64(key, value) })
	if string(key) == keyTerm {
		// Raft would panic, and take an embedding application with it. Hiding the error
		// is safe: the node is cut off by now, and every later write fails.
		return nil
	}
	return err
}
