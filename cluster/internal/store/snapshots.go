package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// Content is the state in a snapshot, as [Store.Snapshots] opens it.
type Content struct {
	io.ReadCloser
	taken bool
}

// Take returns the content for the caller to read and close. Close then leaves it open.
func (c *Content) Take() io.ReadCloser {
	c.taken = true
	return c.ReadCloser
}

// Close closes the content, unless it has been taken.
func (c *Content) Close() error {
	if c.taken {
		return nil
	}
	return c.ReadCloser.Close()
}

// unreadable is content that could not be opened.
type unreadable struct{ err error }

func (u unreadable) Read([]byte) (int, error) { return 0, u.err }
func (unreadable) Close() error               { return nil }

// fileSnapshots keeps the newest snapshot in Raft's files. Raft has no checksum on its
// description of a snapshot, and skips one that it cannot read, so it might start with
// no state at all. Each snapshot is therefore recorded in the stable store, and its
// description is read only once.
type fileSnapshots struct {
	files raft.SnapshotStore
	store *Store

	mu     sync.Mutex // held while a snapshot replaces the last
	newest *raft.SnapshotMeta
}

// snapshotSum starts with the snapshot's ID and a space.
func snapshotSum(meta *raft.SnapshotMeta) string {
	data, _ := json.Marshal(meta) // Raft has done the same
	return fmt.Sprintf("%s %08x", meta.ID, crc32.ChecksumIEEE(data))
}

// openSnapshots returns the index of the newest snapshot, having checked it.
func (s *Store) openSnapshots() (uint64, error) {
	files, err := raft.NewFileSnapshotStoreWithLogger(s.dir, 1, hclog.NewNullLogger())
	if err != nil {
		return 0, s.explain(err)
	}
	s.removeUnfinished("")
	list, err := files.List()
	if err != nil {
		return 0, s.explain(err)
	}
	f := &fileSnapshots{files: files, store: s}
	var index uint64
	if len(list) > 0 {
		f.newest, index = list[0], list[0].Index
		if err := f.verifyNewest(); err != nil {
			return 0, s.explain(err)
		}
	}
	if recorded, _ := s.db.GetUint64([]byte(keySnapshot)); index < recorded { // 0 if not found
		return 0, s.damaged("the snapshot of index %d is missing or unreadable", recorded)
	}
	s.Snapshots = f
	return index, nil
}

// removeUnfinished removes the unfinished snapshots whose IDs begin with prefix. Raft
// leaves one behind after a crash or a failed write, and it would keep a full disk full.
func (s *Store) removeUnfinished(prefix string) {
	entries, _ := os.ReadDir(filepath.Join(s.dir, snapshotsDir)) // then there is nothing to remove
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), prefix) && strings.HasSuffix(e.Name(), ".tmp") {
			path := filepath.Join(s.dir, snapshotsDir, e.Name())
			_ = os.Truncate(filepath.Join(path, contentFile), 0) // Raft leaves it open, and an open file keeps its space
			_ = os.RemoveAll(path)
		}
	}
}

// idPrefix is how Raft begins the ID of a snapshot.
func idPrefix(term, index uint64) string { return fmt.Sprintf("%d-%d-", term, index) }

func (f *fileSnapshots) verifyNewest() error {
	meta := f.newest
	stored, _ := f.store.db.Get([]byte(keySnapshotSum)) // that of an earlier snapshot, or none, after a crash
	recorded := strings.HasPrefix(string(stored), meta.ID+" ")
	if recorded && string(stored) != snapshotSum(meta) || !strings.HasPrefix(meta.ID, idPrefix(meta.Term, meta.Index)) {
		return damage("snapshot "+meta.ID, errors.New("its description has changed"))
	}
	content, err := f.open(meta.ID)
	if err != nil {
		return err
	}
	return content.Close()
}

// open verifies the checksum of a snapshot's content.
func (f *fileSnapshots) open(id string) (io.ReadCloser, error) {
	_, content, err := f.files.Open(id)
	if err == nil || errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, os.ErrPermission) {
		return content, err
	}
	return nil, damage("snapshot "+id, err)
}

func (f *fileSnapshots) List() ([]*raft.SnapshotMeta, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.newest == nil {
		return nil, nil
	}
	return []*raft.SnapshotMeta{f.newest}, nil
}

// Open fails only for a snapshot that has been replaced. Any other error comes from
// reading the content, since Raft panics if it cannot open a backup that it has stored.
func (f *fileSnapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	content, err := f.open(id)
	f.mu.Lock()
	meta := f.newest
	f.mu.Unlock()
	if meta == nil || meta.ID != id {
		if err == nil {
			_ = content.Close()
		}
		return nil, nil, fmt.Errorf("snapshot %s has been replaced", id)
	}
	if errors.As(err, new(damageError)) {
		err = f.store.fail(err)
	}
	if err != nil {
		content = unreadable{err}
	}
	return meta, &Content{ReadCloser: content}, nil
}

func (f *fileSnapshots) Create(version raft.SnapshotVersion, index, term uint64, members raft.Configuration,
	membersIndex uint64, transport raft.Transport,
) (raft.SnapshotSink, error) {
	sink, err := f.files.Create(version, index, term, members, membersIndex, transport)
	if err != nil {
		f.store.removeUnfinished(idPrefix(term, index))
		return nil, f.store.explain(err)
	}
	return &fileSink{sink, f, index}, nil
}

type fileSink struct {
	raft.SnapshotSink
	owner *fileSnapshots
	index uint64
}

func (s *fileSink) Write(data []byte) (int, error) {
	n, err := s.SnapshotSink.Write(data)
	if err != nil {
		err = s.owner.store.explain(err)
	}
	return n, err
}

func (s *fileSink) Cancel() error {
	defer s.owner.store.removeUnfinished(s.ID())
	return s.SnapshotSink.Cancel()
}

func (s *fileSink) Close() error {
	f := s.owner
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := s.SnapshotSink.Close(); err != nil {
		f.store.removeUnfinished(s.ID())
		return f.store.explain(err)
	}
	// The last snapshot may be gone by now, so the node cannot go on without this one.
	list, err := f.files.List()
	if err == nil && (len(list) == 0 || list[0].Index < s.index) {
		err = fmt.Errorf("snapshot %s cannot be read back", s.ID())
	}
	if err != nil {
		return f.store.fail(err)
	}
	f.newest = list[0]
	if err := f.store.Stable.SetUint64([]byte(keySnapshot), f.newest.Index); err != nil {
		return err
	}
	return f.store.Stable.Set([]byte(keySnapshotSum), []byte(snapshotSum(f.newest)))
}
