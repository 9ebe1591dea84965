package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/cli/load"
	"github.com/sluice/sluice/rules"
)

// sample is one contender's turn, or the medians of its turns.
type sample struct {
	rate   float64 // decisions a second that count
	allocs float64 // for each, in this whole process
	p99    float64 // nanoseconds
	cpu    float64 // nanoseconds of the server's, for each
	// all and stray are totals, also over turns. Stray decisions are not in the rate.
	all, stray float64
}

func (s sample) ns() float64 { return 1e9 / s.rate }

// interleave gives each contender a turn in each round, after one to warm up,
// so that a drift in the machine's speed falls on all alike.
func (b *bench) interleave(contenders ...func() sample) []sample {
	turns := make([][]sample, len(contenders))
	if b.profiles != "" {
		contenders = contenders[:1]
	}
	for round := range b.rounds + 1 {
		for i, turn := range contenders {
			check(b.ctx.Err())
			runtime.GC() // nobody pays for another's garbage
			if s := turn(); round > 0 {
				turns[i] = append(turns[i], s)
			}
		}
	}
	results := make([]sample, len(turns))
	for i, samples := range turns[:len(contenders)] {
		results[i] = sample{
			rate:   median(samples, func(s sample) float64 { return s.rate }),
			allocs: median(samples, func(s sample) float64 { return s.allocs }),
			cpu:    median(samples, func(s sample) float64 { return s.cpu }),
			p99:    median(samples, func(s sample) float64 { return s.p99 }),
		}
		for _, s := range samples {
			results[i].all += s.all
			results[i].stray += s.stray
		}
	}
	return results
}

func median[T any](items []T, of func(T) float64) float64 {
	values := make([]float64, len(items))
	for i, item := range items {
		values[i] = of(item)
	}
	slices.Sort(values)
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
}

// loop makes n decisions, and returns how many had the intended verdict and source.
type loop func(n int) (intended int)

// spin is a turn in which goroutines run a loop flat out.
func (b *bench) spin(goroutines int, run loop) func() sample {
	const batch = 1000
	return func() sample {
		var (
			before, after runtime.MemStats
			s             sample
			mu            sync.Mutex
			group         sync.WaitGroup
		)
		runtime.ReadMemStats(&before)
		began := time.Now()
		for range goroutines {
			group.Go(func() {
				var all, intended int
				for ; time.Since(began) < b.slice/5; all += batch {
					intended += run(batch)
				}
				mu.Lock()
				defer mu.Unlock()
				s.all += float64(all)
				s.stray += float64(all - intended)
			})
		}
		group.Wait()
		s.rate = (s.all - s.stray) / time.Since(began).Seconds()
		runtime.ReadMemStats(&after)
		s.allocs = float64(after.Mallocs-before.Mallocs) / s.all
		return s
	}
}

// acquiring is the loop of a controller.
func acquiring(controller *flow.Controller, resource string, admitted bool, source flow.Source) loop {
	ctx := context.Background()
	return func(n int) (intended int) {
		for range n {
			d := controller.Acquire(ctx, flow.Request{Resource: resource})
			d.Done(nil)
			if d.Allowed == admitted && d.Source == source {
				intended++
			}
		}
		return intended
	}
}

// crowd is a turn in which callers ask a server back to back.
func (b *bench) crowd(callers int, newCaller func(int) load.Ask) func() sample {
	return func() sample {
		r := load.Run(b.ctx, load.Plan{Duration: b.slice, Callers: callers}, newCaller)
		return sample{
			rate: r.PerSecond(r.Cluster), p99: float64(r.Latency.Quantile(0.99)),
			all: float64(r.Decisions()), stray: float64(r.Decisions() - r.Cluster),
		}
	}
}

// metered adds the server's CPU time to a turn's sample.
func (s server) metered(turn func() sample) func() sample {
	return func() sample {
		before := s.cpuSeconds()
		result := turn()
		result.cpu = 1e9 * (s.cpuSeconds() - before) / result.all
		return result
	}
}

// answered is the decision of a server that has no source of its own: one that
// failed does not count.
func answered(admitted bool, err error) flow.Decision {
	if err != nil {
		return flow.Decision{Source: flow.SourceFallback}
	}
	return flow.Decision{Allowed: admitted, Source: flow.SourceCluster}
}

// requireAnswers fails a part in which a peer's figure would be of its errors.
func requireAnswers(name string, s sample) {
	if s.stray > s.all/20 {
		check(fmt.Errorf("%s did not answer %.0f of %.0f requests as intended", name, s.stray, s.all))
	}
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // pools are emptied by the second
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func parse(format string, args ...any) *rules.Set {
	return must(rules.Parse(fmt.Appendf(nil, format, args...)))
}
