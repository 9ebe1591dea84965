package rules

import (
	"cmp"
	"fmt"
	"slices"
)

// The parts of a set, as a file names them.
const (
	sectionRules    = "rules"
	sectionBreakers = "breakers"
	sectionSystem   = "system"
	sectionAccess   = "access"
)

// An entry is the address of one rule, breaker or access list in a set. The
// zero entry is the set itself.
type entry struct {
	section string
	index   int
}

func (e entry) path() string {
	if e.section == "" || e.section == sectionSystem {
		return e.section
	}
	return fmt.Sprintf("%s[%d]", e.section, e.index)
}

// Resolved validates the set and returns a deep copy with every default filled
// in, names included. Fields that an entry does not use stay zero, so resolving
// twice changes nothing. A nil set resolves to an empty one. The error holds an
// [*Error].
func (s *Set) Resolved() (*Set, error) { return s.resolve(nil) }

// resolve is Resolved for a set whose entries came from the given places.
func (s *Set) resolve(at places) (*Set, error) {
	if s == nil {
		s = &Set{}
	}
	if n := len(s.Rules) + len(s.Breakers) + len(s.Access); n > maxEntries {
		return nil, at.error(entry{}, "", tooManyEntries(n))
	}
	v := &resolver{at: at, names: make(map[string]entry, len(s.Rules)), flowIDs: map[flowKey]entry{}}
	out := &Set{Namespace: cmp.Or(s.Namespace, DefaultNamespace)}
	v.namespace(out.Namespace)
	v.finish(entry{})

	out.Rules = resolveAll(v, sectionRules, s.Rules, func(e entry, r *Rule) {
		derived := r.Name == ""
		r.resolve(&v.checker)
		v.claimName(e, r.Name, derived)
		v.claimFlowID(e, r)
	})
	v.checkReplaced(out.Rules)
	out.Breakers = resolveAll(v, sectionBreakers, s.Breakers, func(e entry, b *Breaker) {
		derived := b.Name == ""
		b.resolve(&v.checker)
		v.claimName(e, b.Name, derived)
	})
	if s.System != nil && *s.System != (System{}) {
		out.System = new(*s.System)
		out.System.resolve(&v.checker)
		v.finish(entry{section: sectionSystem})
	}
	out.Access = resolveAll(v, sectionAccess, s.Access, func(e entry, a *Access) {
		derived := a.Name == ""
		a.resolve(&v.checker)
		v.claimName(e, a.Name, derived)
	})
	if err := v.errs.err(); err != nil {
		return nil, err
	}
	return out, nil
}

func tooManyEntries(n int) string {
	return fmt.Sprintf("the set has %d rules, breakers and access lists; the most is %d", n, maxEntries)
}

// A resolver checks what must hold between the entries of a set.
type resolver struct {
	checker
	at      places
	errs    errorList
	names   map[string]entry
	flowIDs map[flowKey]entry
}

// Sentinel numbers its flow rules and its parameter rules apart.
type flowKey struct {
	id    int64
	keyed bool
}

func resolveAll[T any](v *resolver, section string, entries []T, resolve func(entry, *T)) []T {
	if len(entries) == 0 {
		return nil
	}
	out := slices.Clone(entries)
	for i := 0; i < len(out) && !v.errs.full() && v.oversize() == ""; i++ {
		e := entry{section, i}
		resolve(e, &out[i])
		if over := v.oversize(); over != "" {
			v.field, v.fault = "", over
		}
		v.finish(e)
	}
	return out
}

func (v *resolver) finish(e entry) {
	if v.fault != "" {
		v.errs.add(v.at.error(e, v.field, v.fault))
		v.fault = ""
	}
}

func (v *resolver) claimName(e entry, name string, derived bool) {
	if derived {
		v.bytes += len(name) // it counts when the resolved set is resolved again
	}
	first, taken := v.names[name]
	switch {
	case v.fault != "":
	case !taken:
		v.names[name] = e
	case derived:
		v.fail("name", "would be %s, like that of %s; give one of them a name", quote(name), v.at.describe(first))
	default:
		v.fail("name", "%s is also the name of %s", quote(name), v.at.describe(first))
	}
}

func (v *resolver) claimFlowID(e entry, r *Rule) {
	if r.FlowID == 0 {
		return
	}
	key := flowKey{r.FlowID, len(r.Per) > 0}
	if first, taken := v.flowIDs[key]; taken {
		v.fail("flow_id", "%d is also the flow_id of %s", r.FlowID, v.at.describe(first))
		return
	}
	v.flowIDs[key] = e
}
