package cluster

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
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

// Raft reads the entries after the snapshot only once they are known to be committed,
// which is long after the start has checked them.
func TestAnEntryThatGoesBadAfterTheStartStopsTheNode(t *testing.T) {
	t.Parallel()
	nodes := form(t, 3)
	put(t, nodes, "a=fragile")
	put(t, nodes, "b=later")
	allHave(t, nodes, "b", "later")
	for _, n := range nodes {
		n.kill()
	}
	broken := launch(t, nodes[0].given)
	file, err := os.OpenFile(filepath.Join(broken.given.DataDir, "raft.db"), os.O_RDWR, 0)
	must(t, err)
	defer file.Close()
	data, err := io.ReadAll(file)
	must(t, err)
	_, err = file.WriteAt(bytes.ReplaceAll(data, []byte("fragile"), []byte("spoiled")), 0)
	must(t, err)

	rest := []*testNode{launch(t, nodes[1].given), launch(t, nodes[2].given)}
	<-broken.Done()
	failsWith(t, broken.Err(), "is damaged: raft.db: wrong checksum")
	must(t, broken.Close())
	if got := broken.table.all(); len(got) > 0 {
		t.Fatalf("the node applied %v", got)
	}
	put(t, rest, "c=1")
	allHave(t, rest, "a", "fragile")
}

// brittle is a state machine that fails on demand.
type brittle struct{ table }

func (b *brittle) Apply([]byte) any        { panic("a bug") }
func (b *brittle) Restore(io.Reader) error { return errors.New("out of order") }

func TestAFailingStateMachineStopsOnlyTheNode(t *testing.T) {
	t.Parallel()
	backup := backupOf(t, "a=1")
	for want, fail := range map[string]func(*Node) error{
		"panicked: a bug": func(n *Node) error { _, err := n.Apply(t.Context(), nil); return err },
		"out of order":    func(n *Node) error { return n.Restore(t.Context(), bytes.NewReader(backup), &table{}) },
	} {
		n, err := Start(Config{Listen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)}, &brittle{})
		must(t, err)
		_, err = n.Leadership(t.Context())
		must(t, err)
		if err := fail(n); !errors.Is(err, ErrUnknownOutcome) {
			t.Errorf("%s: the call gave %v", want, err)
		}
		<-n.Done()
		failsWith(t, n.Err(), want)
		must(t, n.Close())
	}
}
