package grant

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/flow"
)

// mixedRules returns up to three rules of the resource r, local or not, in any mode that keeps a rate.
func mixedRules(random *rand.Rand) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var list []string
	for i := range 1 + random.IntN(3) {
		mode := pick("default", "fixed-window", "sliding-log", "warm-up",
			"token-bucket"+pick("", ", burst: 4", ", burst: 40"),
			"leaky-bucket"+pick("", ", burst: 5", ", burst: 5, nodelay: true"),
			pick("throttling", "smooth")+pick("", ", max_wait: 0s"),
			pick("warm-up-throttling", "smooth-warm-up")+pick("", ", max_wait: 0s"))
		list = append(list, fmt.Sprintf("{name: r%d, resource: r, mode: %s, limit: %s, scope: %s%s}", i, mode,
			pick("3/2s", "2.5/s", "12/s", "20/4s", "100/s", "400/s", "200/10s"), pick("local", "cluster", "cluster", "cluster, strict: true"),
			pick("", ", per: user")))
	}
	return strings.Join(list, ", ")
}

// Package flow tests this promise with a leader that answers every call. Here
// the client holds leases and repeats refusals, beside others that are idle.
func TestARetryAtItsTimeIsAdmitted(t *testing.T) {
	const seeds = 60
	retries := 0
	for seed := range uint64(seeds) {
		random := rand.New(rand.NewPCG(seed, 15))
		list, clients := mixedRules(random), 1+random.IntN(2)*random.IntN(3)
		synctest.Test(t, func(t *testing.T) {
			c := newCluster(t, 1, list).fleet(clients).next()
			for range 6 {
				gap, count := time.Duration(random.IntN(2)*random.IntN(2000))*time.Microsecond, 1+random.IntN(2)*random.IntN(8)
				d := c.untilRefused(count, gap)
				if d.Allowed || d.Reason == flow.ReasonTooLarge {
					continue
				}
				retries++
				time.Sleep(d.RetryAfter)
				again := c.spend("u", count)
				if !again.Allowed && !excused(list, d, again) {
					t.Errorf("seed %d, %d clients: a count of %d is refused by %s with a retry after %v, and then by %s for %v, %v\n%s",
						seed, clients, count, d.Rule, d.RetryAfter, again.Rule, again.Reason, again.RetryAfter, list)
				}
			}
		})
	}
	expect(t, "retries", retries, 3*seeds, 6*seeds)
}

// excused reports the exceptions that docs/modes.md makes: a warm-up rule has cooled
// meanwhile, or the client's own lease of a rule that paces is still in the queue.
func excused(list string, first, again flow.Decision) bool {
	_, mode, _ := strings.Cut(list, again.Rule+", resource: r, mode: ")
	mode, _, _ = strings.Cut(mode, ",")
	if mode == "warm-up" {
		return again.Reason == flow.ReasonTooLarge && again.Rule != first.Rule
	}
	paces := strings.Contains(mode, "throttling") || strings.Contains(mode, "smooth")
	return paces && again.Source == flow.SourceCluster && again.Reason == flow.ReasonLimit && again.RetryAfter <= 50*time.Millisecond
}

// A busy client repeats a refusal for longer than the budget needs, and repeats it for larger counts.
func TestAFloodIsToldATrueTime(t *testing.T) {
	for _, fields := range []string{"mode: token-bucket, limit: 200/10s", "mode: token-bucket, limit: 400/s", "mode: sliding-log, limit: 200/10s"} {
		for _, count := range []int{1, 5} {
			inCluster(t, fields+", per: user", func(t *testing.T, c *cluster) {
				client := c.fleet(1).next()
				for range 3 {
					client.untilRefused(1, 100*time.Microsecond)
					d := client.untilRefused(count, 0)
					if time.Sleep(d.RetryAfter); d.Allowed || !client.spend("u", count).Allowed {
						t.Errorf("%s: a count of %d does not fit after %v", fields, count, d.RetryAfter)
					}
				}
			})
		}
	}
}

func TestACallThatCannotWaitIsNotLateBehindItsOwnLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1, "{name: paced, resource: r, mode: throttling, limit: 100/s, per: user}, {name: other, resource: r, limit: 20/4s}").fleet(1).next()
		for range 10 {
			d := c.untilRefused(1, 0)
			if time.Sleep(d.RetryAfter); !c.spend("u", 1).Allowed {
				t.Errorf("a call does not fit after %v", d.RetryAfter)
			}
		}
	})
}

func TestARepeatedRefusalDoesNotHideALongerOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newCluster(t, 1, "{name: brief, resource: r, limit: 1/3s, per: user}, {name: long, resource: r, limit: 2/h}").fleet(2)
		a, b := f.next(), f.next()
		a.spend("u", 1)
		a.spend("u", 1)
		b.spend("other", 1)
		if d := a.spend("u", 1); d.Rule != "long" || d.RetryAfter < 59*time.Minute {
			t.Errorf("refused by %s for %v, want an hour", d.Rule, d.RetryAfter)
		}
	})
}

// untilRefused makes up to 1,000 calls in two seconds, and returns the last.
func (c client) untilRefused(count int, gap time.Duration) (d flow.Decision) {
	for range min(1000, 2*time.Second/max(gap, 1)) {
		time.Sleep(gap)
		if d = c.spend("u", count); !d.Allowed {
			break
		}
	}
	return d
}
