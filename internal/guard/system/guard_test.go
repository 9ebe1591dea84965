package system

import (
	"testing"
	"time"

	"github.com/sluice/sluice/rules"
)

const ms = int64(time.Millisecond)

// fill enters calls of one token until the guard refuses, and checks how many fitted and why.
func fill(t *testing.T, g *Guard, now int64, want int, wantCause string) {
	t.Helper()
	const plenty = 1000
	n, cause := 0, ""
	for ; n < plenty; n++ {
		peeked, _ := g.Peek(now, 1)
		var ok bool
		if cause, ok = g.Enter(now, 1); cause != peeked {
			t.Fatalf("Peek said %q and Enter %q", peeked, cause)
		} else if !ok {
			break
		}
	}
	if n != want || cause != wantCause {
		t.Fatalf("at %v: %d admitted, then %q; want %d, then %q", time.Duration(now), n, cause, want, wantCause)
	}
}

func complete(t *testing.T, g *Guard, now int64, calls int, took time.Duration) {
	t.Helper()
	for range calls {
		if cause, ok := g.Enter(now, 1); !ok {
			t.Fatalf("refused by %s", cause)
		}
		g.Done(now, took)
	}
}

func TestRateSlidesInHalfSeconds(t *testing.T) {
	g := New(rules.System{MaxRate: new(10.0)}, nil)
	g.Enter(100*ms, 4)
	fill(t, g, 600*ms, 6, CauseRate)
	fill(t, g, 999*ms, 0, CauseRate)
	fill(t, g, 1000*ms, 4, CauseRate)
	g.Abandon(600*ms, 1)
	g.Abandon(100*ms, 4) // has left the window
	fill(t, g, 1000*ms, 1, CauseRate)
	fill(t, g, 5000*ms, 10, CauseRate)
	g.Retune(rules.System{MaxRate: new(12.0)})
	fill(t, g, 5000*ms, 2, CauseRate)
}

func TestRateBelowOne(t *testing.T) {
	g := New(rules.System{MaxRate: new(0.5)}, nil)
	fill(t, g, 0, 1, CauseRate)
	fill(t, g, 1999*ms, 0, CauseRate)
	fill(t, g, 2000*ms, 1, CauseRate)
	fill(t, New(rules.System{MaxRate: new(0.0)}, nil), 0, 0, CauseRate)
}

func TestConcurrency(t *testing.T) {
	g := New(rules.System{MaxConcurrency: new(int64(3))}, nil)
	fill(t, g, 0, 3, CauseConcurrency)
	g.Done(0, 0)
	g.Abandon(0, 1)
	fill(t, g, 9000*ms, 2, CauseConcurrency)
}

func TestResponseTimeRecoversWithTheWindow(t *testing.T) {
	g := New(rules.System{MaxResponseTime: new(100 * time.Millisecond)}, nil)
	complete(t, g, 0, 3, 100*time.Millisecond)
	complete(t, g, 0, 1, 104*time.Millisecond)
	fill(t, g, 999*ms, 0, CauseResponseTime)
	fill(t, g, 1000*ms, 1000, "")
}

func TestLoadRefusesOnlyCallsThatWouldQueue(t *testing.T) {
	for _, tc := range []struct {
		load        float64
		calls       int
		took        time.Duration
		want        int
		wantedCause string
	}{
		{4, 50, 100 * time.Millisecond, 1000, ""},
		{5, 50, 100 * time.Millisecond, 11, CauseLoad}, // 100 calls/s of 0.1 s: room for 10
		{5, 0, 0, 11, CauseLoad},                       // 2 calls/s of 5 s are assumed
		{5, 2000, time.Microsecond, 5, CauseLoad},      // counted as 1 ms
		{5, 1, time.Millisecond, 2, CauseLoad},
	} {
		g := New(rules.System{MaxLoad: new(4.0)}, func() Sample { return Sample{Load: tc.load} })
		complete(t, g, 0, tc.calls, tc.took)
		fill(t, g, 500*ms, tc.want, tc.wantedCause)
	}
}

func TestCPUIsSampledOnceASecondAndOnlyIfLimited(t *testing.T) {
	samples, cpu := 0, 0.9
	g := New(rules.System{}, func() Sample { samples++; return Sample{CPU: cpu} })
	fill(t, g, 0, 1000, "")
	g.Retune(rules.System{MaxCPU: new(0.8)})
	fill(t, g, 1*ms, 0, CauseCPU)
	cpu = 0.8
	fill(t, g, 1000*ms, 0, CauseCPU)
	fill(t, g, 1001*ms, 1000, "")
	if samples != 2 {
		t.Errorf("%d samples, want 2", samples)
	}
}

func TestSlowSampleHoldsUpOneRequest(t *testing.T) {
	started, finish, first := make(chan struct{}), make(chan struct{}), make(chan string)
	g := New(rules.System{MaxCPU: new(0.5)}, func() Sample {
		close(started)
		<-finish
		return Sample{CPU: 1}
	})
	go func() {
		cause, _ := g.Enter(0, 1)
		first <- cause
	}()
	<-started
	fill(t, g, 5000*ms, 1000, "")
	close(finish)
	if cause := <-first; cause != CauseCPU {
		t.Errorf("the sampling request got %q, want %q", cause, CauseCPU)
	}
}
