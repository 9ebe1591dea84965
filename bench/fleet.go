package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime/debug"
	"strings"
	"time"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/cli/load"
	"github.com/sluice/sluice/rules"
)

// anyOf returns callers that ask a random client for a random resource.
func anyOf(controllers []*flow.Controller, resources ...string) func(int) load.Ask {
	return func(int) load.Ask {
		return func() flow.Decision {
			request := flow.Request{Resource: resources[rand.IntN(len(resources))]}
			return controllers[rand.IntN(len(controllers))].Acquire(context.Background(), request)
		}
	}
}

// offer runs random arrivals, and fails if this process cannot make them.
func (b *bench) offer(perSecond float64, d time.Duration, newCaller func(int) load.Ask) *load.Result {
	plan := load.Plan{Duration: d, Callers: 256, Rate: perSecond, Random: true, Seed: 1}
	r := load.Run(b.ctx, plan, newCaller)
	check(b.ctx.Err())
	if r.Skipped > r.Decisions()/10 {
		check(fmt.Errorf("only %s of %s requests a second could be offered", figure(r.PerSecond(r.Decisions())), figure(perSecond)))
	}
	return r
}

func (b *bench) messages() {
	const clients = 5
	node := b.cluster(1)[0]
	for _, limit := range []int{1000, 10_000} {
		controllers := b.join(node, parse("namespace: n%d\n"+oneRule, limit, "r", limit), clients)
		var sent [2]float64
		var fallback, all uint64
		for i, times := range []int{3, 30} {
			b.offer(float64(times*limit), time.Second, anyOf(controllers, "r"))
			before := messagesSent(controllers)
			r := b.offer(float64(times*limit), 2*time.Second, anyOf(controllers, "r"))
			sent[i] = (messagesSent(controllers) - before) / r.Elapsed.Seconds()
			fallback, all = fallback+r.Fallback, all+r.Decisions()
		}
		b.add(row{
			name: fmt.Sprintf("Messages to the leader as 5 clients go from 3 to 30 times %s/s", whole(limit)),
			sluice: fmt.Sprintf("%s/s, then %s/s (%.2f×)", figure(sent[0]), figure(sent[1]), sent[1]/sent[0]) +
				included(float64(fallback), float64(all)),
			target: "≤ 2×", met: sent[1] <= 2*sent[0] && fallback <= all/100,
		})
	}
}

func resourceNames(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprintf("GET /api/resource-%05d", i)
	}
	return names
}

func ruleFile(resources []string, perSecond int) []byte {
	var file strings.Builder
	file.WriteString("rules:\n")
	for _, resource := range resources {
		fmt.Fprintf(&file, "  - resource: %s\n    limit: %d/s\n", resource, perSecond)
	}
	return []byte(file.String())
}

// fleet has every client ask for every rule. The limits are too small for
// leases, and the clients share this process.
func (b *bench) fleet() {
	const clients, limit = 1000, 20
	// Each would have a small heap of its own. Collecting them as one stalls them all at once.
	defer debug.SetGCPercent(debug.SetGCPercent(1000))
	resources, node := resourceNames(100), b.cluster(1)[0]
	limited := func(perSecond int) *rules.Set { return must(rules.Parse(ruleFile(resources, perSecond))) }
	controllers, pusher := b.join(node, limited(limit), clients), b.admin(node.address)
	busy := func(f func()) float64 {
		began, before := time.Now(), node.cpuSeconds()
		f()
		return 100 * (node.cpuSeconds() - before) / time.Since(began).Seconds()
	}
	b.sleep(time.Second)
	idle := busy(func() { b.sleep(2 * time.Second) })
	budget := float64(limit * len(resources))
	b.offer(3*budget, 2*time.Second, anyOf(controllers, resources...))
	var r *load.Result
	loaded := busy(func() { r = b.offer(3*budget, 10*time.Second, anyOf(controllers, resources...)) })
	kept := r.PerSecond(r.Admitted) / budget
	b.add(row{
		name: fmt.Sprintf("1,000 clients on 100 rules of %d/s, at 3 times the limit", limit),
		sluice: fmt.Sprintf("admits %.1f%% of the limit%s; leader %.0f%% of a core (%.0f%% idle), %.0f MiB",
			100*kept, fellBack(r), loaded, idle, node.resident()/(1<<20)),
		target: "within 5%", met: math.Abs(kept-1) <= 0.05 && r.Fallback <= r.Decisions()/100,
	})

	took := make([]time.Duration, b.rounds)
	for i := range took {
		set := limited(limit + 1 + i)
		began := time.Now()
		revision := must(pusher.Push(b.ctx, set, admin.Change{})).Revision
		took[i] = time.Since(began)
		// Push returns once the clients have the rules, unless some lag.
		for _, controller := range controllers {
			for controller.Stats().Cluster.Revision < revision && time.Since(began) < time.Minute {
				b.sleep(time.Millisecond)
				took[i] = time.Since(began)
			}
		}
	}
	push := median(took, func(d time.Duration) float64 { return float64(d) })
	b.add(row{name: "A push of those rules reaches all 1,000", sluice: span(push), target: "≤ 1 s", met: push <= 1e9})
}

func fellBack(r *load.Result) string { return included(float64(r.Fallback), float64(r.Decisions())) }
