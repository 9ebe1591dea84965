package flow

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/label"
	"github.com/sluice/sluice/internal/spell"
	"github.com/sluice/sluice/rules"
)

// Match is a rule, access list or breaker, and what it makes of one request.
type Match struct {
	// Kind is "rule", "access" or "breaker".
	Kind string
	Name string
	// Rule is nil for the other kinds. It is the controller's own: only read it.
	Rule *rules.Rule
	// Access is, in the same way, the entry of an access list.
	Access *rules.Access
	// Key names the request's budget under a rule with `per`, and Limit is the
	// limit of that budget.
	Key   string
	Limit rules.Limit
	// Refuses marks an access list that refuses the request.
	Refuses bool
	// Default marks a breaker that applies because no other selects the resource.
	Default bool
	// Why is set by [Controller.Explain], for people. It says why a near miss does
	// not apply, or what is special about a match.
	Why string
}

// Matches lists the access lists, breakers and rules that apply to a request, in
// that order. It looks at no budget, spends nothing and asks no server.
func (c *Controller) Matches(req Request) []Match { return c.current.Load().matches(&req) }

// Explain is [Controller.Matches] with reasons. It also lists the near misses:
// those that name the request's resource, or nearly do, and do not apply. It
// takes time in proportion to the rules.
func (c *Controller) Explain(req Request) (matches, misses []Match) {
	x := c.current.Load()
	matches = x.matches(&req)
	for i := range matches {
		matches[i].Why = x.remark(&matches[i], &req)
	}
	return matches, x.misses(&req)
}

// selected returns all that a resource's name selects.
func (x *index) selected(resource string) selection {
	if r := x.route(resource); r != nil {
		return r.selection
	}
	return x.gather(selection{}, x.fromFirstMatch(resource), resource)
}

func (x *index) matches(req *Request) (matches []Match) {
	s := x.selected(req.Resource)
	for _, a := range s.access {
		matches = append(matches, Match{Kind: "access", Name: a.Name, Access: a.Access, Refuses: !a.admits(req)})
	}
	for _, group := range s.breakers {
		matches = append(matches, Match{Kind: "breaker", Name: group.name, Default: slices.Contains(x.defaultBreakers, group)})
	}
	for _, r := range s.rules {
		if key, applies := r.find(req); applies {
			l, _ := r.limitFor(req, key)
			matches = append(matches, Match{Kind: "rule", Name: r.Name, Rule: r.Rule.Rule, Key: key, Limit: l})
		}
	}
	return matches
}

// limitFor returns the limit of a request's budget, and where it comes from
// unless it is the rule's own.
func (r *rule) limitFor(req *Request, key string) (l rules.Limit, origin string) {
	if written, ok := r.Keys.Override(key); ok {
		return r.Overrides[written], fmt.Sprintf("the override for %q", written)
	}
	if r.Tiers != nil {
		tier := req.label(r.Tiers.Label)
		if l, ok := r.Tiers.Limits[tier]; ok {
			return l, fmt.Sprintf("the tier %q", tier)
		}
	}
	return r.Limit, ""
}

func (x *index) remark(m *Match, req *Request) string {
	if m.Kind == "access" {
		lists := x.selected(req.Resource).access
		return lists[slices.IndexFunc(lists, func(a *access) bool { return a.Name == m.Name })].remark(req)
	}
	if m.Rule == nil {
		return ""
	}
	r := x.byName[m.Name]
	var remarks []string
	if _, origin := r.limitFor(req, m.Key); origin != "" {
		remarks = append(remarks, "the limit is that of "+origin)
	} else if r.Tiers != nil {
		remarks = append(remarks, describeLabel(req, r.Tiers.Label)+", which is no tier")
	}
	if r.Keyed() && m.Key == "" {
		remarks = append(remarks, r.missingLabel(req)+", and all such requests share one budget")
	}
	if r.Related != "" {
		remarks = append(remarks, fmt.Sprintf("it counts the requests of %q", r.Related))
	}
	if r.PerNode {
		remarks = append(remarks, "the limit is multiplied by the number of clients")
	}
	if r.Shadow {
		remarks = append(remarks, "it is a shadow, and refuses nothing")
	}
	return strings.Join(remarks, "; ")
}

func (a *access) remark(req *Request) string {
	switch value := req.label(a.Label); {
	case value == "":
		return describeLabel(req, a.Label)
	case a.values.Has(value):
		return describeLabel(req, a.Label) + ", which is on the list"
	}
	return describeLabel(req, a.Label) + ", which is not on the list"
}

func (x *index) misses(req *Request) (misses []Match) {
	for _, r := range x.rules {
		selects, why := nearMiss(r.Resource, r.Pattern, req.Resource)
		if selects {
			why = r.whyNot(req)
		}
		if why != "" {
			misses = append(misses, Match{Kind: "rule", Name: r.Name, Rule: r.Rule.Rule, Limit: r.Limit, Why: why})
		}
	}
	for i, a := range x.set.Access {
		if _, why := nearMiss(a.Resource, a.Pattern, req.Resource); why != "" {
			misses = append(misses, Match{Kind: "access", Name: a.Name, Access: &x.set.Access[i], Why: why})
		}
	}
	for _, b := range x.set.Breakers {
		if _, why := nearMiss(b.Resource, b.Pattern, req.Resource); why != "" {
			misses = append(misses, Match{Kind: "breaker", Name: b.Name, Why: why})
		}
	}
	return misses
}

// whyNot says why a rule that names the request's resource does not apply, or
// returns "" if it does.
func (r *rule) whyNot(req *Request) string {
	_, applies := r.find(req)
	c := r.unmet(req)
	switch {
	case r.Disabled:
		return "it is disabled"
	case applies:
		return ""
	case c == nil:
		return r.missingLabel(req) + ", and if_missing is skip"
	case c.except:
		return describeLabel(req, c.label) + ", which except skips"
	}
	return describeLabel(req, c.label) + ", and match needs " + r.wanted(c.label)
}

// wanted describes the values that the rule's match takes for a label.
func (r *rule) wanted(name string) string {
	var choices []string
	if value, ok := r.Match[name]; ok {
		choices = append(choices, fmt.Sprintf("%q", value))
	}
	for _, value := range r.MatchAny[name] {
		choices = append(choices, fmt.Sprintf("%q", value))
	}
	for _, text := range r.MatchPatterns[name] {
		choices = append(choices, fmt.Sprintf("the pattern %q", text))
	}
	const shown = 5
	if more := len(choices) - shown; more > 0 {
		choices = append(choices[:shown], fmt.Sprintf("%d more", more))
	}
	return strings.Join(choices, " or ")
}

// missingLabel describes the first `per` label that a request with no key lacks.
func (r *rule) missingLabel(req *Request) string {
	return describeLabel(req, r.Per[slices.IndexFunc(r.Per, func(name string) bool { return req.label(name) == "" })])
}

func describeLabel(req *Request, name string) string {
	if value := req.label(name); value != "" {
		return fmt.Sprintf("the label %q is %q", name, value)
	}
	for given := range req.Labels {
		if given != name && strings.EqualFold(given, name) {
			return fmt.Sprintf("the label %q is missing (%q is another)", name, given)
		}
	}
	return fmt.Sprintf("the label %q is missing", name)
}

// nearMiss reports whether a name or pattern selects the asked resource and, if
// it nearly does, says why not.
func nearMiss(resource, pattern, asked string) (selects bool, why string) {
	switch {
	case pattern == "" && resource == "":
	case pattern == "" && resource == asked, pattern != "" && label.NewPattern(pattern).Matches(asked):
		return true, ""
	case pattern == "" && strings.HasPrefix(asked, "HEAD ") && resource == "GET"+asked[len("HEAD"):]:
		why = fmt.Sprintf("its resource is %+q, which is the name that the middleware gives to HEAD too", resource)
	case pattern == "" && (spell.Alike(resource, asked) || withoutMethod(resource) == withoutMethod(asked)):
		why = fmt.Sprintf("its resource is %+q", resource)
	case pattern == "" && strings.Contains(resource, "*") && label.NewPattern(spell.GlobPattern(resource)).Matches(asked):
		why = fmt.Sprintf(`its resource %q is an exact name, in which "*" stands for itself`, resource)
	case pattern == "":
	case label.NewPattern("(?i:" + pattern + ")").Matches(asked):
		why = fmt.Sprintf("its pattern %q matches only in another letter case", pattern)
	case label.NewPattern(".*(?:" + pattern + ").*").Matches(asked):
		why = fmt.Sprintf("its pattern %q matches only a part of the name", pattern)
	}
	return false, why
}

// withoutMethod returns the route of a resource such as "GET /items", and any other as it is.
func withoutMethod(resource string) string {
	if _, route, _ := strings.Cut(resource, " "); strings.HasPrefix(route, "/") {
		return route
	}
	return resource
}
