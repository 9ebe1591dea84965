package flow_test

import (
	"context"
	"testing"

	"github.com/sluice/sluice/internal/keys"
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
)

// leader stands in for a healthy cluster that answers at once and gives no leases, so
// that the controller's part in cluster rules is tested on the rig's clock.
type leader struct {
	clock   func() int64
	budgets map[uint64]*keys.Budgets
	txn     keys.Txn
}

func newClusterRig(t *testing.T, yaml string) *rig {
	t.Helper()
	r := newRig(t, yaml, func(w *tokens.Wiring) {
		w.Source = &leader{clock: w.Clock, budgets: map[uint64]*keys.Budgets{}}
	})
	r.must(tokens.Inside(r.Controller).Set(parse(t, yaml), 1, false))
	return r
}

func (l *leader) Await(context.Context) {}
func (l *leader) Settle() tokens.Status { return tokens.Status{} }

func (l *leader) Bind(rules []tokens.Bound) {
	for _, r := range rules {
		l.budgets[r.Rule.ID] = keys.NewBudgets(r.Rule, l.clock(), nil)
	}
}

func (l *leader) Take(_ context.Context, now int64, call *tokens.Call) {
	for _, c := range call.Claims {
		l.txn.Add(l.budgets[c.Rule.ID], c.Key, c.Terms)
	}
	now = l.txn.Open(now)
	defer l.txn.Close()
	for i := range call.Claims {
		b, p := l.txn.Budget(i)
		call.Claims[i].Verdict = b.CheckWithin(p, now, limit.Ask{Count: call.Claims[i].Count}, call.Patience)
	}
	for i := 0; !call.Peek && i < len(call.Claims); i++ {
		b, p := l.txn.Budget(i)
		if c := &call.Claims[i]; c.OK && call.Admitted() {
			b.Spend(p, now, c.Count, c.Wait)
			c.Charged, c.At, c.Stamp = true, now+c.Wait, now+c.Wait
		} else {
			c.Verdict = b.Refused(p, now, c.Verdict)
		}
	}
}

func (l *leader) with(rule uint64, key string, terms limit.Terms, use func(b *limit.Budget, p *limit.Params, now int64)) {
	l.txn.Add(l.budgets[rule], key, terms)
	now := l.txn.Open(l.clock())
	b, p := l.txn.Budget(0)
	use(b, p, now)
	l.txn.Close()
}

func (l *leader) Give(c tokens.Claim) {
	l.Record([]tokens.Change{{Rule: c.Rule.ID, Key: c.Key, Terms: c.Terms, Count: -c.Count, Stamp: c.Stamp}}, "")
}

func (l *leader) Record(changes []tokens.Change, _ string) func(context.Context) error {
	for _, c := range changes {
		l.with(c.Rule, c.Key, c.Terms, func(b *limit.Budget, p *limit.Params, now int64) {
			if c.Stamp == 0 {
				c.Stamp = now
			}
			b.Charge(p, now, now, c.Count)
			b.Refund(p, now, c.Stamp, -c.Count)
		})
	}
	return func(context.Context) error { return nil }
}

func (l *leader) Usage(_ context.Context, claims []tokens.Claim) (usage []limit.Usage, fallback bool, err error) {
	for _, c := range claims {
		l.with(c.Rule.ID, c.Key, c.Terms, func(b *limit.Budget, p *limit.Params, now int64) { usage = append(usage, b.Usage(p, now)) })
	}
	return usage, false, nil
}

func (l *leader) Adjust(context.Context, []tokens.Claim, limit.Adjustment, string) error {
	return tokens.ErrNoLeader
}
