package main

import (
	"context"
	"runtime"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/rules"
)

const unreached = 1_000_000_000 // a limit, each second

// inTurn is a loop that goes through the resources, one after another.
func inTurn(controller *flow.Controller, resources []string) loop {
	ctx, next := context.Background(), 0
	return func(n int) (intended int) {
		for range n {
			if next++; next == len(resources) {
				next = 0
			}
			d := controller.Acquire(ctx, flow.Request{Resource: resources[next]})
			d.Done(nil)
			if d.Allowed && d.Rule != "" {
				intended++
			}
		}
		return intended
	}
}

func (b *bench) manyRules() {
	loadFile := func(file []byte) *flow.Controller { return must(flow.New(must(rules.Parse(file)))) }
	b.table("Local rules", "Asking one of them", "Asking each in turn", "Loading, for each", "Heap for each")
	for _, n := range []int{1, 1000, 10_000} {
		resources := resourceNames(n)
		file := ruleFile(resources, unreached)
		before := liveHeap()
		controller := loadFile(file)
		inTurn(controller, resources)(n)
		heap := (liveHeap() - before) / float64(n)
		s := b.interleave(b.spin(1, inTurn(controller, resources[:1])), b.spin(1, inTurn(controller, resources)), func() sample {
			began := time.Now()
			loadFile(file)
			return sample{rate: float64(n) / time.Since(began).Seconds()}
		})
		runtime.KeepAlive(file)
		if n == 1 {
			b.row(whole(n), span(s[0].ns()), "", "", "") // the rest would be the controller's own cost
			continue
		}
		b.row(whole(n), span(s[0].ns()), span(s[1].ns()), span(s[2].ns()), figure(heap)+" bytes")
	}

	resources := resourceNames(1000)
	before := liveHeap()
	b.loadSentinel(unreached, resources...)
	for _, resource := range resources {
		entering(resource, true)(1)
	}
	b.row("1,000 in sentinel-golang", "", "", "", figure((liveHeap()-before)/1000)+" bytes")
}
