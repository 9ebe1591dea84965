package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/go-redis/redis_rate/v10"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/cli/load"
)

const (
	million     = 1_000_000
	keyText     = 16 // bytes
	mostCallers = 512

	perUser = "rules: [{resource: login, per: user, mode: token-bucket, limit: %s}]"
)

func keyName(i int) string {
	return string(strconv.AppendInt(append(make([]byte, 0, keyText), "user-"...), 1e10+int64(i), 10))
}

func randomKeys(n int) func() string { return func() string { return keyName(rand.IntN(n)) } }

// decide is what an application does for each request.
func decide(controller *flow.Controller, request flow.Request) flow.Decision {
	d := controller.Acquire(context.Background(), request)
	d.Done(nil)
	return d
}

func byKey(controller *flow.Controller, key func() string) func(int) load.Ask {
	return func(int) load.Ask {
		labels := map[string]string{}
		return func() flow.Decision {
			labels["user"] = key()
			return decide(controller, flow.Request{Resource: "login", Labels: labels})
		}
	}
}

// crowds returns the numbers of callers in a race.
func (b *bench) crowds(usual ...int) []int {
	if b.callers != 0 {
		return []int{b.callers}
	}
	return usual
}

func (b *bench) beginRace() {
	b.table("Callers", "Limiter", "Decisions a second", "Sluice's rate over this", "p99", "Server's CPU for each", "By fallback")
}

// raced adds the rows of one number of callers. The first sample is Sluice's.
func (b *bench) raced(callers int, names []string, samples ...sample) {
	for i, s := range samples {
		first, ratio, fallback := "", times(samples[0].rate/s.rate), ""
		if i == 0 {
			first, ratio, fallback = whole(callers), "", percent(s.stray, s.all)
		}
		b.row(first, names[i], figure(s.rate), ratio, span(s.p99), span(s.cpu), fallback)
	}
}

// keys asks for random keys, so that every decision is a round trip.
func (b *bench) keys() {
	key := randomKeys(million / b.shrink)
	node, redis, gubernator := b.cluster(1)[0], b.redis(), b.gubernator(1)[0]
	sluice := byKey(b.join(node, parse(perUser, "100/s"), 1)[0], key)
	native, scripted := redis.native(b, 100, time.Second, key), redis.scripted(b, redis_rate.PerSecond(100), key)
	byGubernator := func(int) load.Ask {
		return func() flow.Decision {
			admitted, _, err := gubernator.ask(context.Background(), key(), 100, time.Second)
			return answered(admitted, err)
		}
	}
	b.beginRace()
	for _, callers := range b.crowds(1, 64, mostCallers) {
		turn := func(s server, newCaller func(int) load.Ask) func() sample {
			return s.metered(b.crowd(callers, newCaller))
		}
		s := b.interleave(turn(node, sluice),
			turn(redis.server, native[0]), turn(redis.server, native[1]),
			turn(redis.server, scripted[0]), turn(redis.server, scripted[1]), turn(gubernator.server, byGubernator))
		requireAnswers("Gubernator", s[5])
		b.raced(callers, []string{"Sluice", "Redis, `INCREX`", "Redis, Lua", "Gubernator"}, s[0], faster(s[1], s[2]), faster(s[3], s[4]), s[5])
	}
}

// replicated is keys on a window that is long enough to be checkpointed through Raft.
func (b *bench) replicated() {
	key := randomKeys(million / b.shrink)
	nodes := b.cluster(3)
	controller := b.join(nodes[0], parse(perUser, "100/h"), 1)[0]
	leader, _ := b.leaderOf(nodes)
	primary, replica := b.replicatedRedis()
	native := primary.native(b, 100, time.Hour, key)
	b.beginRace()
	for _, callers := range b.crowds(64, mostCallers) {
		// Each side goes on replicating after its turn. The pause keeps that out of the next one.
		turn := func(s server, newCaller func(int) load.Ask) func() sample {
			return func() sample {
				defer b.sleep(b.slice * 3 / 5)
				return s.metered(b.crowd(callers, newCaller))()
			}
		}
		s := b.interleave(turn(leader, byKey(controller, key)), turn(primary.server, native[0]), turn(primary.server, native[1]))
		b.raced(callers, []string{"Sluice, three nodes", "Redis, `INCREX`, with a replica and AOF"}, s[0], faster(s[1], s[2]))
	}
	check(replica.following(b.ctx))
	if now, _ := b.leaderOf(nodes); now != leader {
		check(fmt.Errorf("leadership moved from %s to %s under the load", leader.address, now.address))
	}
}
