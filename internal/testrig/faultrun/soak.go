//go:build unix

package main

import (
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/testrig/faultrig"
	"github.com/sluice/sluice/internal/testrig/faultrig/calls"
)

const (
	// shortestSoak has a whole round of faults in each third. In longestSoak the
	// calls, which are all kept, take about 2 GB to measure.
	shortestSoak, longestSoak = 3 * time.Minute, time.Hour

	floodRate = 10_000 // calls a second, each for the next key
	floodKeys = 1_000_000
	calm      = 6 * time.Second // after each fault
)

func soakScenario(span time.Duration) scenario {
	return scenario{
		name: "soak", place: soakPlace, title: fmt.Sprintf("Faults for %g minutes", span.Minutes()),
		play: func(t *trial) { soak(t, span) },
	}
}

// soak never restarts the first node, nor any client but the last: a restart
// would hide a leak. Every key has been used by the end of the first quarter.
func soak(t *trial, span time.Duration) {
	keys := uint32(min(floodKeys, floodRate*span.Seconds()/4))
	t.serve(perSecond(limit) + "  - {resource: flood, per: user, limit: 1000/d}\n")
	flooder := t.Client(faultrig.WorkerConfig{Servers: t.nodes.Addresses()})
	flooder.AwaitRevision(t.revision)
	flooder.Offer(faultrig.Load{Resource: "flood", Rate: floodRate, Keys: keys, Unrecorded: true})
	customers := t.startCustomers()
	t.overload()

	gauges := newGauges(t, flooder)
	faults, count := t.soakFaults(), 0
	for ; calls.Now()-t.began < span; count++ {
		faults[count%len(faults)]()
		t.nodes.AwaitReady()
		t.Sleep(calm)
		gauges.sample()
	}
	t.finish(0)
	t.hung += flooder.Rest()
	customers.rest()

	t.note("Faults", fmt.Sprint(count))
	t.note("Keys in the rule of 1000/d", fmt.Sprint(keys))
	t.limitHeld()
	t.note("Time in fallback, worst client", duration(t.worst(t.began, t.ended, calls.Log.InFallback)))
	t.judgeCustomers(customers)
	t.draw()
	gauges.judge()
}

func (t *trial) soakFaults() []func() {
	elder, others := t.nodes[0], t.nodes[1:]
	lead := func(n *faultrig.Node) *faultrig.Node {
		t.Await("leadership to move", func() bool {
			if n.Status().Role == "leader" {
				return true
			}
			_, _ = n.Request(faultrig.Patience, "POST", "/v1/cluster/transfer?to="+n.Address, "") // tried again if it fails
			return false
		})
		t.nodes.AwaitReady()
		t.Sleep(time.Second)
		return n
	}
	return []func(){
		func() {
			lead(others[0]).Kill()
			t.Sleep(2 * time.Second)
			others[0].Start()
		},
		func() {
			lead(elder).Pause()
			t.Sleep(3 * time.Second)
			elder.Resume()
		},
		func() {
			lead(others[1]).Stop()
			others[1].Start()
		},
		func() {
			lead(elder)
			others.Kill()
			t.Sleep(3 * time.Second)
			others.Start()
		},
		func() {
			lead(elder)
			t.workers[len(t.workers)-1].Kill()
			t.join(1)[0].Offer(faultrig.Load{Resource: resource, Rate: offered / clients})
		},
	}
}
