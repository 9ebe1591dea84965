// Package store keeps a node's identity, Raft log and snapshots, on disk or in memory.
package store

import (
	"crypto/rand"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

const (
	keyNode        = "sluice.node"
	keyCluster     = "sluice.cluster"
	keySnapshot    = "sluice.snapshot"     // index of the newest snapshot, so that its loss is noticed
	keySnapshotSum = "sluice.snapshot.sum" // its ID, and the checksum of Raft's description of it
	keyReaders     = "sluice.readers"
	keyTerm        = "CurrentTerm" // Raft's
)

type backend interface {
	FirstIndex() (uint64, error)
	LastIndex() (uint64, error)
	GetLog(index uint64, e *raft.Log) error
	StoreLogs([]*raft.Log) error
	DeleteRange(first, last uint64) error
	raft.StableStore
}

// Store is everything a node keeps. Its first failure is final: a node that cannot
// remember its votes or its log must take no further part.
//
// Raft panics, on its own goroutines, if it cannot store a term, read an entry or
// restore a snapshot. So the store hides those errors from it. That is safe because the
// node is cut off by then, every later write fails, and nothing more is applied.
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
	check  func() error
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
// name accepts the stored one, or makes one up. failed is called on every later
// failure, and must cut the node off from its peers before it returns.
func Open(dir, name string, failed func(error)) (*Store, error) {
	s, err := open(dir, name, false)
	if err == nil {
		s.failed = failed
	}
	return s, err
}

// Salvage opens a directory even if its last commit is lost. The node may then have
// forgotten a vote, so it must not return to its cluster.
func Salvage(dir string) (*Store, error) { return open(dir, "", true) }

func open(dir, name string, salvage bool) (*Store, error) {
	nothing := func() error { return nil }
	s := &Store{dir: dir, failed: func(error) {}, close: nothing, check: nothing}
	s.Stable, s.Log = stable{s}, &Log{store: s}
	s.Readers = &Readers{store: s, reads: map[string]int{}, heard: map[string]time.Time{}}
	s.format.Store(1)
	if dir == "" {
		s.ID, s.db, s.Snapshots = newID(name), raft.NewInmemStore(), &memorySnapshots{}
		return s, nil
	}
	if err := s.openDir(name, salvage); err != nil {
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

// Err returns the first failure, if any.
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
	if err == nil && s.dir != "" && s.labelled < s.Format() {
		err = s.writeLabel()
	}
	if err == nil {
		err = do()
	}
	if err != nil {
		return s.fail(err)
	}
	return nil
}

// Check looks for damage that a node with nothing to write would not meet. It mends the
// label, which would otherwise keep the node from starting again.
func (s *Store) Check() {
	if err := s.check(); err != nil {
		_ = s.fail(err)
	} else if s.dir != "" && s.labelSpoiled() {
		_ = s.Write(s.writeLabel) // a failure stops the node
	}
}

// fail stops the node, and returns the first failure.
func (s *Store) fail(cause error) error {
	s.mu.Lock()
	if s.err == nil {
		s.err = s.explain(cause)
	}
	err := s.err
	s.mu.Unlock()
	s.failed(err)
	return err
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
		return nil // or Raft would panic
	}
	return err
}
