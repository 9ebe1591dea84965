package ledger

import (
	"time"

	"github.com/sluice/sluice/internal/keys"
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/server/replica"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/rules"
)

// rule is a node's state of one rule. A rule without `per` has the one key "".
type rule struct {
	stored  replica.Rule
	budgets *keys.Budgets

	// counted is how far the ledger from which a stand-in took the budgets had counted each client.
	counted map[string]uint64

	// Only the leader has the rest.
	leases   leases
	division *division // nil for a rule with `per`, of which clients have no shares
	cutIn    uint64    // the last checkpoint that took changes of it
}

func newRule(store *replica.Store, namespace string, spec *limit.Rule, born int64) *rule {
	stored := replica.Rule{Namespace: namespace, ID: spec.ID}
	return &rule{stored: stored, budgets: keys.NewBudgets(spec, born, store.Table(stored))}
}

func (r *rule) spec() *limit.Rule { return r.budgets.Rule() }

func (r *rule) retune(spec *limit.Rule) {
	before := r.spec()
	r.budgets.SetRule(spec)
	if r.division != nil {
		r.division.retune(before)
	}
}

// sweep does the rule's part of one tick's search for idle keys. A key is looked at
// every two seconds, or more rarely if that would make a tick long.
func (r *rule) sweep(now int64, rules int) {
	const keysPerTick, ticksPerRound = 4096, 2 * second / TickInterval
	r.budgets.Sweep(now, 2+min(keysPerTick/rules, r.budgets.Len()/ticksPerRound))
}

// plain reports a rule whose decisions concern nothing but the key's own budget.
func (r *rule) plain() bool {
	spec := r.spec()
	return r.division == nil && !spec.Strict && !spec.Params.Slots()
}

// checkpointed reports that checkpoints have what an entry's budget has spent.
func (r *rule) checkpointed(e *wire.Entry) bool {
	return r.spec().Durable || r.budgets.Stored(r.key(e.GetKey()))
}

// key is the budget's key for one that a client sent.
func (r *rule) key(sent string) string {
	if r.spec().Keyed() {
		return sent
	}
	return ""
}

// onceSpec is the rule behind a namespace's names of settlements and adjustments.
// Each name may be used once in two hours, and is checkpointed as any key is.
func onceSpec() *limit.Rule {
	return limit.Compile(&rules.Rule{
		Name: "\x00once", Per: []string{"once"}, Scope: rules.ScopeCluster, Mode: rules.ModeSlidingLog,
		Limit: rules.Limit{Count: 1, Window: 2 * time.Hour}, MaxKeys: 20_000_000,
	}, 1)
}

// first uses a name up, and reports whether it was unused.
func (d *desk) first(once *rule, name string, now int64) (unused bool) {
	d.with(once, name, "", now, func(b *limit.Budget, p *limit.Params, now int64) {
		if unused = b.Check(p, now, limit.Ask{Count: 1}).OK; unused {
			b.Spend(p, now, 1, 0)
		}
	})
	return unused
}
