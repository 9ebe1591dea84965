package limit

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
)

const minute = 60 * int64(second)

// countingRules have a count of 10 tokens that can run out, and take grants.
func countingRules() []string {
	return []string{
		"limit: 10/h", "limit: 10/h, mode: fixed-window", "limit: 10/h, mode: sliding-log", "limit: 10/h, mode: token-bucket",
		"limit: 10/h, mode: leaky-bucket, burst: 9, nodelay: true", "limit: 10/month",
	}
}

func adjust(t *testing.T, b *Budget, p *Params, kind AdjustKind, amount int64) {
	t.Helper()
	if err := b.Adjust(p, start, Adjustment{kind, amount}); err != nil {
		t.Fatal(err)
	}
}

func wantTokens(t *testing.T, what string, b *Budget, p *Params, now, want int64) {
	t.Helper()
	if got := exhaust(clone(t, b), p, now); got != want {
		t.Errorf("%s: %d tokens, want %d", what, got, want)
	}
}

func TestATrueCostIsRecordedInFull(t *testing.T) {
	for _, fields := range countingRules() {
		p := params(t, fields)
		b := NewBudget(p, start)
		b.Charge(p, start, start, 25)
		if u := b.Usage(p, start); u.Used != 25 || u.Remaining != 0 {
			t.Errorf("%s: %+v after a cost of 25", fields, u)
		}
		for _, count := range []int64{0, 1} {
			v := b.Check(p, start, Ask{Count: count})
			if v.OK || v.Never || clone(t, b).Check(p, start+v.RetryAfter-1000, Ask{Count: count}).OK || !clone(t, b).Check(p, start+v.RetryAfter, Ask{Count: count}).OK {
				t.Errorf("%s: a count of %d in debt gets %+v, which is not when it first fits", fields, count, v)
			}
		}
		b.Refund(p, start, start, 18)
		wantTokens(t, fields+", after a refund of 18", b, p, start, 3)
		b.Refund(p, start, start, 1000)
		wantTokens(t, fields+", after a refund of more than was spent", b, p, start, 10)
	}
}

func TestABucketRepaysItsDebtAtItsRate(t *testing.T) {
	p := params(t, "limit: 10/m, mode: token-bucket")
	b := NewBudget(p, start)
	b.Charge(p, start, start, 40)
	wantTokens(t, "after three minutes", b, p, start+3*minute, 0)
	wantTokens(t, "after three and a half", b, p, start+3*minute+minute/2, 5)
}

func TestACountOfZeroNeedsSomethingLeftAndSpendsNothing(t *testing.T) {
	for _, fields := range append(countingRules(), "limit: 10, mode: concurrency") {
		p := params(t, fields)
		b := NewBudget(p, start)
		if v := take(b, p, start, 0); !v.OK || v.Remaining != 10 || b.Changed() {
			t.Errorf("%s: %+v from an untouched budget; changed: %v", fields, v, b.Changed())
		}
		exhaust(b, p, start)
		if v := take(b, p, start, 0); v.OK || v.Never {
			t.Errorf("%s: %+v from a spent budget", fields, v)
		}
	}
}

func TestAdjustments(t *testing.T) {
	for _, fields := range countingRules() {
		p := params(t, fields)
		b := NewBudget(p, start)
		take(b, p, start, 8)
		adjust(t, b, p, AdjustGrant, 20)
		wantTokens(t, fields+", after a grant", b, p, start, 22)
		if v := b.Check(p, start, Ask{Count: 22}); !v.OK {
			t.Errorf("%s: all of the grant in one call gets %+v", fields, v)
		}
		adjust(t, b, p, AdjustBlock, minute)
		adjust(t, b, p, AdjustBlock, second)
		if v := b.Check(p, start, Ask{Count: 1}); !v.Blocked || v.RetryAfter != minute || b.Idle(p, start) {
			t.Errorf("%s: %+v while blocked for a minute", fields, v)
		}
		wantTokens(t, fields+", when the block has ended", b, p, start+minute, 22)
		adjust(t, b, p, AdjustUnblock, 0)
		wantTokens(t, fields+", unblocked", b, p, start, 22)
		adjust(t, b, p, AdjustBlock, minute)
		adjust(t, b, p, AdjustReset, 0)
		wantTokens(t, fields+", after a reset", b, p, start, 10)
	}
}

func TestAdjustmentsWithoutAMeaningChangeNothing(t *testing.T) {
	for fields, adjustments := range map[string][]Adjustment{
		"limit: 5/m":                   {{}, {Kind: 9}, {AdjustGrant, 0}, {AdjustGrant, MaxCount + 1}, {AdjustBlock, 0}, {AdjustBlock, LongestBlock + 1}},
		"limit: 5/m, mode: throttling": {{AdjustGrant, 1}},
		"limit: 5, mode: concurrency":  {{AdjustGrant, 1}},
	} {
		p := params(t, fields)
		for _, a := range adjustments {
			b := NewBudget(p, start)
			if err := b.Adjust(p, start, a); !errors.Is(err, ErrAdjustment) || b.Changed() {
				t.Errorf("%s: %+v gives %v; changed: %v", fields, a, err, b.Changed())
			}
		}
	}
}

func TestABanBeginsAtARefusalAndIsNotProlonged(t *testing.T) {
	p := params(t, "limit: 2/m, ban: 15m")
	b := NewBudget(p, start)
	refuse := func(now, n int64) Verdict { return b.Refused(p, now, b.Check(p, now, Ask{Count: n})) }
	if v := refuse(start, 3); !v.Never || b.Changed() {
		t.Errorf("a count that can never fit gets %+v; banned: %v", v, b.Changed())
	}
	exhaust(b, p, start)
	if b.BlockedUntil() != 0 {
		t.Error("a check alone began the ban")
	}
	for _, after := range []int64{0, minute, 14 * minute} {
		if v := refuse(start+after, 1); !v.Blocked || v.RetryAfter != 15*minute-after {
			t.Errorf("%d minutes on: %+v", after/minute, v)
		}
	}
	wantTokens(t, "after the ban", b, p, start+15*minute, 2)
}

func TestEditsKeepWhatFallsInTheNewWindow(t *testing.T) {
	const quota = "per: user, limit: 900/30d"
	for _, edits := range [][]string{
		{quota + ", overrides: {ann: 2000/d}", quota},
		{"per: user, limit: 900/31d"}, {"per: user, limit: 900/20d"}, {"per: user, limit: 900/90d", quota},
		{quota + ", buckets: 100"}, {quota + ", mode: sliding-log", quota}, {"per: user, limit: 900/month"},
	} {
		now := instantOf(t, "2025-03-02T10:00:00Z")
		p := compiled(t, quota).Params
		b := NewBudget(p, now)
		take(b, p, now, 800)
		for _, fields := range edits {
			now += 3 * day
			p = compiled(t, fields).For("ann", "")
			if v := take(b, p, now, 1); !v.OK || b.Idle(p, now+2*day) {
				t.Fatalf("%s: %+v, or it is idle two days later", fields, v)
			}
			b = clone(t, b)
		}
		wantTokens(t, edits[0], b, p, now+2*day, 100-int64(len(edits)))
	}
}

func TestAKeyHasOneCountWhateverItsLimit(t *testing.T) {
	r := compiled(t, "per: user, limit: 10/h, overrides: {ann: 30/h}, tiers: {label: plan, limits: {pro: 20/h}}")
	b := NewBudget(r.Params, start)
	take(b, r.Params, start, 8)
	for _, c := range []struct {
		key, tier string
		own, left int64
	}{{"bob", "", -1, 2}, {"bob", "gold", -1, 2}, {"bob", "pro", -1, 12}, {"ann", "pro", -1, 22}, {"ann", "pro", 40, 32}, {"ann", "pro", 0, 0}} {
		wantTokens(t, c.key+" on "+c.tier, b, r.For(c.key, r.Terms(c.own, c.tier, "")), start, c.left)
	}
	for _, unreadable := range []Terms{"x", ",,", "-5,Nowhere/Land,", "99999999999999999999999,,"} {
		wantTokens(t, "terms "+string(unreadable), b, r.For("bob", unreadable), start, 2)
	}
}

// A key table keeps a budget in its working form, and stores it only after a change. That
// must decide as a budget does that stays in memory.
func TestTheWorkingFormDecidesTheSame(t *testing.T) {
	all := slices.Concat(rateRules(), countingRules(), []string{"limit: 3, mode: concurrency", "limit: 3/s, ban: 2s", "limit: 9/m, overrides: {ann: 3/s}"})
	for i, fields := range all {
		r, random := compiled(t, "per: user, "+fields), rand.New(rand.NewPCG(uint64(i), 5))
		kept, loaded, now := NewBudget(r.Params, start), NewBudget(r.Params, start), start
		var words []int64
		for step := range 2000 {
			now += int64(random.ExpFloat64() * float64(max(r.Params.Window, second)) / 20)
			p := r.For([]string{"ann", "bob"}[step/300%2], MakeTerms([]int64{-1, -1, 12}[step/200%3], "", ""))
			if words != nil {
				loaded.Borrow(words)
			}
			n, action := random.Int64N(4), random.IntN(10)
			var verdicts [2]Verdict
			for j, b := range []*Budget{kept, loaded} {
				switch verdicts[j] = b.Check(p, now, Ask{Count: n}); {
				case action == 0:
					b.Refund(p, now, now, n)
				case action == 1:
					b.Charge(p, now, now, n)
				case action == 2:
				case verdicts[j].OK:
					b.Spend(p, now, n, verdicts[j].Wait)
				default:
					b.Refused(p, now, verdicts[j])
				}
			}
			if verdicts[0] != verdicts[1] || !bytes.Equal(kept.Encode(nil), loaded.Encode(nil)) {
				t.Fatalf("%s, step %d: %+v from the working form, want %+v", fields, step, verdicts[1], verdicts[0])
			}
			if need := loaded.Store(words); need > 0 {
				words = make([]int64, need)
				loaded.Store(words)
			}
		}
	}
}

func TestBlocksTermsAndPeriodsAreStored(t *testing.T) {
	r := compiled(t, "per: user, limit: 10/month, timezone_label: tz")
	terms := MakeTerms(50, "", "Asia/Tokyo")
	p := r.For("", terms)
	b := NewBudget(p, start)
	take(b, p, start, 7)
	adjust(t, b, p, AdjustBlock, hour)
	stored := b.Encode(nil)
	if twin := clone(t, b); twin.Terms() != terms || twin.Usage(p, start) != b.Usage(p, start) {
		t.Errorf("stored as %q and %+v, want %q and %+v", twin.Terms(), twin.Usage(p, start), terms, b.Usage(p, start))
	}
	for cut := range stored {
		if err := b.Decode(stored[:cut]); !errors.Is(err, ErrDamaged) || !b.Idle(p, start) {
			t.Errorf("cut to %d bytes: %v, or the budget is not unused", cut, err)
		}
	}
	if err := b.Decode((&Budget{blockedUntil: start + hour}).Encode(nil)); err != nil || b.Usage(p, start).BlockedUntil != start+hour {
		t.Errorf("a block alone: %v, %+v", err, b.Usage(p, start))
	}
}

func TestALeakyBucketKeepsItsOrderWhenTheRateChanges(t *testing.T) {
	for _, limit := range []string{"100/s", "2/s", "0.5/s"} {
		p := params(t, "limit: 1/s, mode: leaky-bucket, burst: 500")
		b := NewBudget(p, start)
		var last int64
		for range 5 {
			last = start + take(b, p, start, 1).Wait
		}
		p, now := params(t, "mode: leaky-bucket, burst: 500, limit: "+limit), start+int64(second)/10
		if v := take(b, p, now, 1); !v.OK || now+v.Wait <= last {
			t.Errorf("at %s: %+v, which is not behind the caller who goes after %d ns", limit, v, last-now)
		}
	}
}

func TestADebtEndsWithItsWindowAtAFractionalLimit(t *testing.T) {
	for _, fields := range []string{"limit: 2.5/h, mode: fixed-window", "limit: 2.5/h", "limit: 100/h, mode: warm-up, warm_up: 1h"} {
		p := params(t, fields)
		b := NewBudget(p, start)
		b.Charge(p, start, start, 1000)
		if v := b.Check(p, start, Ask{Count: 1}); v.OK || v.Never || v.RetryAfter > hour || !b.Check(p, start+hour, Ask{Count: 1}).OK {
			t.Errorf("%s: %+v, and not a retry within the hour", fields, v)
		}
	}
}

func TestARefundLeavesTheTrueCostOfAColdRule(t *testing.T) {
	p := params(t, "limit: 100/d, mode: smooth-warm-up, warm_up: 1h")
	settled, exact := NewBudget(p, start), NewBudget(p, start)
	settled.Spend(p, start, 20, 0)
	settled.Refund(p, start, start, 15)
	exact.Spend(p, start, 5, 0)
	if got, want := settled.Usage(p, start).Used, exact.Usage(p, start).Used; got != want {
		t.Errorf("%d are used after an estimate of 20 was settled at 5, and %d after a call of 5", got, want)
	}
}

func TestRulesWhoseStateOutlastsTheirRateAreDurable(t *testing.T) {
	for fields, want := range map[string]bool{
		"per: k, limit: 0/month":                        true, // own limits and grants
		"limit: 10/s, mode: token-bucket, unit: tokens": true, // a debt
		"limit: 10/s, mode: throttling, unit: tokens":   true,
		"limit: 10/s, unit: tokens":                     false,
		"limit: 10/s, mode: token-bucket":               false,
		"limit: 0/s":                                    false,
		"limit: 0, mode: concurrency":                   false,
	} {
		if got := compiled(t, fields).Durable; got != want {
			t.Errorf("%s: durable is %v", fields, got)
		}
	}
}

func TestAResetEndsABanAndLeavesSlots(t *testing.T) {
	p := params(t, "limit: 2, mode: concurrency, ban: 1h")
	b := NewBudget(p, start)
	take(b, p, start, 1)
	b.Refused(p, start, b.Check(p, start, Ask{Count: 2}))
	wantTokens(t, "during the ban", b, p, start, 0)
	adjust(t, b, p, AdjustReset, 0)
	wantTokens(t, "after the reset", b, p, start, 1)
}
