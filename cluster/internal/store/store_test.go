package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func ignore(error) {}

func snapshotAt(t *testing.T, s *Store, index uint64, content string) raft.SnapshotSink {
	_, transport := raft.NewInmemTransport("")
	sink, err := s.Snapshots.Create(1, index, 1, raft.Configuration{}, 1, transport)
	must(t, err)
	_, err = io.WriteString(sink, content)
	must(t, err)
	return sink
}

// used returns a directory with a snapshot at 10 and the entries 8 to 20.
func used(t *testing.T) string {
	dir := t.TempDir()
	s, err := Open(dir, "a", ignore)
	must(t, err)
	must(t, s.SetCluster("one"))
	var entries []*raft.Log
	for i := range uint64(20) {
		entries = append(entries, &raft.Log{Index: i + 1, Term: 1, Data: fmt.Appendf(nil, "entry %02d %3000s", i+1, "")})
	}
	must(t, s.Log.StoreLogs(entries))
	must(t, snapshotAt(t, s, 10, "the state").Close())
	must(t, s.Log.DeleteRange(1, 7))
	must(t, s.Close())
	return dir
}

func TestReopen(t *testing.T) {
	dir := used(t)
	leftover := filepath.Join(dir, snapshotsDir, "1-15-1.tmp")
	must(t, os.Mkdir(leftover, 0o700))
	if _, err := Open(dir, "b", ignore); err == nil || !strings.Contains(err.Error(), `belongs to node "a", not "b"`) {
		t.Fatalf("another name gave %v", err)
	}
	s, err := Open(dir, "", ignore)
	must(t, err)
	defer s.Close()
	entries, size := s.Log.After(10)
	if Name(s.ID) != "a" || s.Cluster() != "one" || entries != 10 || size != 30090 || s.Log.Fitting(7000) != 2 {
		t.Fatalf("%s of %s has %d entries, %d bytes", s.ID, s.Cluster(), entries, size)
	}
	if _, err := os.Stat(leftover); err == nil {
		t.Fatal("an unfinished snapshot was kept")
	}
}

func TestDamageIsAnErrorAndNeverAnEmptyState(t *testing.T) {
	replace := func(old, with string) func([]byte) []byte {
		return func(b []byte) []byte { return bytes.ReplaceAll(b, []byte(old), []byte(with)) }
	}
	empty := func([]byte) []byte { return nil }
	pages := 2 * os.Getpagesize()
	for name, c := range map[string]struct {
		file string
		edit func([]byte) []byte // nil deletes
		want string
	}{
		"newer format":      {labelFile, replace(`"format":1`, `"format":3`), "format 3, which is newer"},
		"newer shape":       {labelFile, func([]byte) []byte { return []byte(`{"format":3,"id":{}}`) }, "format 3, which is newer"},
		"no label":          {labelFile, nil, "node.json is missing"},
		"empty label":       {labelFile, empty, "damaged: node.json"},
		"another's label":   {labelFile, replace(`"a#`, `"b#`), "not of the same node"},
		"no log":            {logFile, nil, "raft.db is missing"},
		"empty log":         {logFile, empty, "raft.db is missing or empty"},
		"log of garbage":    {logFile, func(b []byte) []byte { return bytes.Repeat([]byte{7}, len(b)) }, "damaged: raft.db"},
		"log cut short":     {logFile, func(b []byte) []byte { return b[:2*pages] }, "damaged"},
		"log zeroed":        {logFile, func(b []byte) []byte { clear(b[pages:]); return b }, "damaged"},
		"changed entry":     {logFile, replace("entry 15", "entry 51"), "wrong checksum at index 15"},
		"changed snapshot":  {"snapshots/*/state.bin", replace("state", "stale"), "damaged: snapshot"},
		"no snapshot":       {"snapshots/*", nil, "snapshot of index 10 is missing"},
		"no snapshot label": {"snapshots/*/meta.json", empty, "snapshot of index 10 is missing"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := used(t)
			paths, _ := filepath.Glob(filepath.Join(dir, c.file))
			if c.edit == nil {
				must(t, os.RemoveAll(paths[0]))
			} else {
				data, err := os.ReadFile(paths[0])
				must(t, err)
				must(t, os.WriteFile(paths[0], c.edit(data), 0o600))
			}
			if _, err := Open(dir, "", ignore); err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), dir) {
				t.Fatalf("got %v, want %q", err, c.want)
			}
		})
	}
}

type fullDisk struct{ backend }

func (fullDisk) SetUint64([]byte, uint64) error { return syscall.ENOSPC }

func TestFullDiskIsFinalAndDoesNotMakeRaftPanic(t *testing.T) {
	var told error
	s, err := Open(t.TempDir(), "", func(err error) { told = err })
	must(t, err)
	defer s.Close()
	s.db = fullDisk{s.db}
	must(t, s.Stable.SetUint64([]byte(keyTerm), 2))
	if !errors.Is(told, syscall.ENOSPC) || !strings.Contains(told.Error(), "is full") {
		t.Fatalf("the node was told %v", told)
	}
	if s.Stable.Set([]byte("LastVoteCand"), []byte("a")) == nil || s.Log.StoreLog(&raft.Log{Index: 1}) == nil {
		t.Fatal("a write succeeded after the term was lost")
	}
}

func TestUnfinishedSnapshotInMemoryIsInvisible(t *testing.T) {
	s, err := Open("", "", ignore)
	must(t, err)
	must(t, snapshotAt(t, s, 1, "whole").Close())
	snapshotAt(t, s, 2, "ha")
	list, err := s.Snapshots.List()
	must(t, err)
	meta, r, err := s.Snapshots.Open(list[0].ID)
	must(t, err)
	if content, _ := io.ReadAll(r); string(content) != "whole" || meta.Size != 5 {
		t.Fatalf("read %q of size %d", content, meta.Size)
	}
}
