package flow_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/sluice/sluice/flow"
)

func TestMillionsASecond(t *testing.T) {
	if testing.Short() {
		t.Skip("it is long, and has one goroutine")
	}
	for _, mode := range rateModes() {
		fields := "limit: 3000000/s, mode: " + mode
		if mode == "leaky-bucket" {
			fields += ", burst: 10000"
		}
		r, admitted := newRig(t, one(fields)), 0
		for now := time.Duration(0); now < 16*time.Second; now += 250 * time.Microsecond {
			if r.at(now).Reserve(t.Context(), flow.Request{Resource: "r", Count: 1000}).Allowed && now >= 12*time.Second {
				admitted += 1000
			}
		}
		wantBetween(t, mode+", tokens in 4 s", admitted, 11_880_000, 12_120_000)
	}
}

func TestLargeSlidingLogStaysExact(t *testing.T) {
	const limit, count = 200_000, 10_000
	r := newRig(t, one(fmt.Sprint("mode: sliding-log, limit: ", limit, "/s")))
	var went []time.Duration
	for now := time.Duration(0); now < 3*time.Second; now += 7 * time.Microsecond {
		if r.at(now).Try(t.Context(), flow.Request{Resource: "r", Count: count}).Allowed {
			went = append(went, now)
		}
	}
	wantBetween(t, "tokens in 3 s", len(went)*count, 3*limit, 3*limit)
	for i := limit / count; i < len(went); i++ {
		if span := went[i] - went[i-limit/count]; span < time.Second {
			t.Fatalf("more than the limit within %v", span)
		}
	}
}

func TestHugeCountsDoNotWrapAround(t *testing.T) {
	const huge = min(1<<44, math.MaxInt)
	for _, mode := range rateModes() {
		for _, limit := range []string{"0.001/d", "1/s", "1000/s"} {
			r, admitted := newRig(t, one("limit: "+limit+", mode: "+mode)), 0
			for step := range time.Duration(50) {
				d := r.at(step*time.Hour).Reserve(t.Context(), flow.Request{Resource: "r", Count: huge})
				if d.Wait < 0 || d.RetryAfter < 0 || d.Reset() < 0 || d.Remaining < 0 {
					t.Fatalf("%s %s: %+v", mode, limit, d)
				}
				if d.Allowed {
					admitted++
				}
			}
			wantBetween(t, mode+" "+limit, admitted, 0, 1)
		}
	}
}

func TestYearsOfSilence(t *testing.T) {
	for _, mode := range rateModes() {
		fields := one("limit: 60/s, mode: " + mode)
		rested, ancient := newRig(t, fields), newRig(t, fields)
		rested.offer(200, 12)
		ancient.offer(200, 12)
		got, want := ancient.at(50*365*24*time.Hour).offer(200, 2), rested.at(time.Hour).offer(200, 2)
		wantBetween(t, mode, sum(got), sum(want), sum(want))
	}
}
