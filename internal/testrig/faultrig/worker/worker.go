//go:build unix

package main

import (
	"context"
	"log"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/metrics"
	"strconv"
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
	controller *flow.Controller
	record     *os.File
	inFlight   atomic.Int64

	mu    sync.Mutex
	loads map[uint8]*load
}

type load struct {
	faultrig.Load
	owed float64 // calls that are due
	made uint32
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
				turn := l.made
				l.made++
				w.inFlight.Add(1)
				running.Go(func() { w.offer(l.Load, turn) })
			}
		}
		w.mu.Unlock()
	}
}

func (w *Worker) offer(l faultrig.Load, turn uint32) {
	defer w.inFlight.Add(-1)
	req, key := flow.Request{Resource: l.Resource}, uint32(0)
	if l.Keys > 0 {
		key = turn % l.Keys
		req.Labels = map[string]string{"user": "user-" + strconv.Itoa(int(key))}
	}
	c := w.call(req, false)
	c.Load, c.Key = l.ID, key
	if l.Unrecorded {
		return
	}
	if err := calls.Append(w.record, c); err != nil {
		log.Fatal(err)
	}
}

// call sets no deadline, so that only the product bounds the wait.
func (w *Worker) call(req flow.Request, keep bool) calls.Call {
	began := time.Now()
	d := w.controller.Acquire(context.Background(), req)
	c := calls.Call{At: calls.Now(), Took: time.Since(began), Allowed: d.Allowed, Reason: d.Reason, Source: d.Source}
	if !keep {
		d.Done(nil)
	}
	return c
}

// Offer starts a load, or replaces the one with its ID.
func (w *Worker) Offer(l faultrig.Load, _ *bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.loads[l.ID] = &load{Load: l}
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
		*made = append(*made, w.call(flow.Request{Resource: b.Resource}, b.Keep))
	}
	return nil
}

// Status describes the worker.
func (w *Worker) Status(_ bool, s *faultrig.WorkerStatus) error { //nolint:unparam // net/rpc wants an error
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(heap)
	*s = faultrig.WorkerStatus{
		ClusterStats: *w.controller.Stats().Cluster,
		InFlight:     w.inFlight.Load(),
		Goroutines:   runtime.NumGoroutine(),
		LiveHeap:     heap[0].Value.Uint64(),
	}
	return nil
}
