package flow_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/guard/system"
	"github.com/sluice/sluice/internal/tokens"
)

// fragile is a breaker that the first failure opens.
func fragile(name, selector string) string {
	return "{name: " + name + ", " + selector + ", strategy: error-count, threshold: 0, min_requests: 1, open_for: 10s, probe_timeout: 2s}"
}

func (r *rig) fail(text string) { r.try(text).Done(errors.New("failure")) }

func TestAProbeThatNeverFinishesMakesWayForAnother(t *testing.T) {
	r := newRig(t, "breakers: ["+fragile("b", "resource: r")+"]")
	r.fail("r")
	d := r.at(4 * time.Second).try("r")
	if wantRefusal(t, d, flow.ReasonBreaker, "b"); d.RetryAfter != 6*time.Second {
		t.Errorf("retry after %v, want 6s", d.RetryAfter)
	}
	r.at(10*time.Second).admits("r", 1, 5)
	r.at(12*time.Second-1).admits("r", 0, 5)
	probe := r.at(12 * time.Second).try("r")
	probe.Done(nil)
	probe.Done(errors.New("a second report counts for nothing"))
	r.admits("r", 5, 5)
	if got, want := r.Stats().Breakers, []flow.BreakerStats{{Name: "b", Resource: "r", State: "closed", Refused: 10}}; !slices.Equal(got, want) {
		t.Errorf("%+v, want %+v", got, want)
	}
}

func TestAProbeThatNeverRanDecidesNothing(t *testing.T) {
	r := newRig(t, one("limit: 0/s, match: {plan: none}")+"\nbreakers: ["+fragile("b", "resource: r")+"]")
	r.fail("r")
	wantRefusal(t, r.at(10*time.Second).try("r plan=none"), flow.ReasonTooLarge, "rule")
	r.reserve("r").Cancel()
	r.Peek(t.Context(), request("r")).Done(nil)
	r.try("r").Done(tokens.ErrNoOutcome)
	r.admits("r", 1, 5)
}

func TestQueueingIsNotPartOfASlowCall(t *testing.T) {
	r := newRig(t, one(paced)+"\nbreakers: [{name: b, resource: r, strategy: slow-ratio, threshold: 0, slow_call: 50ms, min_requests: 1}]")
	made := r.queues(0, 100*ms, 200*ms)
	r.at(150 * ms)
	made[1].Done(nil)
	r.queues(150 * ms)
	r.at(251 * ms)
	made[2].Done(nil)
	wantRefusal(t, r.try("r"), flow.ReasonBreaker, "b")
}

func TestAPanicInDoIsAFailure(t *testing.T) {
	r := newRig(t, "breakers: ["+fragile("b", "resource: r")+"]")
	func() {
		defer func() { _ = recover() }()
		_ = r.Do(t.Context(), request("r"), func(context.Context) error { panic("boom") }, nil)
	}()
	wantRefusal(t, r.try("r"), flow.ReasonBreaker, "b")
}

func TestEachResourceHasItsOwnBreaker(t *testing.T) {
	yaml := "breakers: [" + fragile("db", "pattern: db.*") + ", " + fragile("rest", "default: true") + "]"
	r := newRig(t, yaml)
	r.fail("db1")
	r.fail("cache")
	for i := range 30_000 {
		r.at(time.Duration(i) * 100 * time.Microsecond).try(fmt.Sprint("db-", i)).Done(nil)
	}
	r.update(yaml + "\n" + one("limit: 1/s"))
	wantRefusal(t, r.try("db1"), flow.ReasonBreaker, "db")
	wantRefusal(t, r.try("cache"), flow.ReasonBreaker, "rest")
	r.admits("db2", 3, 3)
	r.admits("queue", 3, 3)
	wantBetween(t, "breakers", len(r.Stats().Breakers), 4, 10_003)
}

func TestAnEditDropsTheBreakersThatItNoLongerSelects(t *testing.T) {
	r := newRig(t, "breakers: ["+fragile("db", "pattern: db.*")+"]")
	r.fail("db1")
	r.fail("db2")
	r.update("breakers: [" + fragile("db", "resource: db2") + "]")
	wantRefusal(t, r.try("db2"), flow.ReasonBreaker, "db")
	if got := r.Stats().Breakers; len(got) != 1 {
		t.Errorf("the breakers are %+v, want only that of db2", got)
	}
}

func TestSystemProtection(t *testing.T) {
	cpu := 0.0
	r := newRig(t, one("limit: 0/s")+"\nsystem: {max_rate: 3, max_concurrency: 2, max_cpu: 0.8, max_response_time: 100ms}",
		func(w *tokens.Wiring) { w.Sampler = func() system.Sample { return system.Sample{CPU: cpu} } })
	r.admits("r", 0, 9) // a request that a rule refuses is not counted
	first, second := r.try("a"), r.try("b")
	wantRefusal(t, r.try("c"), flow.ReasonSystem, "max_concurrency")
	first.Done(nil)
	r.try("c").Done(nil)
	wantRefusal(t, r.try("c"), flow.ReasonSystem, "max_rate")
	r.at(time.Second)
	second.Done(nil)
	wantRefusal(t, r.try("c"), flow.ReasonSystem, "max_response_time")
	cpu = 0.9
	wantRefusal(t, r.at(2*time.Second).try("c"), flow.ReasonSystem, "max_cpu")
	if !r.Try(t.Context(), flow.Request{Resource: "c", Outbound: true}).Allowed {
		t.Error("an outbound call was refused")
	}
	wantBetween(t, "refusals", int(r.Stats().SystemRefused), 4, 4)
}

func TestCancelTakesSystemTokensFromTheirOwnBucket(t *testing.T) {
	r := newRig(t, "system: {max_rate: 2}")
	early := r.reserve("a")
	r.at(600*ms).admits("a", 1, 3)
	early.Cancel()
	r.admits("a", 1, 3)
	r.at(1000*ms).admits("a", 0, 3)
}

func TestAccessLists(t *testing.T) {
	r := newRig(t, one("limit: 3/s")+`
access:
  - {name: staff, resource: r, allow: [web, cli]}
  - {name: banned, pattern: ".*", label: ip, deny: ["192.0.2.1"]}`)
	wantRefusal(t, r.try("r origin=bot"), flow.ReasonAccess, "staff")
	wantRefusal(t, r.try("r origin=Web"), flow.ReasonAccess, "staff")
	wantRefusal(t, r.try("r origin=web ip=192.0.2.1"), flow.ReasonAccess, "banned")
	wantRefusal(t, r.try("other ip=192.0.2.1"), flow.ReasonAccess, "banned")
	r.admits("other origin=bot", 1, 1)
	wantRefusal(t, r.try("r"), flow.ReasonAccess, "staff")
	r.admits("r origin=cli ip=192.0.2.2", 3, 5)
	wantBetween(t, "refusals", int(r.Stats().AccessRefused), 5, 5)
}
