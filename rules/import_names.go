package rules

import "fmt"

// withDistinctNames returns the set with a name for each imported entry that
// would derive the same as another. Native entries choose first and cluster
// rules next, so that adding a local rule never resets a fleet's budget.
func (b *builder) withDistinctNames() *Set {
	set := b.set.shallowCopy()
	names, uses := set.names(), map[string]int{}
	type claim struct {
		derived string
		name    *string
	}
	var first, later []claim
	next := 0
	enlist := func(e entry, name *string, claims *[]claim) {
		if b.at[e].imported() {
			*claims = append(*claims, claim{names[next], name})
		} else {
			uses[names[next]] = 1
		}
		next++
	}
	for i := range set.Rules {
		claims := &first
		if set.Rules[i].Scope == ScopeLocal {
			claims = &later
		}
		enlist(entry{sectionRules, i}, &set.Rules[i].Name, claims)
	}
	for i := range set.Breakers {
		enlist(entry{sectionBreakers, i}, &set.Breakers[i].Name, &later)
	}
	for i := range set.Access {
		enlist(entry{sectionAccess, i}, &set.Access[i].Name, &later)
	}
	for _, c := range append(first, later...) {
		name := c.derived
		for uses[name] > 0 {
			uses[c.derived]++
			name = shorten(fmt.Sprintf("%s:%d", c.derived, uses[c.derived]))
			*c.name = name
		}
		uses[name] = 1
	}
	return set
}
