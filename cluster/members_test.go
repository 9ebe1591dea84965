package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
)

func TestRollingRestartKeepsThreeMembers(t *testing.T) {
	t.Parallel()
	nodes := form(t, 3)
	for i, n := range slices.Clone(nodes) {
		settled(t, nodes, 3)
		must(t, n.Close())
		rest := without(nodes, n)
		put(t, rest, fmt.Sprint("a=", i))
		members := leaderOf(t, rest...).Members()
		if len(members) != 3 || slices.ContainsFunc(members, func(m Member) bool { return !m.Voter }) {
			t.Fatalf("with one node restarting the members are %v", members)
		}
		nodes[i] = launch(t, n.given)
	}
	allHave(t, nodes, "a", "2")
}

func TestRollingRestartWithoutDisksKeepsTheState(t *testing.T) {
	t.Parallel()
	nodes := form(t, 3, inMemory)
	put(t, nodes, "a=1")
	for i, n := range slices.Clone(nodes) {
		must(t, n.Close())
		nodes[i] = launch(t, n.given)
		ready(t, nodes[i])
	}
	allHave(t, nodes, "a", "1")
	settled(t, nodes, 3)
}

func TestAllStopAtOnceAndComeBack(t *testing.T) {
	t.Parallel()
	nodes := form(t, 6)
	put(t, nodes, "a=1")
	var stopping sync.WaitGroup
	for _, n := range nodes {
		stopping.Go(func() { _ = n.Close() })
	}
	stopping.Wait()
	for i, n := range nodes {
		nodes[i] = launch(t, n.given)
	}
	allHave(t, nodes, "a", "1")
	settled(t, nodes, 5)
}

func TestLeavingVoterHandsOverItsVote(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"leader", "follower"} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			nodes := form(t, 4)
			settled(t, nodes, 3)
			leaver := inRole(t, nodes, role)
			must(t, leaver.Close())
			members := leaderOf(t, without(nodes, leaver)...).Members()
			if len(members) != 3 || slices.ContainsFunc(members, func(m Member) bool { return !m.Voter || m.ID == leaver.ID() }) {
				t.Fatalf("after %s left the members are %v", leaver.ID(), members)
			}
		})
	}
}

func TestDeadVoterIsReplacedThenRemovedAndMayReturn(t *testing.T) {
	t.Parallel()
	nodes := form(t, 4, func(c *Config) { c.DeadAfter = 6 * testHeartbeat })
	settled(t, nodes, 3)
	dead := inRole(t, nodes, "follower")
	dead.kill()
	nodes = without(nodes, dead)
	settled(t, nodes, 3)
	put(t, nodes, "a=1")

	nodes = append(nodes, launch(t, dead.given))
	allHave(t, nodes, "a", "1")
	settled(t, nodes, 3)
}

func TestRemove(t *testing.T) {
	t.Parallel()
	nodes := form(t, 3)
	remove := func(name string) error {
		return atLeader(t, nodes, func(ctx context.Context, n *testNode) error { return n.Remove(ctx, name) })
	}
	gone := inRole(t, nodes, "follower")
	failsWith(t, remove("nobody"), `no member has the id or address "nobody"`)
	failsWith(t, remove(gone.ID()), "stop it first")
	must(t, gone.Close())
	must(t, remove(gone.Addr()))
	nodes = without(nodes, gone)
	settled(t, nodes, 2)

	// Of two voters, one that stops must not take the quorum with it.
	must(t, nodes[0].Close())
	settled(t, nodes[1:], 1)
	put(t, nodes[1:], "a=1")
}

func TestAbsentFollowerCatchesUpFromASnapshotAndIsMissedOnce(t *testing.T) {
	t.Parallel()
	nodes := form(t, 3, func(c *Config) { c.HeartbeatTimeout = 4 * testHeartbeat })
	leader, away := leaderOf(t, nodes...), inRole(t, nodes, "follower")
	away.kill()
	rest, last := without(nodes, away), away.raft.LastIndex()
	for i := 0; ; i++ {
		put(t, rest, fmt.Sprint("a=", i))
		if first, _ := leader.store.Log.FirstIndex(); first > last+1 {
			break
		}
	}
	put(t, rest, "a=last")
	leader.says(t, "a member does not answer")
	// Raft's pause before the next try doubles with each failure that it sees.
	if failures := strings.Count(leader.debug.String(), "failed to appendEntries"); failures > 1 {
		t.Errorf("Raft saw %d failures, and will be slow to notice the member's return", failures)
	}
	allHave(t, append(rest, launch(t, away.given)), "a", "last")
	leader.says(t, "a member answers again")

	log := leader.journal.String()
	if strings.Count(log, "a member does not answer\" node="+leader.ID()+" member="+away.ID()) != 1 ||
		strings.Contains(log, "raft:") || strings.Contains(log, "level=ERROR") {
		t.Fatal("the leader's log is noisy")
	}
}
