package main

import (
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"strconv"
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
			return decide(controllers[rand.IntN(len(controllers))], request)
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
	b.table("Limit", "Messages a second at 3 times the limit", "At 30 times", "By fallback")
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
		b.row(whole(limit)+"/s", figure(sent[0]), figure(sent[1]), percent(float64(fallback), float64(all)))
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

// The large fleet. Its limits are too small for leases.
const fleetClients, fleetRules, fleetLimit = 1000, 100, 20

func fleetSet(perSecond int) *rules.Set {
	return must(rules.Parse(ruleFile(resourceNames(fleetRules), perSecond)))
}

// load returns how much of a core the server uses during f.
func (s server) load(f func()) float64 {
	began, before := time.Now(), s.cpuSeconds()
	f()
	return (s.cpuSeconds() - before) / time.Since(began).Seconds()
}

// fleet has every client ask for every rule. The clients share this process.
func (b *bench) fleet() {
	// Each would have a small heap of its own. Collecting them as one stalls them all at once.
	defer debug.SetGCPercent(debug.SetGCPercent(1000))
	node := b.cluster(1)[0]
	controllers, pusher := b.join(node, fleetSet(fleetLimit), fleetClients/b.shrink), b.admin(node.address)
	const budget = fleetLimit * fleetRules
	callers := anyOf(controllers, resourceNames(fleetRules)...)
	b.sleep(time.Second)
	b.offer(3*budget, 2*time.Second, callers)
	var r *load.Result
	loaded := node.load(func() { r = b.offer(3*budget, 10*time.Second, callers) })
	b.table(counted(len(controllers), "client")+" at three times the limit", "Measured")
	b.row("Admitted, of the limit", fmt.Sprintf("%.1f%%", 100*r.PerSecond(r.Admitted)/budget))
	b.row("Decided by fallback", percent(float64(r.Fallback), float64(r.Decisions())))
	b.row("The leader's CPU, of a core", percent(loaded, 1))
	b.row("The leader's resident memory", megabytes(node.resident()))

	took := make([]time.Duration, b.rounds)
	for i := range took {
		set := fleetSet(fleetLimit + 1 + i)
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
	b.row("A push of those rules reaches every client", span(push))
}

// idle weighs clients that ask nothing, each version with its own node and clients.
func (b *bench) idle() {
	clients := fleetClients / b.shrink
	b.table(counted(clients, "idle client")+" of", "The leader's CPU, of a core", "Its resident memory for each", "This version's CPU over that")
	var own float64
	for i, v := range []version{b.current(), b.released()} {
		b.scoped(func() {
			node := b.clusterOf(v, 1)[0]
			must(b.admin(node.address).Push(b.ctx, fleetSet(fleetLimit), admin.Change{}))
			before := node.resident()
			check(b.converse(v.command("probe", "idle", node.address, strconv.Itoa(clients))).out.Decode(new(int)))
			b.sleep(3 * time.Second)
			cpu := node.load(func() { b.sleep(4 * time.Second) })
			memory := figure((node.resident()-before)/float64(clients)/1e3) + " kB"
			if i == 0 {
				own = cpu
				b.row(thisVersion, percent(cpu, 1), memory, "")
			} else {
				b.row(theRelease, percent(cpu, 1), memory, times(own/cpu))
			}
		})
	}
}
