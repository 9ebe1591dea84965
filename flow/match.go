package flow

import (
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/label"
	"github.com/sluice/sluice/rules"
)

func (r *Request) label(name string) string {
	if name == label.Resource {
		return r.Resource
	}
	value := r.Labels[name]
	if value == "" && r.Lookup != nil {
		value = r.Lookup(name)
	}
	if value == "" && strings.HasPrefix(name, "header.") {
		return r.header(name)
	}
	return value
}

// header finds a label "header.NAME" in any letter case, as the middleware would. Of
// several spellings it takes the same each time.
func (r *Request) header(name string) (value string) {
	for given, text := range r.Labels {
		if strings.EqualFold(given, name) {
			value = max(value, text)
		}
	}
	return value
}

// A condition is what a rule's match or except says of one label.
type condition struct {
	label  string
	values *label.Values
	except bool
}

// conditionsOf compiles the match and except of a resolved rule.
func conditionsOf(r *rules.Rule) (conditions []condition) {
	add := func(values, patterns map[string][]string, except bool) {
		names := slices.AppendSeq(slices.Collect(maps.Keys(values)), maps.Keys(patterns))
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			ignoreCase := r.IgnoreCase && slices.Contains(r.Per, name)
			conditions = append(conditions, condition{name, label.NewValues(values[name], patterns[name], ignoreCase), except})
		}
	}
	if len(r.Match)+len(r.MatchAny)+len(r.MatchPatterns) > 0 {
		wanted := map[string][]string{}
		maps.Copy(wanted, r.MatchAny)
		for name, value := range r.Match {
			wanted[name] = []string{value}
		}
		add(wanted, r.MatchPatterns, false)
	}
	if len(r.Except)+len(r.ExceptPatterns) > 0 {
		add(r.Except, r.ExceptPatterns, true)
	}
	return conditions
}

// unmet returns the first condition that keeps the rule from a request, or nil.
func (r *rule) unmet(req *Request) *condition {
	for i := range r.conditions {
		if c := &r.conditions[i]; c.values.Has(req.label(c.label)) == c.except {
			return c
		}
	}
	return nil
}

// keyFor reports whether a rule on the request's resource applies, and to which budget.
func (r *rule) keyFor(req *Request) (key string, applies bool) {
	if r.unmet(req) != nil {
		return "", false
	}
	if len(r.Per) == 0 {
		return "", true
	}
	key = r.key(req)
	r.labels.note(key)
	return key, r.takes(key)
}

// find is keyFor for a request that is only asked about, and leaves no trace.
func (r *rule) find(req *Request) (key string, applies bool) {
	key = r.key(req)
	return key, r.unmet(req) == nil && r.takes(key)
}

func (r *rule) takes(key string) bool { return key != "" || r.IfMissing != rules.IfMissingSkip }

// key returns the key that a request's labels make, whether or not the rule
// applies to it. It is "" if a label is missing, or the rule has no `per`.
func (r *rule) key(req *Request) string {
	if len(r.Per) == 1 {
		return r.Keys.One(req.label(r.Per[0]))
	}
	var buffer [8]string
	values := buffer[:0]
	for _, name := range r.Per {
		values = append(values, req.label(name))
	}
	return r.Keys.Join(values)
}
