//go:build unix

package main

import (
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/testrig/faultrig"
	"github.com/sluice/sluice/internal/testrig/faultrig/calls"
	"github.com/sluice/sluice/internal/testrig/plot"
)

// The fleet of most scenarios.
const (
	resource = "checkout"
	limit    = 1000 // a second
	offered  = 3000 // a second
	servers  = 3
	clients  = 5

	hold   = 5 * time.Second // the product's default
	leadIn = 3 * time.Second // of load, before the first fault
)

func perSecond(count int) string {
	return fmt.Sprintf("rules:\n  - {resource: %s, limit: %d/s}\n", resource, count)
}

// startServers starts three, unless the scenario has made places for them.
func (t *trial) startServers() {
	if t.nodes == nil {
		t.nodes = t.Cluster(servers)
	}
	t.nodes.Start()
	t.nodes.AwaitReady()
}

// serve starts the servers and five clients.
func (t *trial) serve(file string) {
	t.startServers()
	t.revision = t.nodes.Push(file)
	t.join(clients)
}

// join starts more clients, and waits until they have the rules.
func (t *trial) join(count int) (joined []*faultrig.Worker) {
	for range count {
		joined = append(joined, t.Client(faultrig.WorkerConfig{Servers: t.nodes.Addresses()}))
	}
	t.workers = append(t.workers, joined...)
	t.awaitRules()
	return joined
}

// embed starts applications with embedded nodes. None has rules of its own.
func (t *trial) embed(count int) {
	t.nodes = t.Cluster(count)
	for _, n := range t.nodes {
		n.Embed()
		t.workers = append(t.workers, n.Worker)
	}
	t.nodes.AwaitReady()
	t.revision = t.nodes.Push(perSecond(limit))
	t.awaitRules()
}

func (t *trial) awaitRules() {
	for _, w := range t.running() {
		w.AwaitRevision(t.revision)
	}
}

func (t *trial) running() (workers []*faultrig.Worker) {
	for _, w := range t.workers {
		if w.Running() {
			workers = append(workers, w)
		}
	}
	return workers
}

// spread divides a load evenly among the running workers.
func (t *trial) spread(load faultrig.Load) {
	workers := t.running()
	load.Rate /= float64(len(workers))
	for _, w := range workers {
		w.Offer(load)
	}
	if t.began == 0 {
		t.began = calls.Now()
	}
}

// overload offers three times the limit, and lets the fleet settle.
func (t *trial) overload() {
	t.spread(faultrig.Load{Resource: resource, Rate: offered})
	t.Sleep(leadIn)
}

// mark notes an event for the chart, and returns its instant.
func (t *trial) mark(label string) calls.Instant {
	now := calls.Now()
	t.marks = append(t.marks, plot.Mark{X: (now - t.began).Seconds(), Label: label})
	return now
}

// judgeOnly leaves one load in the logs that the checks of the limit read.
func (t *trial) judgeOnly(load uint8) {
	for i, log := range t.logs {
		t.logs[i] = log.Where(ofLoad(load))
	}
	t.all = calls.Merge(t.logs...)
}

func ofLoad(id uint8) func(calls.Call) bool { return func(c calls.Call) bool { return c.Load == id } }

// finish ends the load after a last stretch, and reads every worker's calls.
func (t *trial) finish(after time.Duration) {
	t.Sleep(after)
	t.ended = calls.Now()
	for _, w := range t.running() {
		t.hung += w.Rest()
	}
	for _, w := range t.workers {
		t.logs = append(t.logs, w.Calls())
	}
	t.all = calls.Merge(t.logs...)
}
