package cluster

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/host"
)

func TestTheLeaderHasALastWordBeforeItsQuorumStops(t *testing.T) {
	t.Parallel()
	var leader atomic.Pointer[testNode]
	nodes := form(t, 3, steady, func(c *Config) {
		host.OptionsOf(c).HandOver = func(ctx context.Context) error {
			_, err := leader.Load().Apply(ctx, []byte("last=word"))
			return err
		}
	})
	settled(t, nodes, 3)
	leader.Store(leaderOf(t, nodes...))
	followers := without(nodes, leader.Load())
	must(t, followers[0].Close())
	if leader.Load().table.get("last") != "" {
		t.Fatal("the leader handed over although it keeps its quorum")
	}
	must(t, followers[1].Close())
	if leader.Load().table.get("last") != "word" {
		t.Fatal("the quorum stopped before the leader's last commit")
	}
}

// Were the leaver to stop before the election, the last node would have no quorum.
func TestALeavingVoterSitsOutASlowElection(t *testing.T) {
	t.Parallel()
	nodes := form(t, 3, inMemory)
	settled(t, nodes, 3)
	old := leaderOf(t, nodes...)
	rest := without(nodes, old)
	timeouts := func(d time.Duration) {
		for _, n := range rest {
			c := n.raft.ReloadableConfig()
			c.HeartbeatTimeout, c.ElectionTimeout = d, d
			must(t, n.raft.ReloadConfig(c))
		}
	}
	timeouts(time.Hour)
	old.kill()
	leaver, last := rest[0], rest[1]
	// With Raft's timers stopped, the leaver is told that it has long had no leader.
	eventually(t, "the leaver knows of no leader", func() bool {
		leaver.setLeader("")
		leaver.mu.Lock()
		defer leaver.mu.Unlock()
		leaver.leaderLost = time.Now().Add(-time.Hour)
		return leaver.leader == ""
	})

	var closing sync.WaitGroup
	closing.Go(func() { _ = leaver.Close() })
	defer closing.Wait()
	select {
	case <-leaver.Done():
		t.Fatal("the node stopped although an election was possible")
	case <-time.After(leaver.electionTime()):
	}
	timeouts(testHeartbeat)
	closing.Wait()
	put(t, []*testNode{last}, "a=1")
}
