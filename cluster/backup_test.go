package cluster

import (
	"bytes"
	"compress/gzip"
	"context"
	"maps"
	"slices"
	"testing"
)

func backupOf(t *testing.T, commands ...string) []byte {
	source := []*testNode{launch(t, Config{})}
	for _, c := range commands {
		put(t, source, c)
	}
	var backup bytes.Buffer
	must(t, source[0].Backup(t.Context(), &backup))
	return backup.Bytes()
}

func TestRestoreReplacesTheStateEverywhereAndForGood(t *testing.T) {
	t.Parallel()
	backup := backupOf(t, "a=saved")
	nodes := form(t, 3)
	put(t, nodes, "b=later")
	must(t, atLeader(t, nodes, func(ctx context.Context, n *testNode) error {
		term, err := n.Leadership(ctx)
		if err != nil {
			return ErrNotLeader
		}
		if err = n.Restore(ctx, bytes.NewReader(backup), &table{}); err == nil && term.Err() == nil {
			t.Error("the term outlived the restore")
		}
		return err
	}))
	put(t, nodes, "c=after")
	allHave(t, nodes, "c", "after")
	for _, n := range nodes {
		n.kill()
	}
	for i, n := range nodes {
		nodes[i] = launch(t, n.given)
	}
	allHave(t, nodes, "c", "after")
	for _, n := range nodes {
		if got := n.table.all(); !maps.Equal(got, map[string]string{"a": "saved", "c": "after"}) {
			t.Fatalf("%s holds %v", n.ID(), got)
		}
	}
}

func TestBadBackupChangesNothing(t *testing.T) {
	t.Parallel()
	good := backupOf(t, "a=saved")
	flipped := slices.Clone(good)
	flipped[len(flipped)-15] ^= 1
	alien := bytes.NewBufferString("sluice backup 1\n")
	packed := gzip.NewWriter(alien)
	_, _ = packed.Write([]byte("not a table"))
	must(t, packed.Close())

	n := launch(t, Config{})
	put(t, []*testNode{n}, "a=live")
	term, err := n.Leadership(t.Context())
	must(t, err)
	for _, c := range []struct {
		backup []byte
		want   string
	}{
		{nil, "not a Sluice backup"},
		{[]byte("rules:\n  - resource: a\n"), "not a Sluice backup"},
		{bytes.Replace(good, []byte("backup 1"), []byte("backup 3"), 1), "format 3, which is newer"},
		{good[:len(good)-1], "damaged or incomplete"},
		{append(slices.Clone(good), "and some more text"...), "damaged or incomplete"},
		{flipped, "damaged or incomplete"},
		{alien.Bytes(), "unusable"},
	} {
		failsWith(t, n.Restore(t.Context(), bytes.NewReader(c.backup), &table{}), c.want)
	}
	if n.table.get("a") != "live" || term.Err() != nil {
		t.Fatal("a refused backup had an effect")
	}
}

func TestRecoveredNodeShutsOutTheOldCluster(t *testing.T) {
	t.Parallel()
	nodes := form(t, 3)
	put(t, nodes, "a=1")
	allHave(t, nodes, "a", "1")
	dir := nodes[0].given.DataDir
	failsWith(t, Recover(dir, &table{}), "in use")
	failsWith(t, Recover(t.TempDir(), &table{}), "not the data directory")
	for _, n := range nodes {
		n.kill()
	}
	must(t, Recover(dir, &table{}))
	survivor := []*testNode{launch(t, nodes[0].given)}
	allHave(t, survivor, "a", "1")
	launch(t, nodes[1].given).says(t, "another cluster")
	put(t, survivor, "a=2")
	settled(t, survivor, 1)
}

func TestRecoverRefusesANodeThatNeverJoined(t *testing.T) {
	t.Parallel()
	n := launch(t, Config{DataDir: t.TempDir(), Peers: addresses(t, 1)})
	must(t, n.Close())
	failsWith(t, Recover(n.given.DataDir, &table{}), "holds no state")
}
