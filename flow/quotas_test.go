package flow_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/rules"
)

type amounts = map[string]int64

func costing(text string, costs amounts) flow.Request {
	req := request(text)
	req.Costs = costs
	return req
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) usage(text string) []flow.Usage {
	r.t.Helper()
	usage, err := r.Usage(r.t.Context(), request(text))
	r.must(err)
	return usage
}

// used checks what each rule of a request has counted.
func (r *rig) used(text string, want ...int64) {
	r.t.Helper()
	var got []int64
	for _, u := range r.usage(text) {
		got = append(got, u.Used)
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("%q has used %v, want %v", text, got, want)
	}
}

// inBothScopes runs a test on rules that the controller decides, and on the same from a leader.
func inBothScopes(t *testing.T, yaml string, test func(t *testing.T, r *rig)) {
	t.Run("local", func(t *testing.T) { test(t, newRig(t, yaml)) })
	t.Run("cluster", func(t *testing.T) { test(t, newClusterRig(t, yaml)) })
}

const chat = `rules:
  - {name: calls, resource: chat, per: tenant, limit: 100/m}
  - {name: tokens, resource: chat, per: tenant, unit: tokens, limit: 10000/m}
  - {name: cents, resource: chat, unit: cents, limit: 500/d}
  - {name: streams, resource: chat, per: tenant, mode: concurrency, limit: 5}`

func TestACostKnownOnlyAfterwardsIsRecordedInFull(t *testing.T) {
	inBothScopes(t, chat, func(t *testing.T, r *rig) {
		var settled, charged int
		for range 10 {
			if d := r.try("chat tenant=a"); d.Allowed {
				d.Done(nil)
				r.must(d.Settle(amounts{"tokens": 6000}))
				settled += 6000
			}
			if r.Peek(t.Context(), request("chat tenant=b")).Allowed {
				r.must(r.Charge(t.Context(), costing("chat tenant=b", amounts{"tokens": 6000})))
				charged += 6000
			}
		}
		if settled != 12000 || charged != 12000 {
			t.Errorf("%d served with Settle and %d with Charge, want 12000", settled, charged)
		}
		r.used("chat tenant=a", 2, 12000, 0, 0)
		r.used("chat tenant=b", 0, 12000, 0, 0)
	})
}

func TestSettlingReplacesEachEstimateOnce(t *testing.T) {
	inBothScopes(t, chat, func(t *testing.T, r *rig) {
		const a = "chat tenant=a"
		d := r.Try(t.Context(), costing(a, amounts{"tokens": 4000, "cents": 30, "unknown": 5}))
		r.used(a, 1, 4000, 30, 1)
		r.must(d.Settle(amounts{"tokens": 1500}))
		r.used(a, 1, 1500, 30, 1)
		r.must(d.Settle(amounts{"tokens": 9000, "cents": 45, "count": 0}))
		r.used(a, 0, 1500, 45, 1)
		d.Cancel()
		r.used(a, 0, 1500, 45, 0)

		d = r.Try(t.Context(), costing(a, amounts{"tokens": 4000, "cents": 30}))
		d.Cancel()
		r.must(d.Settle(amounts{"cents": 5}))
		r.used(a, 0, 1500, 50, 0)

		d = r.Try(t.Context(), costing(a, amounts{"tokens": 9000, "cents": 1}))
		wantRefusal(t, d, flow.ReasonLimit, "tokens")
		r.must(d.Settle(amounts{"tokens": 100}))
		r.used(a, 0, 1500, 50, 0)

		r.must(r.Refund(t.Context(), costing(a, amounts{"tokens": 5000, "cents": 20})))
		r.used(a, 0, 0, 30, 0)
	})
}

func TestARefundGoesToTheWindowThatWasCharged(t *testing.T) {
	inBothScopes(t, one("per: user, unit: tokens, limit: 100/m, mode: fixed-window"), func(t *testing.T, r *rig) {
		over := r.at(59*time.Second).Try(t.Context(), costing("r", amounts{"tokens": 80}))
		under := r.Try(t.Context(), costing("r", amounts{"tokens": 10}))
		r.at(61*time.Second).Try(t.Context(), costing("r", amounts{"tokens": 50}))
		r.must(over.Settle(amounts{"tokens": 5}))
		r.used("r", 50)
		r.must(under.Settle(amounts{"tokens": 17}))
		r.used("r", 57)
	})
}

func TestNumbersOutOfRangeChangeNothing(t *testing.T) {
	r, ctx := newRig(t, chat), t.Context()
	admitted := r.Try(ctx, costing("chat", amounts{"tokens": 7}))
	for _, n := range []int64{-1, 1<<44 + 1} {
		for _, req := range []flow.Request{{Resource: "chat", Costs: amounts{"tokens": n}}, {Resource: "chat", Limits: amounts{"tokens": n}}} {
			wantRefusal(t, r.Try(ctx, req), flow.ReasonInvalid, "")
			_, usageErr := r.Usage(ctx, req)
			for _, err := range []error{usageErr, r.Charge(ctx, req), r.Refund(ctx, req), admitted.Settle(amounts{"tokens": n, "count": 3})} {
				if !errors.Is(err, flow.ErrInvalid) {
					t.Errorf("%+v: %v", req, err)
				}
			}
		}
	}
	r.used("chat", 1, 7, 0, 1)
	if err := newRig(t, one("limit: 5/m")).try("r").Settle(amounts{"count": 3}); !errors.Is(err, flow.ErrInvalid) {
		t.Errorf("a cost that cannot be recorded is dropped with %v", err)
	}
}

func TestAnUpgradeKeepsTheUsage(t *testing.T) {
	yaml := one("per: user, limit: 10/month, overrides: {vip: 30/month}, tiers: {label: plan, limits: {pro: 20/month}}")
	inBothScopes(t, yaml, func(t *testing.T, r *rig) {
		r.admits("r user=ann", 10, 50)
		r.admits("r user=ann plan=pro", 10, 50)
		r.admits("r user=ann plan=unknown", 0, 5)
		r.admits("r user=vip plan=pro", 30, 50)
		own := request("r user=vip plan=pro")
		own.Limits = amounts{"rule": 31, "no such rule": 1}
		if d := r.Try(t.Context(), own); !d.Allowed || d.Remaining != 0 || d.Limit().Count != 31 {
			t.Errorf("with a limit of its own: %+v under %v", d, d.Limit())
		}
		december := time.Date(2023, time.December, 1, 0, 0, 0, 0, time.UTC)
		u := r.usage("r user=ann plan=pro")[0]
		if u.Key != "ann" || u.Used != 20 || u.Remaining != 0 || u.Limit.Count != 20 || u.Limit.Period != rules.PeriodMonth || !u.ResetsAt.Equal(december) {
			t.Errorf("%+v", u)
		}
		r.at(time.Duration(december.UnixNano()-midnight)).admits("r user=ann", 10, 50)
	})
}

func TestAnOwnLimitUnderARuleWithoutKeys(t *testing.T) {
	r := newRig(t, one("limit: 10/h"))
	r.admits("r", 4, 4)
	wantRefusal(t, r.Try(t.Context(), flow.Request{Resource: "r", Limits: amounts{"rule": 4}}), flow.ReasonLimit, "rule")
	r.admits("r", 6, 20)
	if d := r.Try(t.Context(), flow.Request{Resource: "r", Limits: amounts{"rule": 15}}); !d.Allowed || d.Remaining != 4 {
		t.Errorf("%+v under a higher limit", d)
	}
	r.admits("r", 0, 5)
}

func TestADayEndsAtTheCustomersMidnight(t *testing.T) {
	r := newRig(t, one("per: user, limit: 2/d, mode: fixed-window, timezone: Europe/Berlin, timezone_label: tz"))
	for text, want := range map[string]time.Duration{"r user=a": 23 * time.Hour, "r user=b tz=Asia/Tokyo": 15 * time.Hour} {
		r.admits(text, 2, 2)
		if d := r.try(text); d.RetryAfter != want || d.Reset() != want {
			t.Errorf("%s: retry after %v and reset in %v, want %v", text, d.RetryAfter, d.Reset(), want)
		}
	}
	wantRefusal(t, r.try("r user=c tz=Mars/Olympus"), flow.ReasonInvalid, "rule")
}

func TestLookingSpendsNothing(t *testing.T) {
	inBothScopes(t, one("per: user, limit: 1000/h"), func(t *testing.T, r *rig) {
		for range 3 {
			d := r.Try(t.Context(), costing("r user=a", amounts{"count": 0}))
			if u := r.usage("r user=a")[0]; !d.Allowed || d.Remaining != 1000 || u.Remaining != 1000 || u.Used != 0 {
				t.Errorf("%+v and %+v", d, u)
			}
		}
		if keys := r.Stats().Rules[0].Keys; keys != 0 {
			t.Errorf("%d keys have state", keys)
		}
	})
}

func TestLogins(t *testing.T) {
	r := newRig(t, one("per: user, ignore_case: true, limit: 5/15m, ban: 15m"))
	r.admits("r user=Ann", 5, 5) // four failures and a success
	r.must(r.Reset(t.Context(), "rule", "ANN"))

	var tried atomic.Int64
	var guesses sync.WaitGroup
	for range 40 {
		guesses.Go(func() {
			if r.try("r user=ann").Allowed {
				tried.Add(1)
			}
		})
	}
	if guesses.Wait(); tried.Load() != 5 {
		t.Errorf("%d of 40 parallel guesses were tried", tried.Load())
	}
	d := r.at(10 * time.Minute).try("r user=ann")
	wantRefusal(t, d, flow.ReasonBlocked, "rule")
	if until := r.usage("r user=ann")[0].BlockedUntil; d.RetryAfter != 5*time.Minute || until.UnixNano() != midnight+int64(15*time.Minute) {
		t.Errorf("retry after %v, blocked until %v", d.RetryAfter, until)
	}
	r.at(15*time.Minute).admits("r user=ann", 5, 5)
	r.Peek(t.Context(), request("r user=ann"))
	if until := r.usage("r user=ann")[0].BlockedUntil; !until.IsZero() {
		t.Errorf("Peek began a ban, until %v", until)
	}
	r.admits("r user=ann", 0, 1)
	r.must(r.Reset(t.Context(), "rule", "ann"))
	r.admits("r user=ann", 5, 5)
}

func TestChangesToAKeyActAtOnce(t *testing.T) {
	for fields, key := range map[string]string{
		"limit: 10/h": "", "limit: 10/h, per: user": "ann", "limit: 10/h, per: user, mode: token-bucket": "ann", "limit: 10/h, per: [user, resource]": "ann,r",
	} {
		t.Run(fields, func(t *testing.T) {
			r, ctx := newRig(t, one(fields)), t.Context()
			r.admits("r user=ann", 4, 4)
			r.must(r.Block(ctx, "rule", key, time.Minute))
			for range 2 {
				wantRefusal(t, r.try("r user=ann"), flow.ReasonBlocked, "rule")
			}
			r.must(r.Unblock(ctx, "rule", key))
			r.admits("r user=ann", 6, 20)
			r.must(r.Grant(ctx, "rule", key, 15))
			r.admits("r user=ann", 15, 20)
			r.must(r.Reset(ctx, "rule", key))
			r.admits("r user=ann", 3, 3)
			r.must(r.Charge(ctx, flow.Request{Resource: "r", Labels: map[string]string{"user": "ann"}, Count: 5}))
			r.admits("r user=ann", 2, 20)
		})
	}
}

func TestEveryModeCanBeBlocked(t *testing.T) {
	for _, mode := range rateModes() {
		r := newRig(t, one("limit: 60/s, per: user, mode: "+mode))
		r.must(r.Block(t.Context(), "rule", "ann", time.Hour))
		r.at(time.Hour-1).admits("r user=ann", 0, 1)
		r.admits("r user=bob", 1, 1)
		r.at(time.Hour).admits("r user=ann", 1, 1)
	}
}

func TestChangesThatMakeNoSense(t *testing.T) {
	r, ctx := newRig(t, chat), t.Context()
	for i, err := range []error{
		r.Reset(ctx, "no such rule", "a"), r.Reset(ctx, "cents", "a"),
		r.Grant(ctx, "tokens", "a", 0), r.Grant(ctx, "streams", "a", 1), r.Block(ctx, "tokens", "a", -time.Second),
	} {
		if !errors.Is(err, flow.ErrInvalid) {
			t.Errorf("change %d: %v", i, err)
		}
	}
}

func TestWhenTryAllFailsNoMemberIsAllowed(t *testing.T) {
	inBothScopes(t, one("per: user, limit: 2/m"), func(t *testing.T, r *rig) {
		r.admits("r user=spent", 2, 2)
		var got []string
		for _, d := range r.TryAll(t.Context(), []flow.Request{request("r user=a"), request("r user=a"), request("r user=spent"), request("r user=b"), request("free")}) {
			got = append(got, fmt.Sprint(d.Allowed, " ", d.Reason, " ", d.Remaining, " ", d.RetryAfter))
		}
		want := []string{"false together 2 1m0s", "false together 2 1m0s", "false limit 0 1m0s", "false together 2 1m0s", "false together -1 1m0s"}
		if !slices.Equal(got, want) {
			t.Errorf("%q, want %q", got, want)
		}
		r.used("r user=a", 0)
	})
}

func TestTryAllJudgesRequestsOnOneBudgetTogether(t *testing.T) {
	inBothScopes(t, one("per: user, limit: 3/m"), func(t *testing.T, r *rig) {
		r.admits("r user=a", 1, 1)
		for members, want := range map[int]string{3: "limit 2 1m0s", 4: "too-large 2 0s"} {
			reqs := slices.Repeat([]flow.Request{request("r user=a")}, 3)
			reqs[2].Count = members - 2
			d := r.TryAll(t.Context(), reqs)[2]
			if got := fmt.Sprint(d.Reason, " ", d.Remaining, " ", d.RetryAfter); got != want {
				t.Errorf("%d tokens in all: %s, want %s", members, got, want)
			}
		}
	})
}
