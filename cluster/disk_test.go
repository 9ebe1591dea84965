package cluster

import (
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
)

// A closed store stands for a full or broken disk.
func TestNodeThatCannotWriteStopsAndTheRestGoOn(t *testing.T) {
	t.Parallel()
	nodes := form(t, 3)
	broken := leaderOf(t, nodes...)
	must(t, broken.store.Close())
	if _, err := broken.Apply(t.Context(), []byte("a=lost")); err == nil {
		t.Fatal("a command was acknowledged without a disk")
	}
	rest := without(nodes, broken)
	put(t, rest, "a=1")
	<-broken.Done()
	failsWith(t, broken.Err(), "cannot write to data directory "+broken.given.DataDir)
	broken.says(t, "stopped taking part")
	if broken.Ready() {
		t.Fatal("the node is still ready")
	}
}

func TestLeaderWhoseDiskHangsIsReplaced(t *testing.T) {
	t.Parallel()
	nodes := form(t, 3)
	stuck := leaderOf(t, nodes...)
	must(t, stuck.store.Write(func() error { // this write lasts until the others have committed
		put(t, without(nodes, stuck), "a=1")
		return nil
	}))
	allHave(t, nodes, "a", "1")
}

func sizeOf(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, d fs.DirEntry, _ error) error {
		if d != nil {
			if info, _ := d.Info(); info != nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}

func TestDirectoryIsBoundedByBytes(t *testing.T) {
	t.Parallel()
	n := launch(t, Config{DataDir: t.TempDir()})
	value := strings.Repeat("x", 64<<10)
	for range 300 { // 19 MiB
		put(t, []*testNode{n}, "a="+value)
		// 24 is far below the count that would trigger a snapshot.
		eventually(t, "the log is cut", func() bool {
			entries, _ := n.store.Log.After(0)
			return entries <= 24
		})
	}
	if size := sizeOf(n.given.DataDir); size > 9<<20 {
		t.Fatalf("the directory has %d bytes", size)
	}
	must(t, n.Close())
	allHave(t, []*testNode{launch(t, n.given)}, "a", value)
}
