package keys

import (
	"errors"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/rules"
)

const (
	start  = 1_700_006_400 * int64(time.Second) // a midnight
	second = int64(time.Second)
	hour   = int64(time.Hour)
)

func compiled(t testing.TB, fields string) *limit.Rule {
	t.Helper()
	set, err := rules.Parse([]byte("rules: [{resource: r, per: user, " + fields + "}]"))
	if err == nil {
		set, err = set.Resolved()
	}
	if err != nil {
		t.Fatal(err)
	}
	return limit.Compile(&set.Rules[0], 1)
}

type action func(b *limit.Budget, p *limit.Params, now int64)

func with(b *Budgets, key string, now int64, pin bool, act action) {
	var txn Txn
	if txn.Add(b, key, ""); pin {
		txn.Pin(0)
	}
	now = txn.Open(now)
	defer txn.Close()
	budget, p := txn.Budget(0)
	act(budget, p, now)
}

func decide(b *limit.Budget, p *limit.Params, now, n int64) limit.Verdict {
	v := b.Check(p, now, limit.Ask{Count: n})
	if v.OK {
		b.Spend(p, now, n, v.Wait)
	}
	return b.Refused(p, now, v)
}

func take(b *Budgets, key string, now, n int64) (ok bool) {
	with(b, key, now, false, func(b *limit.Budget, p *limit.Params, now int64) { ok = decide(b, p, now, n).OK })
	return ok
}

func exhaust(b *Budgets, key string, now int64) (n int) {
	for take(b, key, now, 1) {
		n++
	}
	return n
}

func adjust(t *testing.T, b *Budgets, key string, now int64, a limit.Adjustment) {
	with(b, key, now, true, func(b *limit.Budget, p *limit.Params, now int64) {
		if err := b.Adjust(p, now, a); err != nil {
			t.Error(err)
		}
	})
}

func commit(b *Budgets, cut iter.Seq2[string, []byte]) (names int) {
	for name, state := range cut {
		b.replica.Put(name, state)
		names++
	}
	b.Committed()
	return names
}

// sweepAll ends the passes that are under way in either layer, and makes a whole one.
func sweepAll(b *Budgets, now int64) {
	for range 3 {
		b.Sweep(now, 1<<30)
	}
}

func user(i int) string { return fmt.Sprint("user-", i) }

func TestOnlyAChangeCreatesState(t *testing.T) {
	b := NewBudgets(compiled(t, "limit: 5/h, max_keys: 10"), start, NewTable())
	for i := range 100 {
		take(b, user(i), start, 6)
		with(b, user(i), start, false, func(b *limit.Budget, p *limit.Params, now int64) {
			b.Check(p, now, limit.Ask{Count: 1})
			b.Usage(p, now)
			b.Refund(p, now, now, 1)
		})
	}
	if changed, names := b.Changed(), commit(b, b.Cut()); b.Len() != 0 || changed || names != 0 {
		t.Errorf("%d keys, and %d in the cut; changed: %v", b.Len(), names, changed)
	}
}

func TestACutIsOfOneInstant(t *testing.T) {
	r, replica := compiled(t, "limit: 10/h"), NewTable()
	b := NewBudgets(r, start, replica)
	take(b, "ann", start, 3)
	cut := b.Cut()
	take(b, "ann", start, 4)
	take(b, "bob", start, 1)
	if names := commit(b, cut); names != 1 || !b.Changed() {
		t.Errorf("%d names in the cut; changed since: %v", names, b.Changed())
	}
	if left := exhaust(NewBudgets(r, start, replica), "ann", start); left != 7 {
		t.Errorf("the next leader gives %d, want 7", left)
	}
	if left := exhaust(b, "ann", start); left != 3 {
		t.Errorf("this one gives %d, want 3", left)
	}
}

func TestLookingAtAKeyDoesNotCheckpointIt(t *testing.T) {
	b := NewBudgets(compiled(t, "limit: 1/h"), start, NewTable())
	take(b, "ann", start, 1)
	commit(b, b.Cut())
	if take(b, "ann", start, 1) || b.Changed() || commit(b, b.Cut()) != 0 {
		t.Error("a spent key was admitted, or its refusal was checkpointed")
	}
}

func TestOfAShortWindowBlocksAreCheckpointedAndSpendingIsNot(t *testing.T) {
	r, replica := compiled(t, "limit: 5/s"), NewTable()
	b := NewBudgets(r, start, replica)
	exhaust(b, "ann", start)
	if b.Changed() {
		t.Error("spending counts as a change")
	}
	for _, key := range []string{"bob", "cy"} {
		adjust(t, b, key, start, limit.Adjustment{Kind: limit.AdjustBlock, Amount: hour})
		if !b.Changed() {
			t.Errorf("the block of %s does not count as a change", key)
		}
		b.CutLasting() // never committed
	}
	if names := commit(b, b.CutLasting()); names != 2 || take(b, "ann", start, 1) {
		t.Errorf("%d names in the cut, want 2; or the cut forgot what was spent", names)
	}
	b = NewBudgets(r, start, replica)
	if take(b, "bob", start+hour/2, 1) {
		t.Error("the next leader admits a blocked key")
	}
	adjust(t, b, "bob", start+hour/2, limit.Adjustment{Kind: limit.AdjustUnblock})
	if commit(b, b.CutLasting()); replica.Len() != 1 {
		t.Errorf("%d blocks stored after one of two was lifted", replica.Len())
	}
	sweepAll(b, start+hour)
	if commit(b, b.CutLasting()); replica.Len() != 0 || b.Len() != 0 {
		t.Errorf("%d blocks stored and %d keys, after all ended", replica.Len(), b.Len())
	}
}

func TestADamagedStateIsReportedAndKept(t *testing.T) {
	replica := NewTable()
	replica.Put("ann", []byte{99})
	b := NewBudgets(compiled(t, "limit: 5/h"), start, replica)
	sweepAll(b, start)
	if commit(b, b.Cut()); !errors.Is(b.Err(), limit.ErrDamaged) || replica.Len() != 1 {
		t.Errorf("%v, with %d keys stored", b.Err(), replica.Len())
	}
}

func TestSweepDropsIdleKeysAndTheirMemory(t *testing.T) {
	if testing.Short() {
		t.Skip("it is long, and has one goroutine")
	}
	for _, replica := range []*Table{nil, NewTable()} {
		b, before := NewBudgets(compiled(t, "limit: 5/h"), start, replica), heapInUse()
		sweep := func(now int64) int64 {
			for range 3 {
				for range 400 {
					b.Sweep(now, 200)
				}
				if replica != nil {
					commit(b, b.Cut())
				}
			}
			return heapInUse() - before
		}
		for i := range 50_000 {
			take(b, user(i), start, 1)
		}
		full := sweep(start + hour/2)
		exhaust(b, "late", start+hour/2)
		if b.Len() != 50_001 {
			t.Fatalf("%d keys are left while all are in use", b.Len())
		}
		if empty := sweep(start + hour + second); b.Len() != 1 || empty > full/5 || take(b, "late", start+hour+second, 1) {
			t.Errorf("%d keys in %d bytes, of %d; or the one in use was forgotten", b.Len(), empty, full)
		}
	}
}

// Goroutines charge pairs of keys in any order, while cuts, sweeps, edits and listings go on.
func TestAllAtOnce(t *testing.T) {
	const users, each = 40, 150
	r, replica := compiled(t, fmt.Sprintf("limit: %d/h", each)), NewTable()
	b := NewBudgets(r, start, replica)
	var admitted [users]atomic.Int64
	var callers, chores sync.WaitGroup
	var done atomic.Bool
	for g := range 8 {
		callers.Go(func() {
			var txn Txn
			for i := range 2000 {
				pair := [2]int{(i + g) % users, (i*7 + g*3) % users}
				for _, u := range pair {
					txn.Add(b, user(u), "")
				}
				now := txn.Open(start + int64(i))
				for j, u := range pair {
					if budget, p := txn.Budget(j); decide(budget, p, now, 1).OK {
						admitted[u].Add(1)
					}
				}
				txn.Close()
			}
		})
	}
	for _, chore := range []func(){
		func() { commit(b, b.Cut()) },
		func() { b.Sweep(start, 10); b.SetRule(r) },
		func() {
			for l := range b.List(start, "") {
				if l.Usage.Used > each {
					t.Errorf("%+v", l)
				}
			}
		},
	} {
		chores.Go(func() {
			for !done.Load() {
				chore()
			}
		})
	}
	callers.Wait()
	done.Store(true)
	chores.Wait()
	commit(b, b.Cut())
	next := NewBudgets(r, start, replica)
	for u := range users {
		if got := admitted[u].Load(); got != each || take(next, user(u), start+second, 1) {
			t.Errorf("%s got %d of %d, or gets more from the next leader", user(u), got, each)
		}
	}
	if b.Len() != users {
		t.Errorf("%d keys, want %d", b.Len(), users)
	}
}
