package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/sethvargo/go-limiter/memorystore"

	"github.com/sluice/sluice/flow"
)

// regime is a limit that a flood stays far below, or is far above.
type regime struct {
	name      string // also the resource
	perSecond int
	admitted  bool
}

func regimes() []regime {
	return []regime{{"admitted", unreached, true}, {"refused", 1000, false}}
}

const oneRule = "rules: [{resource: %s, limit: %d/s}]"

func (b *bench) local() {
	b.table("Calls are", "Goroutines", "Sluice", "Allocations", "x/time/rate", "Sluice's time over that", "sentinel-golang")
	for _, r := range regimes() {
		controller := must(flow.New(parse(oneRule, r.name, r.perSecond)))
		b.loadSentinel(r.perSecond, r.name)
		for _, n := range []int{1, 2} {
			s := b.interleave(b.spin(n, acquiring(controller, r.name, r.admitted, flow.SourceLocal)),
				b.spin(n, allowing(r.perSecond, r.admitted)), b.spin(n, entering(r.name, r.admitted)))
			requireAnswers("Sluice", s[0])
			requireAnswers("x/time/rate", s[1])
			requireAnswers("sentinel-golang", s[2])
			b.row(r.name, whole(n), span(s[0].ns()), s[0].allocations(), span(s[1].ns()), times(s[0].ns()/s[1].ns()), span(s[2].ns()))
		}
	}
}

func (b *bench) busy() {
	node := b.cluster(1)[0]
	b.table("Calls are", "Goroutines", "Sluice", "Allocations", "By fallback", "x/time/rate", "Sluice's time over that")
	for _, r := range regimes() {
		controller := b.join(node, parse("namespace: %s\n"+oneRule, r.name, r.name, r.perSecond), 1)[0]
		for _, n := range []int{1, 2} {
			before := controller.Stats().Rules[0]
			s := b.interleave(b.spin(n, acquiring(controller, r.name, r.admitted, flow.SourceCluster)), b.spin(n, allowing(r.perSecond, r.admitted)))
			requireAnswers("x/time/rate", s[1])
			after := controller.Stats().Rules[0]
			fallback := percent(float64(after.Fallback-before.Fallback), float64(after.Admitted+after.Refused-before.Admitted-before.Refused))
			b.row(r.name, whole(n), span(s[0].ns()), s[0].allocations(), fallback, span(s[1].ns()), times(s[0].ns()/s[1].ns()))
		}
	}
}

// localKeys has each goroutine go through the keys from a random one on.
func (b *bench) localKeys() {
	const perKey = 100_000 // a second, which no key reaches
	keys := make([]string, 10_000)
	for i := range keys {
		keys[i] = keyName(i)
	}
	store := must(memorystore.New(&memorystore.Config{Tokens: perKey, Interval: time.Second}))
	b.cleanup(func() { check(store.Close(context.Background())) })
	taking := func(n int) (intended int) {
		first := rand.IntN(len(keys))
		for i := range n {
			if _, _, _, ok, err := store.Take(context.Background(), keys[(first+i)%len(keys)]); ok && err == nil {
				intended++
			}
		}
		return intended
	}
	b.table("Mode", "Goroutines", "Sluice", "Allocations", "sethvargo/go-limiter", "Sluice's time over that")
	for _, mode := range []string{"default", "token-bucket"} {
		controller := must(flow.New(parse("rules: [{resource: login, per: user, mode: %s, limit: %d/s}]", mode, perKey)))
		asking := func(n int) (intended int) {
			first, labels := rand.IntN(len(keys)), map[string]string{}
			for i := range n {
				labels["user"] = keys[(first+i)%len(keys)]
				d := controller.Acquire(context.Background(), flow.Request{Resource: "login", Labels: labels})
				d.Done(nil)
				if d.Allowed && d.Rule != "" {
					intended++
				}
			}
			return intended
		}
		for _, n := range []int{1, 2} {
			s := b.interleave(b.spin(n, asking), b.spin(n, taking))
			requireAnswers("Sluice", s[0])
			requireAnswers("go-limiter", s[1])
			b.row(fmt.Sprintf("`%s`", mode), whole(n), span(s[0].ns()), s[0].allocations(), span(s[1].ns()), times(s[0].ns()/s[1].ns()))
		}
	}
}

// usual times a request that meets three rules, in this tree and in the release.
func (b *bench) usual() {
	turn := func(v version) func() sample {
		probe := b.converse(v.command("probe", "usual"))
		return func() sample {
			var figures [2]float64
			check(probe.in.Encode(b.slice / 2))
			check(probe.out.Decode(&figures))
			return sample{rate: figures[0], allocs: figures[1]}
		}
	}
	s := b.interleave(turn(b.current()), turn(b.released()))
	b.table("Version", "Time", "Allocations", "This version's time over that")
	b.row(thisVersion, span(s[0].ns()), s[0].allocations(), "")
	b.row(theRelease, span(s[1].ns()), s[1].allocations(), times(s[0].ns()/s[1].ns()))
}
