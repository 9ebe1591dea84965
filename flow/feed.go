package flow

import (
	"github.com/sluice/sluice/internal/guard/system"
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/rules"
)

// inside is the [tokens.Controller] of a Controller. It keeps those methods from users.
type inside struct{ *Controller }

func (in inside) Wire(w tokens.Wiring) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.wiring = w
	if w.Clock != nil {
		in.clock = w.Clock
	}
	in.base = in.build(in.base.set, &index{}, w.Clients, w.Source)
	in.base.provisional = w.Source != nil
	in.current.Store(in.base)
}

func (in inside) Set(set *rules.Set, clients int, provisional bool) error {
	resolved, err := set.Resolved()
	if err != nil {
		return err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.base = in.build(resolved, in.base, clients, in.wiring.Source)
	in.base.provisional = provisional
	if in.override == nil {
		in.current.Store(in.base)
	}
	return nil
}

func (in inside) Override(set *rules.Set) error {
	resolved, err := set.Resolved()
	if err != nil {
		return err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if set == nil {
		in.override = nil
		in.current.Store(in.base)
		return nil
	}
	before := in.override
	if before == nil {
		before = &index{}
	}
	in.override = in.build(resolved, before, 1, nil)
	in.current.Store(in.override)
	return nil
}

// build indexes a resolved set, going on with the state of the index before it.
func (in inside) build(set *rules.Set, before *index, clients int, source tokens.Source) *index {
	x := newIndex(set)
	now := in.clock()
	var bound []tokens.Bound
	for i := range set.Rules {
		r := &rule{Rule: limit.Compile(&set.Rules[i], clients)}
		r.cluster = source != nil && r.Scope == rules.ScopeCluster
		if old := before.byName[r.Name]; old != nil && old.ID == r.ID {
			r.state = old.state
			r.state.retune(r.Rule, now)
		} else {
			in.serial++
			r.state = newRuleState(r, in.serial, in.clock, now)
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
			x.system = system.New(*set.System, in.wiring.Sampler)
		}
	}
	return x
}
