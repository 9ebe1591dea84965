package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/host"
)

// steady rules out elections that the test did not cause.
func steady(c *Config) { c.HeartbeatTimeout = 5 * time.Second }

func TestNewLeaderHasEverythingAcknowledged(t *testing.T) {
	t.Parallel()
	nodes := form(t, 3)
	put(t, nodes, "a=1")
	old := leaderOf(t, nodes...)
	old.kill()
	rest := without(nodes, old)

	ctx, cancel := context.WithTimeout(t.Context(), 40*time.Second)
	defer cancel()
	seen := make(chan string, 2)
	for _, n := range rest {
		go func() {
			if _, err := n.Leadership(ctx); err == nil {
				seen <- n.table.get("a")
			} else {
				seen <- err.Error()
			}
		}()
	}
	if got := <-seen; got != "1" {
		t.Fatalf("the new leader began with %q", got)
	}
}

func TestTransfer(t *testing.T) {
	t.Parallel()
	var old atomic.Pointer[testNode]
	var refuse atomic.Bool
	nodes := form(t, 4, steady, func(c *Config) {
		host.OptionsOf(c).HandOver = func(ctx context.Context) error {
			if refuse.Load() {
				return errors.New("not now")
			} else if n := old.Swap(nil); n != nil {
				_, err := n.Apply(ctx, []byte("last=word"))
				return err
			}
			return nil
		}
	})
	ctx := t.Context()
	leader, next, nonvoter := leaderOf(t, nodes...), inRole(t, nodes, "follower"), inRole(t, nodes, "nonvoter")
	term, err := leader.Leadership(ctx)
	must(t, err)
	_, changed := nonvoter.Leader()

	if err := next.Transfer(ctx, ""); !errors.Is(err, ErrNotLeader) {
		t.Fatalf("a follower's transfer gave %v", err)
	}
	failsWith(t, leader.Transfer(ctx, nonvoter.ID()), "is not a voter")
	must(t, leader.Transfer(ctx, leader.ID()))
	refuse.Store(true)
	failsWith(t, leader.Transfer(ctx, ""), "not now")
	if term.Err() != nil {
		t.Fatal("the term ended without a transfer")
	}

	refuse.Store(false)
	old.Store(leader)
	must(t, leader.Transfer(ctx, next.ID()))
	<-term.Done()
	<-changed
	_, err = next.Leadership(ctx)
	must(t, err)
	if next.table.get("last") != "word" {
		t.Fatal("what HandOver committed is missing at the new leader")
	}
}

func TestCloseTransfersToTheVoterThatIsUp(t *testing.T) {
	t.Parallel()
	nodes := form(t, 5, steady, inMemory)
	settled(t, nodes, 5)
	leader := leaderOf(t, nodes...)
	rest := without(nodes, leader)
	rest[0].kill()
	failsWith(t, leader.Transfer(t.Context(), rest[0].ID()), "is not running")
	must(t, leader.Close())
	// No waiting: an election would be seconds away.
	for _, n := range rest[1:] {
		if n.role() == "leader" {
			return
		}
	}
	t.Fatal("Close left the cluster without a leader")
}

func TestCloseOfTheOnlyNodeCallsHandOver(t *testing.T) {
	t.Parallel()
	var n *testNode
	cfg := Config{DataDir: t.TempDir()}
	host.OptionsOf(&cfg).HandOver = func(ctx context.Context) error {
		_, err := n.Apply(ctx, []byte("last=word"))
		return err
	}
	n = launch(t, cfg)
	ready(t, n)
	failsWith(t, n.Transfer(t.Context(), ""), "no other member")
	must(t, n.Close())
	allHave(t, []*testNode{launch(t, Config{DataDir: cfg.DataDir})}, "last", "word")
}

func TestApplyErrorsSayWhetherItMayHaveHappened(t *testing.T) {
	t.Parallel()
	nodes := form(t, 3, inMemory, func(c *Config) { c.HeartbeatTimeout = 2 * time.Second })
	ctx := t.Context()
	leader := leaderOf(t, nodes...)
	put(t, nodes, "a=1")
	if old, err := leader.Apply(ctx, []byte("a=2")); old != "1" || err != nil {
		t.Fatalf("Apply gave %v, %v", old, err)
	}
	_, err := leader.Apply(ctx, make([]byte, maxCommand+1))
	failsWith(t, err, "over the limit")
	if _, err := without(nodes, leader)[0].Apply(ctx, nil); !errors.Is(err, ErrNotLeader) {
		t.Fatalf("a follower gave %v", err)
	}
	over, cancel := context.WithCancel(ctx)
	cancel()
	if _, err := leader.Apply(over, nil); !errors.Is(err, context.Canceled) || errors.Is(err, ErrUnknownOutcome) {
		t.Fatalf("a cancelled call gave %v", err)
	}

	term, err := leader.Leadership(ctx)
	must(t, err)
	for _, n := range without(nodes, leader) {
		n.halt(ErrClosed)
	}
	if _, err := leader.Apply(ctx, []byte("a=3")); !errors.Is(err, ErrUnknownOutcome) {
		t.Fatalf("a leader without a quorum gave %v", err)
	}
	<-term.Done()
	leader.kill()
	if _, err := leader.Apply(ctx, nil); !errors.Is(err, ErrClosed) {
		t.Fatalf("a closed node gave %v", err)
	}
	if _, err := leader.Leadership(ctx); !errors.Is(err, ErrClosed) || leader.role() != "stopped" || leader.Ready() {
		t.Fatalf("a closed node is %s, and Leadership gave %v", leader.role(), err)
	}
}

// TestMain checks that no goroutine is left waiting for Raft.
func TestCloseUnderLoadLosesNothingAcknowledged(t *testing.T) {
	t.Parallel()
	cfg := Config{DataDir: t.TempDir()}
	n := launch(t, cfg)
	ready(t, n)
	var acknowledged sync.Map
	var count atomic.Int64
	var writers sync.WaitGroup
	for w := range 40 {
		writers.Go(func() {
			for i := 0; ; i++ {
				key := fmt.Sprint(w, "/", i)
				if _, err := n.Apply(t.Context(), []byte(key+"=1")); err != nil {
					return
				}
				acknowledged.Store(key, true)
				count.Add(1)
			}
		})
	}
	eventually(t, "there is load", func() bool { return count.Load() > 200 })
	must(t, n.Close())
	writers.Wait()

	again := launch(t, cfg)
	ready(t, again)
	kept := again.table.all()
	for key := range acknowledged.Range {
		if kept[key.(string)] != "1" {
			t.Fatalf("%s was acknowledged and is gone", key)
		}
	}
}
