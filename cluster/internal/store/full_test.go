package store

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"
)

// fullSink is Raft's sink on a full disk, where it gives up before it removes its files.
type fullSink struct{ raft.SnapshotSink }

func (fullSink) Write([]byte) (int, error) { return 0, syscall.ENOSPC }
func (fullSink) Cancel() error             { return syscall.ENOSPC }
func (fullSink) Close() error              { return syscall.ENOSPC }

func TestASnapshotThatDoesNotFitGivesItsSpaceBack(t *testing.T) {
	t.Parallel()
	dir := busy(t)
	s, err := Open(dir, "", ignore)
	must(t, err)
	defer s.Close()
	want := contents(s)
	for name, end := range map[string]func(*fileSink) error{"Cancel": (*fileSink).Cancel, "Close": (*fileSink).Close} {
		sink := snapshotAt(t, s, 50, strings.Repeat("x", 1<<16)).(*fileSink)
		held, err := os.Open(filepath.Join(dir, snapshotsDir, sink.ID()+".tmp", contentFile))
		must(t, err)
		sink.SnapshotSink = fullSink{sink.SnapshotSink}
		if _, err := sink.Write(nil); err == nil || !strings.Contains(err.Error(), "is full") {
			t.Errorf("a write gave %v", err)
		}
		if end(sink) == nil {
			t.Errorf("%s succeeded", name)
		}
		info, err := held.Stat()
		must(t, err)
		must(t, held.Close())
		if left, _ := os.ReadDir(filepath.Join(dir, snapshotsDir)); len(left) != 1 || info.Size() > 0 {
			t.Errorf("%s left %v, and %d bytes in an open file", name, left, info.Size())
		}
	}
	if s.Err() != nil || contents(s) != want {
		t.Errorf("the store is not as it was: %v", s.Err())
	}
}

// Raft keeps its last index when it has cut a conflicting tail and cannot store the new
// one. It panics if it is then told to commit up to there, and finds no entry.
func TestAFailedStoreHasEveryEntryThatRaftCountsOn(t *testing.T) {
	t.Parallel()
	s, err := Open(busy(t), "", ignore)
	must(t, err)
	defer s.Close()
	must(t, s.Log.DeleteRange(60, 61))
	if s.Write(func() error { return syscall.ENOSPC }) == nil {
		t.Fatal("the write succeeded")
	}
	var e raft.Log
	if err := s.Log.GetLog(61, &e); err != nil || e.Type != raft.LogNoop {
		t.Errorf("entry 61 is %+v, %v", e, err)
	}
}
