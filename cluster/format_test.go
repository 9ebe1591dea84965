package cluster

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func older(c *Config) { c.reads = 1 }

func upgraded(t *testing.T, n *testNode) *testNode {
	t.Helper()
	must(t, n.Close())
	cfg := n.given
	cfg.reads = 0
	return launch(t, cfg)
}

func labelled(n *testNode, format string) bool {
	label, _ := os.ReadFile(filepath.Join(n.given.DataDir, "node.json"))
	return strings.Contains(string(label), `"format":`+format)
}

func TestANewFormatWaitsForEveryMemberAndThenShutsOlderNodesOut(t *testing.T) {
	t.Parallel()
	nodes := form(t, 3, older)
	put(t, nodes, "a=1")
	for i := range nodes {
		nodes[i] = upgraded(t, nodes[i])
		ready(t, nodes...)
		put(t, nodes, "a=2")
		if i < 2 {
			failsWith(t, leaderOf(t, nodes...).useFormat(2), nodes[2].ID()+" at "+nodes[2].Addr())
		}
	}
	nonvoter := launch(t, Config{Peers: nodes[0].given.Peers, reads: 1})
	settled(t, append(nodes[:3:3], nonvoter), 3)
	failsWith(t, leaderOf(t, nodes...).useFormat(2), nonvoter.ID()+" at "+nonvoter.Addr())
	if !labelled(nodes[0], "1") {
		t.Fatal("the directory is closed to the older version, although nothing new was written")
	}
	must(t, nonvoter.Close())

	eventually(t, "the format rises", func() bool {
		leader := leaderOf(t, nodes...)
		return leader.useFormat(2) == nil && leader.store.Format() == 2
	})
	put(t, nodes, "a=new")
	allHave(t, nodes, "a", "new")
	for _, n := range nodes {
		if !labelled(n, "2") {
			t.Errorf("%s stored an entry of format 2 in a directory of format 1", n.ID())
		}
	}

	late := launch(t, nonvoter.given)
	late.says(t, "reads only format 1: upgrade it")
	if late.table.get("a") != "" {
		t.Fatal("the older node was sent the state")
	}

	var backup bytes.Buffer
	must(t, atLeader(t, nodes, func(ctx context.Context, n *testNode) error { return n.Backup(ctx, &backup) }))
	for reads, want := range map[int]string{1: "format 2, which is newer", 2: ""} {
		other := launch(t, Config{reads: reads})
		ready(t, other)
		err := other.Restore(t.Context(), bytes.NewReader(backup.Bytes()), &table{})
		if want != "" {
			failsWith(t, err, want)
		} else if err != nil || other.store.Format() != 2 {
			t.Fatalf("the restore gave %v and format %d", err, other.store.Format())
		}
	}
}

func TestAMemberThatIsDownKeepsItsFormatThroughARestartOfTheRest(t *testing.T) {
	t.Parallel()
	nodes := form(t, 3)
	down, rest := nodes[0], nodes[1:]
	for i, n := range rest {
		eventually(t, "the format is stored", func() bool {
			stored, _ := n.store.Stable.Get([]byte("sluice.readers"))
			return bytes.Contains(stored, []byte(down.store.ID))
		})
		if i == len(rest)-1 {
			down.kill()
		}
	}
	for i, n := range rest {
		n.kill()
		rest[i] = launch(t, n.given)
	}
	must(t, leaderOf(t, rest...).useFormat(2))
}
