package flow_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/flow"
)

func TestBurstsEitherSideOfAWindowsEdge(t *testing.T) {
	for mode, second := range map[string]int{"fixed-window": 5, "default": 0, "sliding-window": 0, "sliding-log": 0, "token-bucket": 1} {
		t.Run(mode, func(t *testing.T) {
			r := newRig(t, one("limit: 5/s, mode: "+mode))
			r.at(900*ms).admits("r", 5, 5)
			r.at(1100*ms).admits("r", second, 5)
		})
	}
}

func TestLeakyBucket(t *testing.T) {
	r := newRig(t, one("limit: 2/s, mode: leaky-bucket"))
	for i := range time.Duration(4) {
		r.at(i*500*ms).admits("r", 1, 5)
		wantRefusal(t, r.at(i*500*ms+499*ms).reserve("r"), flow.ReasonLimit, "rule")
	}
	for fields, waits := range map[string][]time.Duration{
		"burst: 4":                {0, 500 * ms, 1000 * ms, 1500 * ms, 2000 * ms},
		"burst: 4, delay: 2":      {0, 0, 0, 500 * ms, 1000 * ms},
		"burst: 4, nodelay: true": {0, 0, 0, 0, 0},
	} {
		r := newRig(t, one("limit: 2/s, mode: leaky-bucket, "+fields))
		r.queues(waits...)
		wantRefusal(t, r.reserve("r"), flow.ReasonLimit, "rule")
	}
}

func TestThrottlingKeepsAnyRate(t *testing.T) {
	for _, tc := range []struct{ limit, offered, seconds, want int }{{1500, 4000, 3, 4500}, {5000, 12_000, 2, 10_000}, {100_000, 120_000, 1, 100_000}} {
		r := newRig(t, one(fmt.Sprintf("limit: %d/s, mode: throttling", tc.limit)))
		wantBetween(t, fmt.Sprint(tc.limit, "/s"), sum(r.offer(tc.offered, tc.seconds)), tc.want*99/100, tc.want*101/100)
	}
	wantBetween(t, "0.2/s", sum(newRig(t, one("limit: 0.2/s, mode: throttling")).offer(7, 1000)), 198, 202)
}

func TestFractionalLimitsKeepTheirAverage(t *testing.T) {
	wantBetween(t, "0.5/s", sum(newRig(t, one("limit: 0.5/s")).offer(10, 60)), 30, 30)
	for _, mode := range rateModes() {
		for limit, want := range map[string]int{"0.5/s": 100, "2.5/s": 500} {
			r := newRig(t, one("limit: "+limit+", mode: "+mode))
			r.offer(50, 20)
			wantBetween(t, limit+" "+mode, sum(r.offer(50, 200)), want-2, want+2)
		}
	}
}

func TestZeroLimitRefusesAll(t *testing.T) {
	for _, mode := range rateModes() {
		r := newRig(t, one("limit: 0/s, mode: "+mode))
		wantBetween(t, mode, sum(r.offer(5, 3)), 0, 0)
		wantRefusal(t, r.at(3990*ms).Reserve(t.Context(), flow.Request{Resource: "r", Priority: true}), flow.ReasonTooLarge, "rule")
	}
	newRig(t, one("limit: 0, mode: concurrency")).admits("r", 0, 1)
}

func TestLimitsInTheBillions(t *testing.T) {
	const piece = 1_000_000_000
	for _, mode := range []string{"default", "fixed-window", "sliding-log", "token-bucket"} {
		r := newRig(t, one("limit: 5000000001/d, mode: "+mode))
		for i := range 6 {
			if d := r.Try(t.Context(), flow.Request{Resource: "r", Count: piece}); d.Allowed != (i < 5) {
				t.Errorf("%s: billion %d allowed: %v", mode, i+1, d.Allowed)
			}
		}
		r.admits("r", 1, 3)
	}
}

func TestSmallLimitsWarmUp(t *testing.T) {
	for _, mode := range warmingModes() {
		t.Run(mode, func(t *testing.T) {
			went := newRig(t, one("limit: 2/s, warm_up: 10s, mode: "+mode)).offer(50, 31)
			wantBetween(t, "first 4 s at 2/s", sum(went[:4]), 2, 4)
			wantBetween(t, "20 s once warm", sum(went[11:]), 39, 40)
			went = newRig(t, one("limit: 1/s, warm_up: 1s, mode: "+mode)).offer(50, 23)
			wantBetween(t, "20 s once warm at 1/s", sum(went[3:]), 19, 20)
			wantBetween(t, "busiest second at 1/s", slices.Max(went), 1, 1)
		})
	}
}

func TestWarmUpStartsColdAndEndsOnTime(t *testing.T) {
	for _, mode := range warmingModes() {
		for _, tc := range []struct {
			fields string
			cold   int
		}{{"limit: 120/s", 40}, {"limit: 120/s, cold_factor: 6", 20}, {"limit: 120/s, cold_factor: 1.5", 80}, {"limit: 60/500ms", 40}} {
			went := newRig(t, one(tc.fields+", warm_up: 10s, mode: "+mode)).offer(400, 14)
			what := fmt.Sprint(mode, ", ", tc.fields, ", ", went, ", second")
			wantBetween(t, what+" 1", went[0], tc.cold-1, tc.cold*115/100)
			wantBetween(t, what+" 6", went[5], tc.cold+1, 105)
			wantBetween(t, what+" 14", went[13], 119, 121)
		}
	}
}

func TestIdleMinuteCoolsFromAnyLevel(t *testing.T) {
	for _, mode := range warmingModes() {
		// Some of these leave Sentinel's store exactly at its warning level.
		for offered := 8; offered <= 40; offered++ {
			for seconds := 1; seconds <= 6; seconds++ {
				r := newRig(t, one("limit: 30/s, warm_up: 2s, mode: "+mode))
				r.offer(offered, seconds)
				r.now.Add(int64(time.Minute))
				wantBetween(t, fmt.Sprint(mode, " after ", seconds, " s at ", offered, "/s"), r.offer(60, 1)[0], 10, 13)
			}
		}
	}
}

func TestPriorityBorrowsFromTheNextBucket(t *testing.T) {
	r := newRig(t, one("limit: 4/s, buckets: 4"))
	urgent := flow.Request{Resource: "r", Priority: true, Count: 3}
	r.admits("r", 4, 5)
	wantRefusal(t, r.at(600*ms).Reserve(t.Context(), urgent), flow.ReasonLimit, "rule")
	wantRefusal(t, r.at(900*ms).Try(t.Context(), urgent), flow.ReasonLimit, "rule")
	wantRefusal(t, r.reserve("r"), flow.ReasonLimit, "rule")
	if d := r.Reserve(t.Context(), urgent); !d.Allowed || d.Wait != 100*ms {
		t.Errorf("allowed %v after %v, want a wait of 100ms", d.Allowed, d.Wait)
	}
	wantRefusal(t, r.Reserve(t.Context(), urgent), flow.ReasonLimit, "rule")
	r.at(1000*ms).admits("r", 1, 5)
}

// The controller reads the wall clock once, so a step of it can only look like
// this: a caller that brings an instant older than one seen before.
func TestOlderInstantsChangeNothing(t *testing.T) {
	for _, mode := range rateModes() {
		for _, back := range []time.Duration{ms, 700 * ms, time.Hour} {
			steady, stepping := newRig(t, one("limit: 10/s, mode: "+mode)), newRig(t, one("limit: 10/s, mode: "+mode))
			for now := time.Duration(0); now < 5*time.Second; now += 70 * ms {
				want := []bool{steady.at(now).try("r").Allowed, steady.try("r").Allowed}
				if got := []bool{stepping.at(now).try("r").Allowed, stepping.at(now - back).try("r").Allowed}; !slices.Equal(got, want) {
					t.Fatalf("%s at %v and %v earlier: %v, want %v", mode, now, back, got, want)
				}
			}
		}
	}
}
