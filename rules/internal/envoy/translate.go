package envoy

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/descriptor"
	"github.com/sluice/sluice/internal/label"
	"github.com/sluice/sluice/rules/internal/foreign"
)

// A step is a node on the way to a limit, with the nodes of the same key beside it.
type step struct {
	*node
	rivals *rivals
}

// rivals are the nodes of one level that have the same key. A value goes to the
// exact node, else to the first wildcard that matches it, else to the open node.
type rivals struct {
	exact, wildcards []*node
	open             *node
	// overrides are the exact nodes whose limit is written in the open node's rule.
	overrides map[*node]bool
	// ports is set if a value such as "10.0.0.1:8080" or "*:80" is among them. A rule
	// that names an address also takes it with any port, and would take those too.
	ports bool
}

// maxWildcards bounds the comparisons between rivals. Each wildcard is a pattern
// in the rules of all that follow it, so a valid set has far fewer.
const maxWildcards = 1000

type translator struct {
	entries []foreign.Entry
	items   int
	fault   *foreign.Fault
	// named maps the name of a limit to the names of the rules that it became.
	named map[string][]string
	taken map[string]bool
}

func translate(roots []*node, file foreign.Place) ([]foreign.Entry, []*foreign.Fault) {
	t := &translator{named: map[string][]string{}, taken: map[string]bool{}}
	t.walk(nil, roots)
	t.resolveReplaces()
	if t.fault != nil {
		return nil, []*foreign.Fault{t.fault}
	}
	file.About = "the rule for descriptors that bring a limit"
	for _, unit := range descriptor.OwnLimitUnits() {
		t.entries = append(t.entries, foreign.Entry{From: file, Value: &foreign.Rule{
			Name: unit.OwnLimit(), Description: "Counts the descriptors that bring their own limit.",
			Resource: unit.OwnLimit(), Per: []string{descriptor.OwnLimitLabel},
			Limit: foreign.Limit{Window: unit.Length}, Mode: foreign.ModeFixedWindow,
		}})
	}
	return t.entries, nil
}

func (t *translator) walk(path []step, level []*node) {
	byKey := map[string]*rivals{}
	for _, n := range level {
		r := cmp.Or(byKey[n.key], &rivals{})
		byKey[n.key] = r
		if _, isAddress := label.ParseRange(n.value); !isAddress && strings.Contains(n.value, ":") {
			r.ports = true
		}
		switch {
		case n.open():
			r.open = n
		case n.exact():
			r.exact = append(r.exact, n)
		default:
			r.wildcards = append(r.wildcards, n)
		}
		if len(r.wildcards) > maxWildcards {
			t.fault = n.at.Fault("", "the key has more than %d wildcards", maxWildcards)
			return
		}
	}
	for _, r := range byKey {
		r.chooseOverrides(path)
	}
	for _, n := range level {
		if t.fault != nil {
			return
		}
		here := append(slices.Clip(path), step{n, byKey[n.key]})
		if n.limit != nil && !byKey[n.key].overrides[n] {
			t.addRule(here)
		}
		t.walk(here, n.children)
	}
}

// chooseOverrides finds the exact nodes that differ from the open one only in
// their count. One rule then serves them all, however many there are.
func (r *rivals) chooseOverrides(path []step) {
	const most = 10_000 // overrides of a rule
	keyedAbove := slices.ContainsFunc(path, func(s step) bool { return s.countsApart() })
	if r.open == nil || keyedAbove || !r.open.limit.plain() {
		return
	}
	r.overrides = map[*node]bool{}
	for _, n := range r.exact {
		// An override of an IPv6 address would be one of its /64.
		addresses, isAddress := label.ParseRange(n.value)
		ownKey := !isAddress || addresses.Addr().Is4() && addresses.Addr().String() == n.value
		contested := slices.ContainsFunc(r.wildcards, func(w *node) bool { return matches(w.value, n.value) })
		if n.limit.plain() && n.limit.Window == r.open.limit.Window && ownKey && !contested && len(r.overrides) < most {
			r.overrides[n] = true
		}
	}
}

func (l *limit) plain() bool {
	return l != nil && !l.unlimited && !l.shadow && !l.quota && l.name == "" && len(l.replaces) == 0
}

// countsApart reports whether each value at this step has its own budget.
func (s step) countsApart() bool { return !s.exact() && !s.shared }

// addRule adds the limit of the last node of a path.
func (t *translator) addRule(path []step) {
	keys, parts := make([]string, len(path)), make([]string, len(path))
	for i, s := range path {
		keys[i], parts[i] = s.key, s.String()
	}
	last := path[len(path)-1]
	rule := &foreign.Rule{
		Name: t.claim(last.limit.name, parts), Resource: descriptor.Resource(keys),
		Match: foreign.Filter{}, Except: foreign.Filter{}, Replaces: last.limit.replaces,
	}
	for i, s := range path {
		name := descriptor.Label(keys, i)
		if !s.open() {
			rule.Match[name] = []foreign.Choice{s.rivals.choice(s.node)}
		}
		if lost := s.lostValues(i == len(path)-1); len(lost) > 0 {
			rule.Except[name] = lost
			t.items += len(lost)
		}
		if s.countsApart() {
			rule.Per = append(rule.Per, name)
		}
	}
	last.setLimit(rule)
	t.entries = append(t.entries, foreign.Entry{Value: rule, From: last.at})
	if len(t.entries) > foreign.MaxEntries {
		t.fault = last.at.Fault("", "the domain makes more than %d rules", foreign.MaxEntries)
	}
	t.checkItems(last.at)
}

func (t *translator) checkItems(at foreign.Place) {
	if t.items > foreign.MaxItems {
		t.fault = at.Fault("", "the domain's rules would list more than %d values", foreign.MaxItems)
	}
}

func (s step) setLimit(rule *foreign.Rule) {
	if s.limit.unlimited {
		rule.Description, rule.Per, rule.Scope = "Unlimited.", nil, foreign.ScopeLocal
		rule.Limit, rule.Mode = foreign.Limit{Count: descriptor.Unlimited, Window: time.Second}, foreign.ModeFixedWindow
		return
	}
	rule.Limit, rule.Mode = s.limit.Limit, foreign.ModeFixedWindow
	rule.Shadow, rule.QuotaMode = s.limit.shadow, s.limit.quota
	if s.open() {
		rule.Overrides = map[string]foreign.Limit{}
		for n := range s.rivals.overrides {
			rule.Overrides[n.value] = n.limit.Limit
		}
	}
}

// claim returns a free name for a rule: that of its limit, or else its path.
func (t *translator) claim(limitName string, path []string) string {
	base := cmp.Or(limitName, descriptor.Resource(path))
	name := base
	for n := max(len(t.named[limitName])+1, 2); t.taken[name]; n++ {
		name = descriptor.Numbered(base, n)
	}
	t.taken[name] = true
	if limitName != "" {
		t.named[limitName] = append(t.named[limitName], name)
	}
	return name
}

// resolveReplaces turns the names of limits into those of rules. A name that no
// limit has replaces nothing.
func (t *translator) resolveReplaces() {
	for _, e := range t.entries {
		if t.fault != nil {
			return
		}
		rule := e.Value.(*foreign.Rule)
		limits := slices.Compact(slices.Sorted(slices.Values(rule.Replaces)))
		rule.Replaces = nil
		for _, name := range limits {
			rule.Replaces = append(rule.Replaces, t.named[name]...)
		}
		t.items += len(rule.Replaces)
		t.checkItems(e.From)
	}
}

// lostValues returns the values that this node could take, but a rival takes
// first. In the node's own rule, overrides are not lost.
func (s step) lostValues(ownRule bool) []foreign.Choice {
	if s.exact() {
		return nil
	}
	var lost []foreign.Choice
	for _, n := range s.rivals.exact {
		overridden := ownRule && s.rivals.overrides[n]
		if !overridden && (s.open() || matches(s.value, n.value)) {
			lost = append(lost, s.rivals.choice(n))
		}
	}
	for _, n := range s.rivals.wildcards {
		if n == s.node {
			break
		}
		if s.open() || mayOverlap(n.value, s.value) {
			lost = append(lost, s.rivals.choice(n))
		}
	}
	return lost
}

// choice returns what matches the values of one of the rivals.
func (r *rivals) choice(n *node) foreign.Choice {
	if _, isAddress := label.ParseRange(n.value); n.exact() && (!isAddress || !r.ports) {
		return foreign.Exactly(n.value)
	}
	return foreign.Choice{Pattern: strings.ReplaceAll(regexp.QuoteMeta(n.value), `\*`, ".*")}
}

// matches reports whether a wildcard matches the whole of a value.
func matches(wildcard, value string) bool {
	parts := strings.Split(wildcard, "*")
	rest, ok := strings.CutPrefix(value, parts[0])
	for _, part := range parts[1 : len(parts)-1] {
		if ok {
			_, rest, ok = strings.Cut(rest, part)
		}
	}
	return ok && strings.HasSuffix(rest, parts[len(parts)-1])
}

// mayOverlap reports whether some value matches two wildcards. That depends only
// on how they begin and end, since a long enough value holds both middles.
func mayOverlap(a, b string) bool {
	headA, headB := a[:strings.IndexByte(a, '*')], b[:strings.IndexByte(b, '*')]
	tailA, tailB := a[strings.LastIndexByte(a, '*')+1:], b[strings.LastIndexByte(b, '*')+1:]
	return (strings.HasPrefix(headA, headB) || strings.HasPrefix(headB, headA)) &&
		(strings.HasSuffix(tailA, tailB) || strings.HasSuffix(tailB, tailA))
}
