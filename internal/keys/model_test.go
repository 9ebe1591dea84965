package keys

import (
	"bytes"
	"iter"
	"math/rand/v2"
	"testing"

	"github.com/sluice/sluice/internal/limit"
)

// crowded returns keys of two shards, so that they move each other about.
func crowded(n int) (keys []string) {
	for i := 0; len(keys) < n; i++ {
		if uint8(spreadOf(user(i))) < 2 {
			keys = append(keys, user(i))
		}
	}
	return keys
}

// Whatever layer a key is in, and whatever is cut, committed or swept meanwhile, it is
// decided as by a budget of its own that is never dropped.
func TestBudgetsAgreeWithAMapOfBudgets(t *testing.T) {
	if testing.Short() {
		t.Skip("it is long, and has one goroutine")
	}
	keys := append(crowded(40), oddKeys()...)
	for seed, fields := range []string{
		"limit: 6/10s", "limit: 30/10s, mode: sliding-log", "limit: 6/10s, mode: fixed-window",
		"limit: 6/10s, mode: token-bucket", "limit: 3/10s, ban: 15s", "limit: 3, mode: concurrency, ban: 5s", "limit: 3/s",
		"limit: 9/30s, overrides: {\"12345678\": 3/s}",
	} {
		t.Run(fields, func(t *testing.T) {
			w := &world{t: t, random: rand.New(rand.NewPCG(uint64(seed), 9)), keys: keys, model: map[string]*limit.Budget{}, now: start}
			w.budgets = NewBudgets(compiled(t, fields), start, NewTable())
			for range 15_000 {
				w.step()
			}
		})
	}
}

type world struct {
	t       *testing.T
	random  *rand.Rand
	keys    []string
	now     int64
	budgets *Budgets
	txn     Txn
	cut     iter.Seq2[string, []byte] // not yet committed
	model   map[string]*limit.Budget
}

func (w *world) step() {
	b := w.budgets
	w.now += w.random.Int64N(second / 10)
	switch n := w.random.IntN(1000); {
	case n < 2:
		w.now += 20 * second
	case n < 20:
		w.beginCut()
	case n < 25 && w.cut != nil:
		for name, state := range w.cut {
			if b.replica.Put(name, bytes.Clone(state)); w.random.IntN(4) == 0 {
				break // the rest is lost
			}
		}
	case n < 45 && w.cut != nil:
		commit(b, w.cut)
		w.cut = nil
	case n < 48 && b.Rule().Durable:
		commit(b, b.Cut())
		w.budgets, w.cut = NewBudgets(b.Rule(), start, b.replica), nil
	case n < 55:
		w.checkListing()
	case n < 100:
		b.Sweep(w.now, w.random.IntN(60))
	default:
		w.transact()
	}
}

func (w *world) beginCut() {
	if w.budgets.Rule().Durable {
		w.cut = w.budgets.Cut()
	} else {
		w.cut = w.budgets.CutLasting()
	}
}

func (w *world) transact() {
	keys, adjusts := make([]string, 1+w.random.IntN(4)), w.random.IntN(20) == 0
	for i := range keys {
		keys[i] = w.keys[w.random.IntN(1+w.random.IntN(len(w.keys)))]
		if w.txn.Add(w.budgets, keys[i], ""); adjusts {
			w.txn.Pin(i)
		}
	}
	now := w.txn.Open(w.now)
	defer w.txn.Close()
	for i, key := range keys {
		got, p := w.txn.Budget(i)
		if w.model[key] == nil {
			w.model[key] = limit.NewBudget(p, start)
		}
		n, kind := 1+w.random.Int64N(2), w.random.IntN(8)
		var verdicts [2]limit.Verdict
		for j, b := range []*limit.Budget{got, w.model[key]} {
			switch verdicts[j] = b.Check(p, now, limit.Ask{Count: n}); {
			case adjusts && kind%4 == 2:
				_ = b.Adjust(p, now, limit.Adjustment{Kind: limit.AdjustBlock, Amount: n * second})
			case adjusts:
				_ = b.Adjust(p, now, limit.Adjustment{Kind: limit.AdjustKind(1 + kind%4), Amount: n}) // slots take only some
			case kind < 2:
				b.Refund(p, now, now, n)
			case kind > 2:
				decide(b, p, now, n)
			}
		}
		if verdicts[0] != verdicts[1] {
			w.t.Fatalf("%q at %d: %+v, want %+v", key, now-start, verdicts[0], verdicts[1])
		}
	}
}

func (w *world) checkListing() {
	want := map[string]limit.Usage{}
	for key, b := range w.model {
		if p := w.budgets.Rule().For(key, ""); !b.Idle(p, w.now) {
			want[key] = b.Usage(p, w.now)
		}
	}
	inUse := len(want)
	for l := range w.budgets.List(w.now, "") {
		if usage, ok := want[l.Key]; !ok || usage != l.Usage {
			w.t.Fatalf("listed %+v, want %+v", l, usage)
		}
		delete(want, l.Key)
	}
	sweepAll(w.budgets, w.now)
	// An idle key in a cut is dropped only once that is committed.
	if kept := w.budgets.Len(); len(want) > 0 || kept < inUse || (kept > inUse && w.cut == nil) {
		w.t.Fatalf("%d keys after a sweep, want %d; not listed: %v", w.budgets.Len(), inUse, want)
	}
}

func TestAListingInPagesHasEachLastingKeyOnce(t *testing.T) {
	b := NewBudgets(compiled(t, "limit: 100/h"), start, NewTable())
	lasting := append(oddKeys(), crowded(300)...)
	for _, key := range lasting {
		take(b, key, start, 1)
	}
	seen, cursor := map[string]int{}, ""
	for page := 0; ; page++ {
		rows := 0
		for l := range b.List(start, cursor) {
			seen[l.Key]++
			if cursor, rows = l.Cursor, rows+1; rows > page%7 {
				break
			}
		}
		if rows == 0 {
			break
		}
		take(b, user(-page), start, 1)
		take(b, lasting[page%len(lasting)], start, 1)
		if cut := b.Cut(); page%3 == 0 {
			commit(b, cut)
		}
	}
	for _, key := range lasting {
		if seen[key] != 1 {
			t.Errorf("%q was listed %d times", key, seen[key])
		}
	}
}
