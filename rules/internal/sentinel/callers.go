package sentinel

import (
	"regexp"
	"slices"

	"github.com/sluice/sluice/rules/internal/foreign"
	"github.com/sluice/sluice/rules/internal/words"
)

// callers remembers the limitApp of flow rules, because "other" means the
// origins that no rule of the resource names.
type callers struct {
	origins  map[selection][]string // that flow rules name
	named    []selection            // the keys of origins, in order
	others   []otherRule
	compiled map[string]*regexp.Regexp
}

type otherRule struct {
	selection
	rule *foreign.Rule
	at   foreign.Place
}

func (c *callers) note(caller string, s selection, rule *foreign.Rule, at foreign.Place) {
	switch caller {
	case EveryCaller:
	case otherCallers:
		c.others = append(c.others, otherRule{s, rule, at})
	default:
		if c.origins == nil {
			c.origins = map[selection][]string{}
		}
		if c.origins[s] == nil {
			c.named = append(c.named, s)
		}
		c.origins[s] = append(c.origins[s], caller)
	}
}

// exceptNamed makes each rule for "other" skip the origins that flow rules of its
// resource name. Every pattern must be valid.
func (c *callers) exceptNamed() (faults []*foreign.Fault) {
	patterns := slices.DeleteFunc(slices.Clone(c.named), func(s selection) bool { return s.pattern == "" })
	items := 0
	for _, other := range c.others {
		origins := slices.Clone(c.origins[other.selection])
		for _, s := range patterns {
			if other.pattern == "" && c.matches(s.pattern, other.resource) {
				origins = append(origins, c.origins[s]...)
			}
		}
		slices.Sort(origins)
		origins = slices.Compact(origins)
		if len(origins) > 0 {
			other.rule.Except = foreign.Filter{}
		}
		for _, origin := range origins {
			other.rule.Except[originLabel] = append(other.rule.Except[originLabel], foreign.Choice{Value: origin})
		}
		if items += len(origins); items > foreign.MaxItems {
			break // the set will be refused for its size
		}
		if fault := c.partialException(other, origins); fault != nil {
			faults = append(faults, fault)
		}
	}
	return faults
}

// partialException refuses a pattern for "other" if an origin is named for only
// some of the resources it matches, which "except" cannot say.
func (c *callers) partialException(other otherRule, excepted []string) *foreign.Fault {
	if other.pattern == "" {
		return nil
	}
	for _, s := range c.named {
		if s.pattern == "" && !c.matches(other.pattern, s.resource) {
			continue
		}
		for _, origin := range c.origins[s] {
			if _, found := slices.BinarySearch(excepted, origin); !found {
				return other.at.Fault("limitApp",
					`"other" would have to skip %s only where it overlaps %s, which cannot be carried over; write a rule for each resource`,
					words.Quote(origin), words.Quote(s.resource+s.pattern))
			}
		}
	}
	return nil
}

func (c *callers) matches(pattern, resource string) bool {
	if c.compiled == nil {
		c.compiled = map[string]*regexp.Regexp{}
	}
	if c.compiled[pattern] == nil {
		c.compiled[pattern] = regexp.MustCompile("^(?:" + pattern + ")$")
	}
	return c.compiled[pattern].MatchString(resource)
}
