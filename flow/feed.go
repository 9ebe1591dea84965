package flow

import (
	"github.com/sluice/sluice/internal/guard/system"
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/rules"
)

// feed puts rule sets in force. It keeps these methods off the Controller.
type feed struct{ *Controller }

func (f feed) Set(set *rules.Set, clients int, provisional bool) error {
	resolved, err := set.Resolved()
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.base = f.build(resolved, f.base, clients, f.wiring.Source)
	f.base.provisional = provisional
	if f.override == nil {
		f.current.Store(f.base)
	}
	return nil
}

func (f feed) Override(set *rules.Set) error {
	resolved, err := set.Resolved()
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if set == nil {
		f.override = nil
		f.current.Store(f.base)
		return nil
	}
	before := f.override
	if before == nil {
		before = &index{}
	}
	f.override = f.build(resolved, before, 1, nil)
	f.current.Store(f.override)
	return nil
}

// build indexes a resolved set, going on with the state of the index before it.
func (f feed) build(set *rules.Set, before *index, clients int, source tokens.Source) *index {
	x := newIndex(set)
	now := f.clock()
	var bound []tokens.Bound
	for i := range set.Rules {
		r := &rule{Rule: limit.Compile(&set.Rules[i], clients)}
		r.cluster = source != nil && r.Scope == rules.ScopeCluster
		if old := before.byName[r.Name]; old != nil && old.Lineage() == r.Lineage() {
			r.state = old.state
			r.state.retune(r.Rule, now)
		} else {
			f.serial++
			r.state = newRuleState(r.Rule, f.serial, f.clock, now)
		}
		if r.cluster {
			bound = append(bound, tokens.Bound{Rule: r.Rule, Meter: &r.state.Meter})
		}
		x.addRule(r)
	}
	if source != nil {
		source.Bind(bound)
	}
	x.addBreakers(before)
	for i := range set.Access {
		x.addAccess(newAccess(&set.Access[i]))
	}
	if set.System != nil {
		if x.system = before.system; x.system != nil {
			x.system.Retune(*set.System)
		} else {
			x.system = system.New(*set.System, f.wiring.Sampler)
		}
	}
	return x
}
