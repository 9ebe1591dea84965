package main

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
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
	request, began := flow.Request{Resource: "r"}, time.Now()
	t.result = b.offer(t.times*float64(t.limit), t.duration, func(int) load.Ask {
		return func() flow.Decision {
			if decide(local, request).Allowed {
				t.localAdmitted.Add(1)
			}
			client := t.pick(len(t.clients), time.Since(began))
			d := decide(t.clients[client], request)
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
	traffic, name, format string
	sizes                 []int
	times                 float64
	duration              time.Duration
	pick                  func(int, time.Duration) int
	measure               func(*trial) float64
}

func fleetSizes() []int { return []int{1, 5, 50} }

// lightLimit is the highest at which trials run side by side. Above it they run
// in turn, and need less time for the same precision.
const lightLimit = 1000

func scenarios(limit int) []scenario {
	const beyond = "Admitted beyond one local limiter"
	sizes, long, short := fleetSizes(), 10*time.Second, 6*time.Second
	if limit > lightLimit {
		long, short = 4*time.Second, 4*time.Second
	}
	all := []scenario{
		{"3 times the limit, evenly", beyond, "%+.1f%%", sizes, 3, long, evenly, (*trial).excess},
		{"0.7 of the limit, skewed", "Refused beyond one local limiter, of all calls", "%+.2f%%", sizes, 0.7, short, shifting, (*trial).extraRefused},
	}
	if limit < lightLimit {
		return append(all, scenario{"3 times the limit, all at one client", beyond, "%+.1f%%", sizes[1:], 3, long, onlyLast, (*trial).excess})
	}
	return append(all, scenario{"One client floods", "Admitted of the others' calls", "%.1f%%", sizes[1:], 3, short, flooding, (*trial).othersServed})
}

func (b *bench) accuracy() {
	node := b.cluster(1)[0]
	b.table("Limit", "Traffic", "Measure", "1 client", "5 clients", "50 clients", "By fallback")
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
		if limit <= lightLimit {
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
			b.row(s.cells(limit, trials[i])...)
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

func (s scenario) cells(limit int, trials []*trial) []string {
	figures := make([]string, len(fleetSizes()))
	var fallback, all uint64
	for _, t := range trials {
		figures[slices.Index(fleetSizes(), t.size)] = fmt.Sprintf(s.format, s.measure(t))
		fallback += t.result.Fallback
		all += t.result.Decisions()
	}
	return slices.Concat([]string{whole(limit) + "/s", s.traffic, s.name}, figures, []string{percent(float64(fallback), float64(all))})
}
