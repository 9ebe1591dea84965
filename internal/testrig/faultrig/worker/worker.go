//go:build unix

package main

import (
	"context"
	"log"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/testrig/faultrig"
	"github.com/sluice/sluice/internal/testrig/faultrig/calls"
)

const (
	tick = 5 * time.Millisecond
	// catchUp is the most that a worker makes up for after it was not scheduled.
	catchUp = 100 * time.Millisecond
)

// Worker has the methods that faultrig.Worker calls.
type Worker struct {
	controllers []*flow.Controller
	record      *os.File
	inFlight    atomic.Int64

	mu    sync.Mutex
	loads map[uint8]*load
}

type load struct {
	faultrig.Load
	owed   float64 // calls that are due
	made   uint32
	client int // makes the next call
}

// pace makes the calls that are due at each tick, until ctx ends and they have returned.
func (w *Worker) pace(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	time.Sleep(rand.N(tick)) // or workers that start together call in step
	ticks := time.Tick(tick)
	for last := time.Now(); ctx.Err() == nil; <-ticks {
		elapsed := time.Since(last)
		last = last.Add(elapsed)
		w.mu.Lock()
		for _, l := range w.loads {
			for l.owed += l.Rate * min(elapsed, catchUp).Seconds(); l.owed >= 1; l.owed-- {
				if l.Calls > 0 && int(l.made) == l.Calls {
					l.Rate = 0
					continue
				}
				order, turn, client := l.Load, l.made, l.client
				l.made++
				l.client = (client + 1) % len(w.controllers)
				w.inFlight.Add(1)
				running.Go(func() { w.offer(order, turn, client) })
			}
		}
		w.mu.Unlock()
	}
}

func (w *Worker) offer(l faultrig.Load, turn uint32, client int) {
	defer w.inFlight.Add(-1)
	req, key := flow.Request{Resource: l.Resource, Count: l.Count}, uint32(0)
	if l.Keys > 0 {
		key = l.FirstKey + turn/max(l.CallsPerKey, 1)%l.Keys
		req.Labels = map[string]string{"user": faultrig.User(key)}
	}
	ask := call
	if l.Cost != 0 {
		ask = settling(l.Cost)
	}
	c, d := ask(w.controllers[client], req)
	if !l.Keep {
		d.Done(nil)
	}
	c.Load, c.Key, c.Client = l.ID, key, uint16(client)
	if l.Unrecorded {
		return
	}
	if err := calls.Append(w.record, c); err != nil {
		log.Fatal(err)
	}
}

// call sets no deadline, so that only the product bounds the wait.
func call(controller *flow.Controller, req flow.Request) (calls.Call, flow.Decision) {
	began := time.Now()
	d := controller.Acquire(context.Background(), req)
	return calls.Call{At: calls.Now(), Took: time.Since(began), RetryAfter: d.RetryAfter, Allowed: d.Allowed, Reason: d.Reason, Source: d.Source}, d
}

// Offer starts loads, or replaces those with their IDs.
func (w *Worker) Offer(loads []faultrig.Load, _ *bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, l := range loads {
		next := &load{Load: l}
		if replaced := w.loads[l.ID]; replaced != nil {
			next.client = replaced.client
		}
		w.loads[l.ID] = next
	}
	return nil
}

// Rest ends all loads.
func (w *Worker) Rest(bool, *bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	clear(w.loads)
	return nil
}

// Take makes a batch of calls.
func (w *Worker) Take(b faultrig.Batch, made *calls.Log) error { //nolint:unparam // net/rpc wants an error
	for range b.Calls {
		c, d := call(w.controllers[0], flow.Request{Resource: b.Resource, Labels: map[string]string{"user": b.User}})
		if !b.Keep {
			d.Done(nil)
		}
		*made = append(*made, c)
	}
	return nil
}

// Sweep has enough callers at once for their asks to share messages.
func (w *Worker) Sweep(s faultrig.Sweep, admitted *int) error { //nolint:unparam // net/rpc wants an error
	const callers = 256
	var count atomic.Int64
	var running sync.WaitGroup
	for first := range uint32(callers) {
		running.Go(func() {
			req := flow.Request{Resource: s.Resource, Labels: map[string]string{}}
			for i := first; i < s.Keys; i += callers {
				req.Labels["user"] = faultrig.User(s.FirstKey + i)
				if d := w.controllers[0].Acquire(context.Background(), req); d.Allowed {
					d.Done(nil)
					count.Add(1)
				}
			}
		})
	}
	running.Wait()
	*admitted = int(count.Load())
	return nil
}

// Collect collects the garbage.
func (w *Worker) Collect(bool, *bool) error { //nolint:unparam // net/rpc wants an error
	runtime.GC()
	return nil
}

// Status describes the worker.
func (w *Worker) Status(_ bool, s *faultrig.WorkerStatus) error { //nolint:unparam // net/rpc wants an error
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(heap)
	*s = faultrig.WorkerStatus{InFlight: w.inFlight.Load(), Goroutines: runtime.NumGoroutine(), LiveHeap: heap[0].Value.Uint64()}
	for i, controller := range w.controllers {
		stats := *controller.Stats().Cluster
		if i == 0 || stats.Revision < s.Revision {
			s.ClusterStats = stats
		}
		if stats.Leader == "" || stats.Fallback {
			s.ClusterStats = stats
			break
		}
	}
	return nil
}
