//go:build unix

package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/testrig/faultrig"
	"github.com/sluice/sluice/internal/testrig/faultrig/calls"
	"github.com/sluice/sluice/internal/testrig/plot"
)

// trial is one playing of a scenario.
type trial struct {
	*faultrig.Rig
	table
	title  string
	sizes  sizes
	charts map[string]plot.Chart // by the suffix of their file's name

	nodes    faultrig.Cluster
	revision uint64
	workers  []*faultrig.Worker // also those that have ended

	began, ended calls.Instant // of the load
	marks        []plot.Mark
	logs         []calls.Log // of each worker, once ended
	all          calls.Log
	hung         int
}

// script is to a trial what testing.T is to a test.
type script struct {
	ctx      context.Context
	table    *table
	cleanups []func()
}

func (s *script) Context() context.Context { return s.ctx }
func (s *script) Cleanup(f func())         { s.cleanups = append(s.cleanups, f) }
func (s *script) Helper()                  {}

func (s *script) Fatalf(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	fmt.Fprintln(os.Stderr, message)
	first, _, _ := strings.Cut(message, "\n")
	s.table.require("Ran to its end", first, "yes", false)
	runtime.Goexit()
}

// do runs f on a goroutine of its own, which Fatalf may end.
func do(f func()) {
	var done sync.WaitGroup
	done.Go(f)
	done.Wait()
}

func play(ctx context.Context, s scenario, bin, dir string, size sizes) *trial {
	t := &trial{title: s.title, sizes: size, charts: map[string]plot.Chart{}}
	owner := &script{ctx: ctx, table: &t.table}
	t.Rig = faultrig.New(owner, bin, dir)
	stall := watchStalls()
	do(func() {
		if s.partitions {
			t.Isolate()
		}
		s.play(t)
		if s.place == sharedPlace {
			t.summarize()
		}
	})
	if longest := stall(); longest > 20*time.Millisecond {
		t.routinely(func() { t.note("Longest stall of the machine itself", duration(longest)) })
	}
	for i := len(owner.cleanups) - 1; i >= 0; i-- {
		do(owner.cleanups[i])
	}
	return t
}

// watchStalls measures how late this nearly idle process wakes, which tells a
// busy machine from a slow product.
func watchStalls() (stop func() (longest time.Duration)) {
	const nap = 5 * time.Millisecond
	result := make(chan time.Duration)
	go func() {
		for longest := time.Duration(0); ; {
			began := time.Now()
			select {
			case result <- longest:
				return
			default:
				time.Sleep(nap)
				longest = max(longest, time.Since(began)-nap)
			}
		}
	}()
	return func() time.Duration { return <-result }
}
