package main

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sethvargo/go-limiter/memorystore"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/cli/load"
)

const (
	daily = "rules: [{resource: login, per: user, mode: %s, limit: 100/d, max_keys: %d}]"
	// settle is how long a filled cluster gets for its last checkpoint.
	settle = 2 * time.Second
)

// fill spends one token of each of the first n keys, and returns how many of the
// decisions were a fallback. None may be a refusal by the server.
func (b *bench) fill(n, callers int, newCaller func(key func() string) load.Ask) (fallback float64) {
	var next, fellBack, refused atomic.Int64
	var group sync.WaitGroup
	for range callers {
		group.Go(func() {
			var i int
			ask := newCaller(func() string { return keyName(i) })
			for i = int(next.Add(1) - 1); i < n && b.ctx.Err() == nil; i = int(next.Add(1) - 1) {
				if d := ask(); d.Source == flow.SourceFallback {
					fellBack.Add(1)
				} else if !d.Allowed {
					refused.Add(1)
				}
			}
		})
	}
	group.Wait()
	check(b.ctx.Err())
	if refused.Load() > 0 {
		check(fmt.Errorf("%d of %d new keys were refused", refused.Load(), n))
	}
	return float64(fellBack.Load())
}

func through(controller *flow.Controller) func(func() string) load.Ask {
	return func(key func() string) load.Ask { return byKey(controller, key)(0) }
}

// remembered returns an error unless the leader knows that nearly all of a
// sample of the first n keys have spent something. A figure for keys that were
// dropped would be worthless.
func remembered(ctx context.Context, controller *flow.Controller, n int) error {
	const tried = 100
	peek := func(key string) flow.Decision {
		return controller.Peek(ctx, flow.Request{Resource: "login", Labels: map[string]string{"user": key}})
	}
	fresh, known := peek("never seen"), 0
	for i := range tried {
		if d := peek(keyName(i * n / tried)); d.Source == flow.SourceCluster && fresh.Source == d.Source && d.Remaining < fresh.Remaining {
			known++
		}
	}
	if known < tried*95/100 {
		return fmt.Errorf("the leader knows %d of %d keys that have spent a token", known, tried)
	}
	return nil
}

// weight is by how many bytes keys made a cluster and its client grow.
type weight struct{ leader, follower, clientHeap, fallback float64 }

// weigh fills a cluster of three nodes with n keys.
func (b *bench) weigh(nodes []server, controller *flow.Controller, n int) weight {
	leader, followers := b.leaderOf(nodes)
	read := func() weight {
		return weight{leader: leader.resident(), follower: max(followers[0].resident(), followers[1].resident()), clientHeap: liveHeap()}
	}
	before := read()
	fallback := b.fill(n, mostCallers, through(controller))
	b.sleep(settle)
	after := read()
	b.await("the keys", func() error { return remembered(b.ctx, controller, n) })
	if now, _ := b.leaderOf(nodes); now != leader {
		check(fmt.Errorf("leadership moved from %s to %s while the keys were spent", leader.address, now.address))
	}
	return weight{after.leader - before.leader, after.follower - before.follower, after.clientHeap - before.clientHeap, fallback}
}

// memory weighs a million keys, none of which is idle.
func (b *bench) memory() {
	n := million / b.shrink
	b.table("Where "+whole(n)+" keys are", "What is weighed", "In all", "For each key")
	add := func(where, what string, size float64) {
		b.row(where, what, megabytes(size), figure(size/float64(n))+" bytes")
	}
	for _, mode := range []string{"default", "token-bucket"} {
		b.scoped(func() {
			nodes := b.cluster(3)
			w := b.weigh(nodes, b.join(nodes[0], parse(daily, mode, million), 1)[0], n)
			add("Sluice's leader, mode `"+mode+"`", "Resident memory", w.leader)
			add("The larger of its followers", "Resident memory", w.follower)
			add("The client that asked for them all", "Live heap", w.clientHeap)
		})
	}
	b.scoped(func() {
		redis := b.redis()
		before := redis.resident()
		failed := b.fill(n, mostCallers, func(key func() string) load.Ask { return byIncrex(redis.control, 100, 24*time.Hour, key)(0) })
		requireAnswers("Redis", sample{all: float64(n), stray: failed})
		add("Redis, `INCREX`", "Resident memory", redis.resident()-before)
	})

	before := liveHeap()
	controller := must(flow.New(parse(daily, "token-bucket", million)))
	b.fill(n, 1, through(controller))
	add("A local rule, mode `token-bucket`", "Live heap", liveHeap()-before)
	runtime.KeepAlive(controller)

	before = liveHeap()
	store := must(memorystore.New(&memorystore.Config{Tokens: 100, Interval: 24 * time.Hour}))
	b.cleanup(func() { check(store.Close(context.Background())) })
	b.fill(n, 1, func(key func() string) load.Ask {
		return func() flow.Decision {
			_, _, _, ok, err := store.Take(b.ctx, key())
			return flow.Decision{Allowed: ok && err == nil}
		}
	})
	add("sethvargo/go-limiter", "Live heap", liveHeap()-before)
}
