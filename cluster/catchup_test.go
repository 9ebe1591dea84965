package cluster

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/sluice/sluice/cluster/internal/store"
)

func restore(t *testing.T, nodes []*testNode, backup []byte) {
	t.Helper()
	must(t, atLeader(t, nodes, func(ctx context.Context, n *testNode) error {
		return n.Restore(ctx, bytes.NewReader(backup), &table{})
	}))
}

func TestFollowerTakesTheEntriesAfterItsSnapshotTwice(t *testing.T) {
	t.Parallel()
	backup := backupOf(t, "a=saved")
	nodes := form(t, 3, func(c *Config) { c.HeartbeatTimeout = 4 * testHeartbeat })
	away := inRole(t, nodes, "follower")
	away.kill()
	rest := without(nodes, away)
	restore(t, rest, backup)
	put(t, rest, "b=1")

	// During a move, the leader's Raft hears none of the member's answers to entries.
	leader := leaderOf(t, rest...)
	done := leader.transport.Move(t.Context(), raft.ServerID(away.store.ID), "elsewhere")
	back := launch(t, away.given)
	eventually(t, "the follower has stored the entries", func() bool { return back.raft.LastIndex() >= leader.raft.LastIndex() })
	unheard := func() int { return strings.Count(leader.debug.String(), "address is being changed") }
	before := unheard()
	eventually(t, "the leader has missed an answer", func() bool { return unheard() > before })
	done()
	settled(t, append(rest, back), 3)

	// With the third node gone, nothing commits unless this follower confirms it.
	without(rest, leader)[0].kill()
	put(t, []*testNode{leader, back}, "b=2")
	allHave(t, []*testNode{leader, back}, "b", "2")
}

// depose stops a cluster, lets write add to the longest log's directory what its node
// could have written as the leader without telling anyone, and starts the others.
func depose(t *testing.T, write func(s *store.Store, last raft.Log, members raft.Configuration)) (deposed Config, rest []*testNode) {
	nodes := form(t, 3)
	put(t, nodes, "a=1")
	allHave(t, nodes, "a", "1")
	for _, n := range nodes {
		n.kill()
	}
	slices.SortFunc(nodes, func(a, b *testNode) int { return cmp.Compare(b.raft.LastIndex(), a.raft.LastIndex()) })
	s, err := store.Open(nodes[0].given.DataDir, "", func(error) {})
	must(t, err)
	var last raft.Log
	must(t, s.Log.GetLog(nodes[0].raft.LastIndex(), &last))
	write(s, last, raft.Configuration{Servers: nodes[0].servers()})
	must(t, s.Close())
	rest = []*testNode{launch(t, nodes[1].given), launch(t, nodes[2].given)}
	put(t, rest, "a=2")
	return nodes[0].given, rest
}

// rejoins starts a node, and commits too little for a snapshot to become due by itself.
func rejoins(t *testing.T, cfg Config, rest []*testNode) {
	t.Helper()
	back := launch(t, cfg)
	for i := range 2 * minTrailing {
		put(t, rest, fmt.Sprint("b=", i))
	}
	want := leaderOf(t, rest...).table.all()
	eventually(t, "the node has the cluster's state", func() bool { return maps.Equal(back.table.all(), want) })
}

func TestDeposedLeaderWhoseLogOutrunsARestoreCatchesUp(t *testing.T) {
	t.Parallel()
	backup := backupOf(t, "a=saved")
	deposed, rest := depose(t, func(s *store.Store, last raft.Log, _ raft.Configuration) {
		for i := range uint64(maxProposals) {
			must(t, s.Log.StoreLog(&raft.Log{Index: last.Index + 1 + i, Term: last.Term, Data: []byte("lost=1")}))
		}
	})
	restore(t, rest, backup)
	rejoins(t, deposed, rest)
}

func TestRestoreThatReachedNoFollowerIsUndone(t *testing.T) {
	t.Parallel()
	for name, entryFollows := range map[string]bool{"snapshot alone": false, "snapshot and entry": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			deposed, rest := depose(t, func(s *store.Store, last raft.Log, members raft.Configuration) {
				_, nowhere := raft.NewInmemTransport("")
				sink, err := s.Snapshots.Create(raft.SnapshotVersionMax, last.Index+1, last.Term, members, 1, nowhere)
				must(t, err)
				restored := &table{values: map[string]string{"lost": "1"}}
				must(t, snapshot{snapshotHead{snapshotFormat, last.Index + 1}, restored.Snapshot()}.Persist(sink))
				must(t, sink.Close())
				if entryFollows {
					must(t, s.Log.DeleteRange(1, last.Index))
					must(t, s.Log.StoreLog(&raft.Log{Index: last.Index + 2, Term: last.Term, Type: raft.LogNoop}))
				}
			})
			rejoins(t, deposed, rest)
		})
	}
}
