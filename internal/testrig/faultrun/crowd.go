//go:build unix

package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/testrig/faultrig"
	"github.com/sluice/sluice/internal/testrig/faultrig/calls"
)

// crowd is many token clients with a namespace of their own. They live in two
// processes, so that a partition can come between them.
type crowd struct {
	size      int
	namespace string
	revision  uint64
	halves    [2]*faultrig.Worker

	log  calls.Log // once they rest; Client counts across both halves
	hung int
}

// gather pushes rules, given as the items of a YAML list, and starts a crowd
// that has them. The flag -clients may make it smaller.
func (t *trial) gather(size int, items ...string) *crowd {
	c := &crowd{size: min(size, slices.Max(t.sizes.fleets)), namespace: fmt.Sprint("crowd-", size)}
	c.revision = t.nodes.Push(fmt.Sprintf("namespace: %s\nrules:\n  - %s\n", c.namespace, strings.Join(items, "\n  - ")))
	for i := range c.halves {
		c.halves[i] = t.Client(faultrig.WorkerConfig{Servers: t.nodes.Addresses(), Namespace: c.namespace, Clients: half(c.size, i)})
	}
	c.awaitLeader()
	return c
}

// half is the part of n that falls to the first or the second half.
func half(n, which int) int { return (n + 1 - which) / 2 }

func (c *crowd) awaitLeader() {
	for _, w := range c.halves {
		w.AwaitRevision(c.revision)
	}
}

// offer spreads loads over all the clients. A load of many keys gives each half keys of its own.
func (c *crowd) offer(loads ...faultrig.Load) {
	for i, w := range c.halves {
		parts := slices.Clone(loads)
		for j, whole := range loads {
			part := &parts[j]
			part.Rate *= float64(half(c.size, i)) / float64(c.size)
			if whole.Calls > 0 {
				part.Calls = half(whole.Calls, i)
				part.Rate = whole.Rate * float64(part.Calls) / float64(whole.Calls)
			}
			if whole.Keys > 1 {
				part.Keys = whole.Keys / 2
				part.FirstKey += uint32(i) * part.Keys
			}
		}
		w.Offer(parts...)
	}
}

// rest ends the loads, and reads the calls.
func (c *crowd) rest() {
	for _, w := range c.halves {
		c.hung += w.Rest()
	}
	second := c.halves[1].Calls()
	for i := range second {
		second[i].Client += uint16(half(c.size, 0))
	}
	c.log = calls.Merge(c.halves[0].Calls(), second)
}

func (c *crowd) calls(load uint8) calls.Log { return c.log.Where(ofLoad(load)) }

func (c *crowd) admitted(load uint8) calls.Log { return c.calls(load).Where(calls.Admitted) }

// Loads with these keys are of users who never come back.
const firstVisitor, visitors = 1000, 100_000_000

// seldomRefused checks the calls of users who kept within their limit.
func (t *trial) seldomRefused(measure string, log calls.Log, percent int) {
	refused := len(log.Where(calls.Refused))
	t.require(measure, fmt.Sprintf("%d of %d", refused, len(log)), fmt.Sprintf("under %d%%", percent), 100*refused < percent*len(log))
}
