package flow

import (
	"sync"

	"github.com/sluice/sluice/internal/guard/system"
	"github.com/sluice/sluice/internal/label"
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/rules"
)

// index finds what applies to a resource. It belongs to one rule set, and is
// replaced whole.
type index struct {
	set         *rules.Set
	provisional bool // it stands in until the cluster's rules arrive

	exact    map[string]*route
	patterns []*pattern
	rules    []*rule
	byName   map[string]*rule
	byID     map[uint64]*rule

	breakers        []*breakerGroup
	defaultBreakers []*breakerGroup
	system          *system.Guard
}

// rule is a rule of this set with the state that it carries through edits.
type rule struct {
	*limit.Rule
	state   *ruleState
	cluster bool // the token source decides it
	quick   bool // see isQuick

	conditions []condition
	labels     labelsSeen
}

// selection is what one name or pattern selects.
type selection struct {
	rules    []*rule
	counted  []*rule // rules of other resources that count this one's requests
	breakers []*breakerGroup
	access   []*access
	quick    bool // see isQuick; gather sets it
}

// route is everything that applies to a resource that the set names.
type route struct {
	once sync.Once // adds the patterns that match, on first use
	solo solo
	selection
}

// solo is set if one rule is all that applies and it treats all requests alike,
// so that its gate can decide alone. It copies what that takes: among thousands
// of rules, each pointer followed is a cache miss.
type solo struct {
	state  *ruleState
	name   string
	params *limit.Params
	source Source
}

type pattern struct {
	label.Pattern
	selection
}

func newIndex(set *rules.Set) *index {
	return &index{
		set:    set,
		exact:  make(map[string]*route, len(set.Rules)),
		byName: make(map[string]*rule, len(set.Rules)),
		byID:   make(map[uint64]*rule, len(set.Rules)),
	}
}

// selecting returns the selection of a resource or, if it is given, of a pattern.
func (x *index) selecting(resource, text string) *selection {
	if text != "" {
		p := &pattern{Pattern: label.NewPattern(text)}
		x.patterns = append(x.patterns, p)
		return &p.selection
	}
	r := x.exact[resource]
	if r == nil {
		r = &route{}
		x.exact[resource] = r
	}
	return &r.selection
}

func (x *index) addRule(r *rule) {
	r.conditions, r.quick = conditionsOf(r.Rule.Rule), r.isQuick()
	x.rules = append(x.rules, r)
	x.byName[r.Name], x.byID[r.ID] = r, r
	if r.Disabled {
		return // it keeps its state, and selects nothing
	}
	s := x.selecting(r.Resource, r.Pattern)
	s.rules = append(s.rules, r)
	if r.Related != "" {
		s = x.selecting(r.Related, "")
		s.counted = append(s.counted, r)
	}
}

func (x *index) addAccess(a *access) {
	s := x.selecting(a.Resource, a.Pattern)
	s.access = append(s.access, a)
}

// route returns the route of a resource that the set names, or nil.
func (x *index) route(resource string) *route {
	r := x.exact[resource]
	if r != nil {
		r.once.Do(func() { x.complete(r, resource) })
	}
	return r
}

func (x *index) complete(r *route, resource string) {
	r.selection = x.gather(r.selection, x.fromFirstMatch(resource), resource)
	if len(r.rules) != 1 || len(r.counted)+len(r.breakers)+len(r.access) > 0 || x.system != nil || x.provisional {
		return
	}
	if only := r.rules[0]; !only.Keyed() && !only.Shadow && only.Related == "" && only.Unit == "" && len(only.conditions) == 0 {
		r.solo = solo{state: only.state, name: only.Name, params: only.Params}
		if only.cluster {
			r.solo.source = SourceCluster
		}
	}
}

// fromFirstMatch returns the patterns from the first that matches a resource, or none.
func (x *index) fromFirstMatch(resource string) []*pattern {
	for i, p := range x.patterns {
		if p.Matches(resource) {
			return x.patterns[i:]
		}
	}
	return nil
}

// gather adds to s what defaults and the patterns of fromFirstMatch select for a resource.
func (x *index) gather(s selection, patterns []*pattern, resource string) selection {
	for i, p := range patterns {
		if i == 0 || p.Matches(resource) {
			s.rules = append(s.rules, p.rules...)
			s.breakers = append(s.breakers, p.breakers...)
			s.access = append(s.access, p.access...)
		}
	}
	if len(s.breakers) == 0 {
		s.breakers = x.defaultBreakers
	}
	s.quick = s.isQuick()
	return s
}
