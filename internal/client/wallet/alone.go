package wallet

import (
	"github.com/sluice/sluice/internal/keys"
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/wire"
)

const (
	// aloneKeys is how many keys of a rule a client tells apart by itself. Further
	// ones get hashed budgets.
	aloneKeys = 100_000
	// aloneRecall is how far back in the log those budgets start from.
	aloneRecall = 1 << 15
	// aloneLife is how long they outlast their use, so that a node that comes and
	// goes does not give each key a fresh share each time.
	aloneLife = 60 * second
)

// alone is the client's own budgets for the keys of a rule, for when it reaches no node.
type alone struct {
	budgets  *keys.Budgets
	of       *limit.Rule
	fraction float64
	usedAt   int64
}

// keyFraction is the client's share of each key. Nobody knows which clients serve
// which keys, so it is even.
func (w *Wallet) keyFraction() float64 {
	if w.even == nil {
		return 1 / float64(w.config.ExpectedNodes)
	}
	if w.config.Door {
		return 1 / float64(max(w.even.GetSessions(), 1))
	}
	// Doors do not count, since each has a node of its own to ask.
	return 1 / float64(max(min(w.even.GetClients(), w.even.GetSessions()), 1))
}

// aloneOf makes sure of a rule's own budgets. New ones start from what the client
// knows to be spent.
func (w *Wallet) aloneOf(r *rule) {
	a, fraction := r.alone, w.keyFraction()
	if a != nil && a.of == r.Rule && a.fraction == fraction {
		a.usedAt = w.now
		return
	}
	spec := r.Share(fraction, aloneKeys)
	if !r.shares() {
		spec = r.Own(aloneKeys)
	}
	if a != nil {
		a.budgets.SetRule(spec)
		a.of, a.fraction, a.usedAt = r.Rule, fraction, w.now
		return
	}
	r.alone = &alone{budgets: keys.NewBudgets(spec, w.now-spec.Params.Horizon, nil), of: r.Rule, fraction: fraction, usedAt: w.now}
	for record := range w.log.After(w.seq - min(w.seq, aloneRecall)) {
		if record.Rule == r.ID {
			w.carry(r.alone, &record)
		}
	}
}

// carry counts in the client's own budgets what a node granted or was given back.
func (w *Wallet) carry(a *alone, r *wire.Record) {
	w.txn.Add(a.budgets, r.Key, r.Terms)
	now, at := w.txn.Open(w.now), r.At-w.offset
	switch b, p := w.txn.Budget(0); {
	case r.Cost:
		b.Charge(p, now, min(at, now), r.Count)
	case r.Count > 0:
		b.Carry(p, now, min(at, now+p.MaxWait), r.Count)
	case r.Count < 0:
		b.Refund(p, now, at, -r.Count)
	}
	w.txn.Close()
}

func (w *Wallet) sweepAlone() {
	for _, r := range w.order {
		switch a := r.alone; {
		case a == nil:
		case w.reason == "" && w.now-a.usedAt > aloneLife:
			r.alone = nil
		default:
			a.budgets.Sweep(w.now, sweepKeys)
		}
	}
}
