package replay

import (
	"container/heap"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/sluice/sluice/flow"
)

const maxRunning = 1_000_000

var errCallFailed = errors.New("the recorded call failed")

type call struct {
	decision flow.Decision
	end      time.Duration
	order    int64
	outcome  error
	settled  map[string]int64
}

// calls is a heap of the admitted calls that have not ended, the first to end on top.
type calls struct {
	heap    []*call
	started int64
}

func (c *calls) start(d flow.Decision, r *row) error {
	if c.Len() >= maxRunning {
		return fmt.Errorf("more than %d calls are in progress at once; is duration_us in microseconds?", maxRunning)
	}
	c.started++
	next := &call{decision: d, end: r.at + d.Wait + r.duration, order: c.started}
	if len(r.settled) > 0 {
		next.settled = maps.Clone(r.settled)
	}
	if r.failed {
		next.outcome = errCallFailed
	}
	heap.Push(c, next)
	return nil
}

// endUntil ends the calls that are due by t, each with the clock at its own end.
func (c *calls) endUntil(t time.Duration, clock *time.Duration) {
	for c.Len() > 0 && c.heap[0].end <= t {
		first := heap.Pop(c).(*call)
		*clock = first.end
		_ = first.decision.Settle(first.settled) // they are in range, and a reservation can be settled
		first.decision.Done(first.outcome)
	}
}

func (c *calls) Len() int      { return len(c.heap) }
func (c *calls) Swap(i, j int) { c.heap[i], c.heap[j] = c.heap[j], c.heap[i] }
func (c *calls) Push(x any)    { c.heap = append(c.heap, x.(*call)) }

func (c *calls) Less(i, j int) bool {
	a, b := c.heap[i], c.heap[j]
	return a.end < b.end || (a.end == b.end && a.order < b.order)
}

func (c *calls) Pop() any {
	last := c.heap[len(c.heap)-1]
	c.heap = c.heap[:len(c.heap)-1]
	return last
}
