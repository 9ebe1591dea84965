package keys

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/sluice/sluice/internal/limit"
)

// colliding returns keys that have one hashed budget at the lowest level.
func colliding(n int) (keys []string) {
	for i := 0; len(keys) < n; i++ {
		if hashedNameOf(spreadOf(user(i)), lowestLevel) == hashedNameOf(spreadOf(user(0)), lowestLevel) {
			keys = append(keys, user(i))
		}
	}
	return keys
}

func TestPastMaxKeysNewcomersAreServedAndCounted(t *testing.T) {
	b := NewBudgets(compiled(t, "limit: 1/d, max_keys: 1000, overrides: {vip: 3/d}"), start, nil)
	admitted := 0
	for i := range 2000 {
		admitted += exhaust(b, user(i), start)
	}
	// About 8 of 1,000 keys find one of 65,536 budgets taken.
	if admitted < 1980 || b.Len() != 1000 || b.Overflowed() < 1000 {
		t.Errorf("%d admitted, %d keys, overflow %d", admitted, b.Len(), b.Overflowed())
	}
	if got := exhaust(b, "vip", start); got != 3 {
		t.Errorf("a key with an override got %d, want 3", got)
	}
}

// Keys come and go in a table that is too small, while max_keys is edited and leaders
// change. No key gets more than its limit in any window.
func TestNoKeyGetsMoreThanItsLimit(t *testing.T) {
	const most, window = 3, 10 * second
	keys := append(colliding(4), crowded(12)...)
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 11))
		rule := func() *limit.Rule {
			return compiled(t, fmt.Sprint("limit: 3/10s, mode: sliding-log, max_keys: ", 1+random.IntN(8)))
		}
		b, now, admitted := NewBudgets(rule(), start, NewTable()), start, map[string][]int64{}
		for range 5000 {
			now += random.Int64N(second / 2)
			switch random.IntN(100) {
			case 0:
				b.SetRule(rule())
			case 1:
				commit(b, b.Cut())
				b = NewBudgets(b.Rule(), start, b.replica)
			case 2, 3:
				b.Cut()
			case 4, 5, 6, 7, 8, 9:
				b.Sweep(now, 10)
			}
			key := keys[random.IntN(1+random.IntN(len(keys)))]
			if !take(b, key, now, 1) {
				continue
			}
			times := append(admitted[key], now)
			if admitted[key] = times; len(times) > most && now-times[len(times)-1-most] < window {
				t.Fatalf("seed %d: %q got a fourth token within a window", seed, key)
			}
		}
		if len(admitted) < len(keys)-1 {
			t.Errorf("seed %d: only %d keys were ever admitted", seed, len(admitted))
		}
	}
}

func TestAnEditOfMaxKeysKeepsWhatHashedBudgetsSpent(t *testing.T) {
	// Level 17 needs more than 65,536 keys in place.
	small, large := compiled(t, "limit: 3/h, max_keys: 10"), compiled(t, "limit: 3/h, max_keys: 65537")
	b := NewBudgets(large, start, nil)
	for i := range large.MaxKeys {
		take(b, user(-i-1), start, 1)
	}
	keys := colliding(4)
	got := make([]int, len(keys))
	for _, r := range []*limit.Rule{small, large, small, compiled(t, "limit: 3/h")} {
		b.SetRule(r)
		for i, key := range keys {
			if take(b, key, start, 1) {
				got[i]++
			}
		}
	}
	if got[0]+got[1]+got[2]+got[3] != 3 {
		t.Errorf("keys that share a budget of 3 got %v", got)
	}
}

func TestKeysOfOneTxnShareTheirHashedBudget(t *testing.T) {
	b := NewBudgets(compiled(t, "limit: 2/h, max_keys: 1"), start, nil)
	var txn Txn
	keys := append([]string{"first"}, colliding(4)...)
	for _, key := range keys {
		txn.Add(b, key, "")
	}
	now, admitted := txn.Open(start), 0
	for i := range keys {
		if budget, p := txn.Budget(i); decide(budget, p, now, 1).OK {
			admitted++
		}
	}
	if txn.Close(); admitted != 3 || b.Len() != 1 {
		t.Errorf("%d admitted and %d keys, want 3 and 1", admitted, b.Len())
	}
}

func TestAnAdjustmentPastMaxKeysTouchesNoOtherKey(t *testing.T) {
	b, keys := NewBudgets(compiled(t, "limit: 5/h, max_keys: 1"), start, nil), colliding(3)
	take(b, "first", start, 1)
	take(b, keys[0], start, 2)
	adjust(t, b, keys[0], start, limit.Adjustment{Kind: limit.AdjustReset})
	adjust(t, b, keys[1], start, limit.Adjustment{Kind: limit.AdjustBlock, Amount: hour})
	sweepAll(b, start)
	for i, want := range []int{5, 0, 3} {
		if got := exhaust(b, keys[i], start); got != want {
			t.Errorf("key %d got %d, want %d", i, got, want)
		}
	}
}

func TestSlotsPastMaxKeysAreFreed(t *testing.T) {
	b, keys := NewBudgets(compiled(t, "limit: 2, mode: concurrency, max_keys: 1"), start, nil), colliding(2)
	free := func(key string) {
		with(b, key, start, false, func(b *limit.Budget, p *limit.Params, now int64) { b.Refund(p, now, now, 1) })
	}
	take(b, "first", start, 1)
	take(b, keys[0], start, 1)
	// Neither a free place nor a block may part a key from the budget that holds its slots.
	free("first")
	sweepAll(b, start)
	take(b, keys[0], start, 1)
	adjust(t, b, keys[0], start, limit.Adjustment{Kind: limit.AdjustUnblock})
	free(keys[0])
	free(keys[0])
	for _, key := range keys {
		if got := exhaust(b, key, start); got != 2 {
			t.Errorf("%s got %d slots after all were freed", key, got)
		}
	}
}

func TestFormat1sSharedBudgetStillCounts(t *testing.T) {
	r, replica := compiled(t, "limit: 5/h, max_keys: 1"), NewTable()
	spent := limit.NewBudget(r.Params, start)
	spent.Spend(r.Params, start, 4, 0)
	replica.Put("first", spent.Encode(nil))
	replica.Put(sharedName, spent.Encode(nil))
	b := NewBudgets(r, start, replica)
	if got := exhaust(b, "ann", start); got != 1 {
		t.Errorf("a key without a place got %d, want 1", got)
	}
	sweepAll(b, start+2*hour)
	if commit(b, b.Cut()); replica.Len() != 0 || b.Len() != 0 {
		t.Errorf("%d names stored and %d keys, after all expired", replica.Len(), b.Len())
	}
}
