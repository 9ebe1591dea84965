package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/cli/load"
)

// trial gives each arrival to one client of a fleet, and also to one local limiter.
type trial struct {
	limit, size int
	times       float64 // the offered load over the limit
	duration    time.Duration
	clients     []*flow.Controller
	pick        func(clients int, elapsed time.Duration) int

	result        *load.Result
	localAdmitted atomic.Int64
	// What all clients but the first were asked, and admitted.
	othersAsked, othersAdmitted atomic.Int64
}

func evenly(clients int, _ time.Duration) int { return rand.IntN(clients) }

// shifting sends nine requests in ten to one client, and to another every 2 s.
func shifting(clients int, elapsed time.Duration) int {
	if rand.IntN(10) == 0 {
		return rand.IntN(clients)
	}
	return int(elapsed/(2*time.Second)) % clients
}

// flooding, at three times the limit, has all clients but the first ask for
// four fifths of a fair share.
func flooding(clients int, _ time.Duration) int {
	if rand.Float64() < 0.8/3 {
		return rand.IntN(clients)
	}
	return 0
}

// onlyLast sends every request to one client of the many.
func onlyLast(clients int, _ time.Duration) int { return clients - 1 }

func (t *trial) run(b *bench) {
	local := must(flow.New(parse(oneRule, "r", t.limit)))
	ctx, request, began := context.Background(), flow.Request{Resource: "r"}, time.Now()
	t.result = b.offer(t.times*float64(t.limit), t.duration, func(int) load.Ask {
		return func() flow.Decision {
			if local.Acquire(ctx, request).Allowed {
				t.localAdmitted.Add(1)
			}
			client := t.pick(len(t.clients), time.Since(began))
			d := t.clients[client].Acquire(ctx, request)
			if client > 0 {
				t.othersAsked.Add(1)
				if d.Allowed {
					t.othersAdmitted.Add(1)
				}
			}
			return d
		}
	})
}

// excess is what the fleet admitted beyond the local limiter, in percent of that.
func (t *trial) excess() float64 {
	return 100 * (float64(t.result.Admitted)/float64(t.localAdmitted.Load()) - 1)
}

// extraRefused is what the fleet refused beyond the local limiter, in percent of all.
func (t *trial) extraRefused() float64 {
	return 100 * (float64(t.localAdmitted.Load()) - float64(t.result.Admitted)) / float64(t.result.Decisions())
}

func (t *trial) othersServed() float64 {
	return 100 * float64(t.othersAdmitted.Load()) / float64(t.othersAsked.Load())
}

// scenario is one row of trials, which differ in their number of clients.
type scenario struct {
	name, format, target string
	sizes                []int
	times                float64
	duration             time.Duration
	pick                 func(int, time.Duration) int
	measure              func(*trial) float64
	meets                func(float64) bool
}

func scenarios(limit int) []scenario {
	sizes := []int{1, 5, 50}
	all := []scenario{{
		"offered 3 times over: admitted beyond one local limiter", "%+.1f%%", "within 3%", sizes, 3, 10 * time.Second,
		evenly, (*trial).excess, func(v float64) bool { return math.Abs(v) <= 3 },
	}, {
		"offered 0.7 of it, skewed and shifting: points refused beyond one local limiter", "%+.2f", "≤ 1", sizes, 0.7, 6 * time.Second,
		shifting, (*trial).extraRefused, func(v float64) bool { return v <= 1 },
	}}
	if limit < 1000 {
		return append(all, scenario{
			"all offered at one client: admitted beyond one local limiter", "%+.1f%%", "−3% to +1%", sizes[1:], 3, 10 * time.Second,
			onlyLast, (*trial).excess, func(v float64) bool { return v >= -3 && v <= 1 },
		})
	}
	return append(all, scenario{
		"one client floods: admitted of others that ask 0.8 of a fair share", "%.1f%%", "≥ 95%", sizes[1:], 3, 6 * time.Second,
		flooding, (*trial).othersServed, func(v float64) bool { return v >= 95 },
	})
}

func (b *bench) accuracy() {
	node := b.cluster(1)[0]
	for _, limit := range []int{10, 1000, 100_000} {
		all := scenarios(limit)
		trials := make([][]*trial, len(all))
		for i, s := range all {
			for _, size := range s.sizes {
				trials[i] = append(trials[i], &trial{limit: limit, size: size, times: s.times, duration: s.duration, pick: s.pick})
			}
		}
		// Light trials run side by side, each in its own namespace.
		together := 1
		if limit <= 1000 {
			together = math.MaxInt
		}
		n := 0
		for group := range slices.Chunk(slices.Concat(trials...), together) {
			b.scoped(func() {
				for _, t := range group {
					t.clients = b.join(node, parse("namespace: n%d-%d\n"+oneRule, limit, n, "r", limit), t.size)
					n++
				}
				b.runTrials(group)
			})
		}
		for i, s := range all {
			b.add(s.row(limit, trials[i]))
		}
	}
}

func (b *bench) runTrials(trials []*trial) {
	var group sync.WaitGroup
	failures := make([]error, len(trials))
	for i, t := range trials {
		group.Go(func() { failures[i] = catch(func() { t.run(b) }) })
	}
	group.Wait()
	check(errors.Join(failures...))
}

func (s scenario) row(limit int, trials []*trial) row {
	r := row{name: fmt.Sprintf("%s/s, %s", whole(limit), s.name), target: s.target, met: true}
	var parts []string
	for _, t := range trials {
		value := s.measure(t)
		parts = append(parts, counted(len(t.clients), "client")+" "+fmt.Sprintf(s.format, value)+fellBack(t.result))
		r.met = r.met && s.meets(value) && t.result.Fallback <= t.result.Decisions()/100
	}
	r.sluice = strings.Join(parts, "; ")
	return r
}
