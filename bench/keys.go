package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/sethvargo/go-limiter/memorystore"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/cli/load"
)

const (
	million = 1_000_000
	keyText = 16 // bytes

	perUser = "rules: [{resource: login, per: user, mode: token-bucket, limit: %s}]"
)

func keyName(i int) string {
	return string(strconv.AppendInt(append(make([]byte, 0, keyText), "user-"...), 1e10+int64(i), 10))
}

func randomKey() string { return keyName(rand.IntN(million)) }

func byKey(controller *flow.Controller, key func() string) func(int) load.Ask {
	return func(int) load.Ask {
		labels := map[string]string{}
		return func() flow.Decision {
			labels["user"] = key()
			return controller.Acquire(context.Background(), flow.Request{Resource: "login", Labels: labels})
		}
	}
}

func (s sample) throughput() string {
	return fmt.Sprintf("%s/s, p99 %s", figure(s.rate), span(s.p99)) + uncounted(s.stray, s.all)
}

// keys asks for random keys, so that every decision is a round trip.
func (b *bench) keys() {
	redis := b.redis()
	b.scoped(func() { b.shortKeys(redis) })

	// A bucket that takes minutes to refill is checkpointed through Raft.
	node := b.cluster(1)[0]
	controller := b.join(node, parse(perUser, "100/h"), 1)[0]
	plain, pipelined := redis.turns(b, mostCallers, redis_rate.PerHour(100), randomKey)
	s := b.interleave(node.metered(b.crowd(mostCallers, byKey(controller, randomKey))), plain, pipelined)
	best, name := bestRedis(s[1], s[2])
	b.add(row{
		name:   "Random keys at 100/h, checkpointed, 512 callers",
		sluice: s[0].throughput() + "; leader's CPU " + span(s[0].cpu) + " each",
		beside: fmt.Sprintf("%s (%.2f×), p99 %s", name, s[0].rate/best.rate, span(best.p99)),
	})
}

func (b *bench) shortKeys(redis redisPeer) {
	node := b.cluster(1)[0]
	sluice := byKey(b.join(node, parse(perUser, "100/s"), 1)[0], randomKey)
	gubernator, stream := b.gubernator(100, randomKey), b.bareStream(randomKey)
	for _, callers := range []int{mostCallers, 64, 1} {
		plain, pipelined := redis.turns(b, callers, redis_rate.PerSecond(100), randomKey)
		s := b.interleave(node.metered(b.crowd(callers, sluice)), plain, pipelined, b.crowd(callers, gubernator), b.crowd(callers, stream))
		best, name := bestRedis(s[1], s[2])
		requireAnswers("Gubernator", s[3])
		requireAnswers("the bare stream", s[4])
		toRedis, toGubernator, toStream := s[0].rate/best.rate, s[0].rate/s[3].rate, s[0].rate/s[4].rate
		r := row{
			name:   "Random keys of a million, " + counted(callers, "caller"),
			sluice: s[0].throughput() + "; leader's CPU " + span(s[0].cpu) + " each",
			beside: fmt.Sprintf("%s (%.2f×), p99 %s; Gubernator %s/s (%.2f×); bare stream %s/s (%.2f×)",
				name, toRedis, span(best.p99), figure(s[3].rate), toGubernator, figure(s[4].rate), toStream),
		}
		switch callers {
		case 1:
			r.target, r.met = "≥ 0.85× bare stream", toStream >= 0.85
		case 64:
			r.target, r.met = "≥ 1.2× Redis", toRedis >= 1.2
		default:
			r.target, r.met = "≥ 2× Redis, 8× Gubernator", toRedis >= 2 && toGubernator >= 8
		}
		b.add(r)
	}
}

// memory weighs a million keys, none of which is idle.
func (b *bench) memory() {
	set := parse(perUser, "1/h")
	var next atomic.Int64
	nextKey := func() string { return keyName(int(next.Add(1)) % million) }
	weigh := func(fill func() any) float64 {
		before := liveHeap()
		filled := fill()
		defer runtime.KeepAlive(filled)
		return (liveHeap()-before)/million - keyText
	}
	own := weigh(func() any {
		controller := must(flow.New(set))
		ask := byKey(controller, nextKey)(0)
		for range million {
			check(ask().Err())
		}
		return controller
	})
	var peer float64
	b.scoped(func() {
		peer = weigh(func() any {
			store := must(memorystore.New(&memorystore.Config{Tokens: 1, Interval: time.Hour}))
			b.cleanup(func() { check(store.Close(context.Background())) })
			for range million {
				_, _, _, _, err := store.Take(b.ctx, nextKey())
				check(err)
			}
			return store
		})
	})
	b.add(row{
		name: "A million `token-bucket` keys, local: heap beyond each key's text", sluice: figure(own) + " bytes",
		beside: "sethvargo/go-limiter " + figure(peer) + " bytes", target: "≤ 100 bytes", met: own <= 100,
	})

	node := b.cluster(1)[0]
	controller := b.join(node, set, 1)[0]
	before := node.resident()
	client := weigh(func() any {
		for end := next.Load() + million; next.Load() < end; {
			check(b.ctx.Err())
			load.Run(b.ctx, load.Plan{Duration: 100 * time.Millisecond, Callers: mostCallers}, byKey(controller, nextKey))
		}
		b.sleep(time.Second) // for the last checkpoint
		return controller
	})
	b.add(row{
		name:   "The same keys, cluster",
		sluice: fmt.Sprintf("client %s bytes of heap; leader %s bytes resident", figure(client), figure((node.resident()-before)/million-keyText)),
	})
}
