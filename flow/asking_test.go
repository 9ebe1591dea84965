package flow_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/rules"
)

const paced = "limit: 10/s, mode: throttling"

func TestAcquireWaitsItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctl, began := live(t, one(paced)), time.Now()
		for i := range time.Duration(4) {
			if d := ctl.Acquire(t.Context(), request("r")); !d.Allowed || time.Since(began) != i*100*ms {
				t.Errorf("call %d: allowed %v after %v", i, d.Allowed, time.Since(began))
			}
		}
	})
}

func TestAWaitPastTheDeadlineIsRefusedForFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctl, began := live(t, one(paced)), time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 99*ms)
		defer cancel()
		ctl.Acquire(ctx, request("r"))
		wantRefusal(t, ctl.Acquire(ctx, request("r")), flow.ReasonDeadline, "rule")
		wantRefusal(t, ctl.Try(ctx, request("r")), flow.ReasonLimit, "rule")
		if d := ctl.Reserve(ctx, request("r")); d.Wait != 100*ms || time.Since(began) != 0 {
			t.Errorf("after %v the next place is %v away", time.Since(began), d.Wait)
		}
	})
}

func TestCancellingAQueuedCallReturnsAtOnceAndFreesItsPlace(t *testing.T) {
	for _, fields := range []string{paced, "limit: 10/s, mode: leaky-bucket, burst: 5", "limit: 10/s, mode: smooth", "limit: 30/s, mode: warm-up-throttling"} {
		synctest.Test(t, func(t *testing.T) {
			ctl, began := live(t, "rules: [{name: rule, resource: r, "+fields+"}, {resource: r, limit: 2, mode: concurrency}]"), time.Now()
			ctl.Acquire(t.Context(), request("r"))
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(30*ms, cancel)
			if d := ctl.Acquire(ctx, request("r")); d.Allowed || d.Reason != flow.ReasonCancelled || time.Since(began) != 30*ms {
				t.Errorf("%s: %+v after %v", fields, d, time.Since(began))
			}
			if d := ctl.Reserve(t.Context(), request("r")); !d.Allowed || d.Wait.Round(time.Microsecond) != 70*ms {
				t.Errorf("%s: the next caller got %+v, want the freed place in 70ms", fields, d)
			}
		})
	}
}

func TestCancelKeepsLaterCallersPlaces(t *testing.T) {
	for _, fields := range []string{paced, "limit: 10/s, mode: leaky-bucket, burst: 5", "limit: 10/s, mode: smooth"} {
		t.Run(fields, func(t *testing.T) {
			r := newRig(t, one(fields))
			r.queues(0, 100*ms, 200*ms)[1].Cancel()
			last := r.queues(300 * ms)[0]
			last.Cancel()
			last.Cancel()
			r.queues(300 * ms)
		})
	}
}

func TestCancelReturnsTokensOnce(t *testing.T) {
	for _, mode := range []string{"default", "fixed-window", "sliding-log", "token-bucket"} {
		t.Run(mode, func(t *testing.T) {
			r := newRig(t, one("limit: 3/s, mode: "+mode))
			made := r.queues(0, 0, 0)
			r.admits("r", 0, 2)
			made[0].Cancel()
			made[0].Cancel()
			made[1].Done(nil)
			made[1].Cancel()
			r.admits("r", 1, 3)
			r.at(time.Minute).admits("r", 3, 5)
			made[2].Cancel() // its token came back by itself long ago
			r.admits("r", 0, 1)
		})
	}
}

func TestRequestsThatCannotBeDecided(t *testing.T) {
	r := newRig(t, one("limit: 3/s"))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	wantRefusal(t, r.Acquire(ended, request("r")), flow.ReasonCancelled, "")
	wantRefusal(t, r.Try(t.Context(), flow.Request{Resource: "r", Count: -1}), flow.ReasonInvalid, "")
	wantRefusal(t, r.Try(t.Context(), flow.Request{Resource: "r", Count: 4}), flow.ReasonTooLarge, "rule")
	r.admits("r", 3, 5)
}

func TestPeekForetellsAndSpendsNothing(t *testing.T) {
	for _, mode := range rateModes() {
		watched, unwatched := newRig(t, one("limit: 9/s, mode: "+mode)), newRig(t, one("limit: 9/s, mode: "+mode))
		for step := range time.Duration(200) {
			peeked := watched.at(step*31*ms).Peek(t.Context(), request("r"))
			peeked.Cancel()
			peeked.Done(nil)
			got, want := watched.reserve("r"), unwatched.at(step*31*ms).reserve("r")
			for _, d := range []flow.Decision{peeked, got} {
				if d.Allowed != want.Allowed || d.Wait != want.Wait || d.Remaining != want.Remaining {
					t.Fatalf("%s, step %d: %+v, want %+v", mode, step, d, want)
				}
			}
		}
		if s := watched.Stats().Rules[0]; s.Admitted+s.Refused != 200 || s.Completed != 0 {
			t.Errorf("%s: %+v after 200 requests", mode, s)
		}
	}
}

func TestTryAllChargesAllOrNone(t *testing.T) {
	r := newRig(t, `rules: [{resource: a, limit: 3/s}, {resource: b, limit: 1, mode: concurrency}, {resource: c, limit: 1/s, mode: token-bucket}]`)
	tryAll := func(resources string, want ...bool) {
		t.Helper()
		var reqs []flow.Request
		for _, name := range resources {
			reqs = append(reqs, request(string(name)))
		}
		var got []bool
		for _, d := range r.TryAll(t.Context(), reqs) {
			got = append(got, d.Allowed || d.Reason == flow.ReasonTogether)
			if d.Allowed == slices.Contains(want, false) {
				t.Errorf("%s: a member is allowed %v", resources, d.Allowed)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: %v, want %v", resources, got, want)
		}
	}
	tryAll("")
	tryAll("abcca", true, true, true, false, true)
	tryAll("abc", true, true, true)
	tryAll("bac", false, true, false)
	for _, s := range r.Stats().Rules {
		if s.Admitted != 1 {
			t.Errorf("%s counts %d as admitted, and one request went on", s.Name, s.Admitted)
		}
	}
	r.admits("a", 2, 5)
}

func TestReserveRule(t *testing.T) {
	r := newRig(t, `rules: [{name: keyed, resource: r, limit: 1/s, per: user}, {name: closed, resource: r, limit: 0/s}, {name: paused, resource: x, limit: 0/s, disabled: true}]`)
	ask := func(rule string, keys ...string) flow.Decision {
		return r.ReserveRule(t.Context(), flow.RuleRequest{Rule: rule, Keys: keys})
	}
	first := ask("keyed", "a", "b", "a")
	wantRefusal(t, ask("keyed", "c", "b"), flow.ReasonLimit, "keyed")
	if !first.Allowed || !ask("keyed", "c").Allowed || !ask("paused").Allowed {
		t.Error("a request that fits was refused")
	}
	wantRefusal(t, ask("unknown"), flow.ReasonInvalid, "")
	wantRefusal(t, ask("keyed", make([]string, 257)...), flow.ReasonInvalid, "")
}

func TestDo(t *testing.T) {
	r, failure := newRig(t, one("limit: 1, mode: concurrency")), errors.New("failure")
	do := func(run func() error, refused func(flow.Decision) error) error {
		return r.Do(t.Context(), request("r"), func(context.Context) error { return run() }, refused)
	}
	never := func() error { panic("ran though refused") }
	if err := do(func() error { return do(never, nil) }, nil); !errors.Is(err, flow.ErrRefused) {
		t.Errorf("without a handler: %v", err)
	}
	if err := do(func() error { return do(never, func(flow.Decision) error { return failure }) }, nil); !errors.Is(err, failure) {
		t.Errorf("with a handler: %v", err)
	}
	func() {
		defer func() {
			if got := recover(); got != "boom" {
				t.Errorf("recovered %v", got)
			}
		}()
		_ = do(func() error { panic("boom") }, nil)
	}()
	r.admits("r", 1, 2)
}

func TestDecisionDescribesTheTightestRule(t *testing.T) {
	r := newRig(t, `rules: [{name: wide, resource: r, limit: 100/s}, {name: tight, resource: r, limit: 2/m, mode: fixed-window}]`)
	d := r.at(20 * time.Second).try("r")
	if d.Rule != "tight" || d.Remaining != 1 || d.Limit() != (rules.Limit{Count: 2, Window: time.Minute}) || d.Reset() != 40*time.Second || d.Err() != nil || d.Source != flow.SourceLocal {
		t.Errorf("%+v with limit %v, reset %v", d, d.Limit(), d.Reset())
	}
	r.try("r")
	if d = r.try("r"); d.RetryAfter != 40*time.Second || d.Remaining != 0 || d.Err().Error() != `refused by rule "tight" (limit)` {
		t.Errorf("%+v with error %v", d, d.Err())
	}
	if d = r.try("other"); !d.Allowed || d.Rule != "" || d.Remaining != -1 || d.Limit() != (rules.Limit{}) {
		t.Errorf("with no rule: %+v", d)
	}
	var zero flow.Decision
	zero.Done(nil)
	zero.Cancel()
	if !errors.Is(zero.Err(), flow.ErrRefused) || zero.Reset() != 0 {
		t.Error("the zero decision is not a plain refusal")
	}
}
