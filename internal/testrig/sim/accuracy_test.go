package sim

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/rules"
)

const lan = 200 * time.Microsecond

func ruleSet(t testing.TB, fields string) *rules.Set {
	t.Helper()
	set, err := rules.Parse([]byte("rules: [{name: r, resource: r, " + fields + "}]"))
	if err != nil {
		t.Fatal(err)
	}
	return set
}

// fleet returns a healthy world whose clients are all connected.
func fleet(t testing.TB, fields string, clients int) *World {
	t.Helper()
	set := ruleSet(t, fields)
	w := New(Config{Seed: 1, Delay: lan}, set)
	for range clients {
		w.Join(set)
	}
	w.Run(time.Second)
	return w
}

func steady(rate float64) func() float64 { return func() float64 { return rate } }
func plain() Call                        { return Call{Key: "k"} }

func (w *World) offerEvenly(total float64) {
	for _, c := range w.Clients {
		c.Offer(steady(total/float64(len(w.Clients))), plain)
	}
}

// admitted counts the tokens of the calls that satisfy a condition.
func (w *World) admitted(when func(*Call) bool) (admitted, offered float64) {
	for _, call := range w.Calls {
		if call.Decided && (when == nil || when(call)) {
			if offered += float64(call.Count); call.Admitted {
				admitted += float64(call.Count)
			}
		}
	}
	return admitted, offered
}

// alone is what one local limiter admits of the same arrivals.
func (w *World) alone() (admitted float64) {
	p := w.Clients[0].Rule().Params
	l := limit.NewBudget(p, int64(origin))
	for _, call := range w.Calls {
		now := int64(origin + call.AskedAt)
		if v := l.Check(p, now, limit.Ask{Count: call.Count}); v.OK && call.Decided {
			l.Spend(p, now, call.Count, v.Wait)
			admitted += float64(call.Count)
		}
	}
	return admitted
}

func (w *World) messages() (n uint64) {
	for _, c := range w.Clients {
		n += c.Messages()
	}
	return n
}

func rateModes() []string {
	return []string{
		"mode: default", "mode: fixed-window", "mode: sliding-log", "mode: token-bucket", "mode: leaky-bucket, burst: 100",
		"mode: throttling", "mode: smooth", "mode: warm-up, warm_up: 3s", "mode: warm-up-throttling, warm_up: 3s",
		"mode: smooth-warm-up, warm_up: 3s",
	}
}

// sizes runs a test for each mode, limit and number of clients. Of the highest
// limit, whose runs are long, it takes one unless -seeds asks for more. With -short
// it takes one size for each mode.
func sizes(t *testing.T, test func(t *testing.T, w *World, perSecond float64)) {
	for _, mode := range append(rateModes(), "per: user") {
		for _, perSecond := range []float64{10, 1000, 100_000} {
			for _, clients := range []int{1, 5, 50} {
				if perSecond > 1000 && !thorough() && (mode != "mode: default" || clients != 50) {
					continue
				}
				if testing.Short() && (perSecond != 1000 || clients != 5) {
					continue
				}
				t.Run(fmt.Sprintf("%s/%v per s/%d clients", mode, perSecond, clients), func(t *testing.T) {
					t.Parallel()
					test(t, fleet(t, fmt.Sprintf("limit: %.0f/s, %s", perSecond, mode), clients), perSecond)
				})
			}
		}
	}
}

// length is how long a run at the given limit lasts.
func length(perSecond float64) time.Duration {
	if perSecond > 1000 && !thorough() {
		return 2*time.Second - 10*time.Millisecond
	}
	return 10*time.Second - 10*time.Millisecond
}

func TestUnderOverloadTheFleetAdmitsWhatOneLimiterWould(t *testing.T) {
	sizes(t, func(t *testing.T, w *World, perSecond float64) {
		w.offerEvenly(3 * perSecond)
		w.Run(length(perSecond))
		got, _ := w.admitted(nil)
		want := w.alone()
		t.Logf("admitted %.4f of one limiter", got/want)
		if math.Abs(got-want) > 0.03*want {
			t.Errorf("the fleet admitted %v, one limiter %v", got, want)
		}
	})
}

func TestFairSharesWasteLittleJustAboveTheLimit(t *testing.T) {
	w := fleet(t, "limit: 100/s", 4)
	w.offerEvenly(120)
	w.Run(time.Minute)
	if got, _ := w.admitted(nil); got < 0.97*w.alone() {
		t.Errorf("the fleet admitted %v, one limiter %v", got, w.alone())
	}
}

func TestBelowTheLimitSkewAndShiftsCostNoRefusals(t *testing.T) {
	sizes(t, func(t *testing.T, w *World, perSecond float64) {
		// One client has nine tenths of the traffic, and which one changes without warning.
		n := len(w.Clients)
		for i, c := range w.Clients {
			c.Offer(func() float64 {
				rate := 0.07 * perSecond / float64(n)
				if int(w.Now()/(1300*time.Millisecond))%n == i {
					rate += 0.63 * perSecond
				}
				return rate
			}, plain)
		}
		w.Run(length(perSecond))
		got, offered := w.admitted(nil)
		extra := (w.alone() - got) / offered
		t.Logf("refused %.2f points more than one limiter", 100*extra)
		if extra > 0.01 {
			t.Errorf("the fleet refused %.1f points more than one limiter", 100*extra)
		}
	})
}

func TestAClientThatAsksForLessIsServedBesideAFlood(t *testing.T) {
	for _, mode := range rateModes() {
		for _, light := range []float64{15, 100, 400} {
			t.Run(fmt.Sprintf("%s/%v per s", mode, light), func(t *testing.T) {
				t.Parallel()
				w := fleet(t, "limit: 1000/s, "+mode, 2)
				w.Clients[0].Offer(steady(light), plain)
				w.Run(2 * time.Second)
				w.Clients[1].Offer(steady(10_000), plain)
				if w.Clients[0].Rule().Params.Warms() {
					w.Run(5 * time.Second)
				}
				from := w.Now()
				w.Run(10 * time.Second)
				got, offered := w.admitted(func(c *Call) bool { return c.Client == w.Clients[0] && c.AskedAt > from })
				total, _ := w.admitted(func(c *Call) bool { return c.AskedAt > from })
				t.Logf("it got %.3f, and the fleet %v", got/offered, total)
				if got < 0.95*offered {
					t.Errorf("it got %v of %v", got, offered)
				}
				if total < 9700 {
					t.Errorf("the fleet admitted only %v in 10 s", total)
				}
			})
		}
	}
}

func TestBusyClientsThatStartWithAFloodAreServedInTheFirstWindow(t *testing.T) {
	const perSecond, clients = 20_000, 20
	w := fleet(t, fmt.Sprintf("limit: %d/s", perSecond), clients)
	flood := w.Clients[0]
	flood.Offer(steady(2.2*perSecond), plain)
	w.offerEvenly(0.8 * perSecond)
	w.Run(time.Second)
	if got, offered := w.admitted(func(c *Call) bool { return c.Client != flood }); got < 0.95*offered {
		t.Errorf("they got %v of %v", got, offered)
	}
}

func TestTenTimesTheLoadAtMostDoublesTheMessages(t *testing.T) {
	for _, mode := range []string{"mode: default", "mode: token-bucket", "mode: throttling", "mode: sliding-log", "per: user"} {
		for _, clients := range []int{1, 5, 50} {
			t.Run(fmt.Sprintf("%s/%d clients", mode, clients), func(t *testing.T) {
				t.Parallel()
				messages := func(load float64) uint64 {
					w := fleet(t, "limit: 1000/s, "+mode, clients)
					w.offerEvenly(load)
					w.Run(2 * time.Second)
					before := w.messages()
					w.Run(2 * time.Second)
					return w.messages() - before
				}
				low, high := messages(3000), messages(30_000)
				t.Logf("%d messages at 3 times the limit, %d at 30 times", low, high)
				if high > 2*low {
					t.Errorf("%d messages at 3 times the limit, %d at 30 times", low, high)
				}
			})
		}
	}
}

func TestLeasesKeepThrottlingEven(t *testing.T) {
	w := fleet(t, "limit: 2000/s, mode: throttling", 5)
	w.offerEvenly(6000)
	w.Run(5 * time.Second)
	if peak := w.busiest(10*time.Millisecond, 0, w.Now()); peak > 20+5 {
		t.Errorf("%v went within 10 ms, at a pace of 20", peak)
	}
	if admitted, _ := w.admitted(nil); float64(w.messages()) > admitted/2 {
		t.Errorf("%d messages for %v tokens: leases were not used", w.messages(), admitted)
	}
}

func TestASmallLimitCanBeUsedInFullFromAnyClientAndNoMore(t *testing.T) {
	w := fleet(t, "limit: 10/s", 50)
	for _, c := range w.Clients[:5] {
		w.Calls = nil
		for range 15 {
			c.Ask(plain())
			w.Run(time.Millisecond)
		}
		if got, _ := w.admitted(nil); got != 10 {
			t.Errorf("%s was admitted %v times, want 10", c.Name, got)
		}
		w.Run(1100 * time.Millisecond)
	}
}
