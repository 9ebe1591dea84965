package lint

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/label"
	"github.com/sluice/sluice/rules"
)

// reach tells which values of a label get past a rule's pattern, match and except.
type reach struct {
	*rules.Rule
	resources     *label.Values
	match, except map[string]*label.Values
}

func newReach(r *rules.Rule) reach {
	if len(r.Overrides) == 0 && len(r.Match)+len(r.MatchAny) == 0 {
		return reach{} // nothing will be asked, so no pattern is compiled
	}
	s := reach{r, label.NewValues(nil, []string{r.Pattern}, r.IgnoreCase), map[string]*label.Values{}, map[string]*label.Values{}}
	for _, name := range slices.Concat(r.Per, sortedKeys(r.Match), sortedKeys(r.MatchAny)) {
		ignoreCase := r.IgnoreCase && slices.Contains(r.Per, name)
		if wanted := s.wanted(name); len(wanted)+len(r.MatchPatterns[name]) > 0 {
			s.match[name] = label.NewValues(wanted, r.MatchPatterns[name], ignoreCase)
		}
		if len(r.Except[name])+len(r.ExceptPatterns[name]) > 0 {
			s.except[name] = label.NewValues(r.Except[name], r.ExceptPatterns[name], ignoreCase)
		}
	}
	return s
}

// wanted returns the values that match lists for a label.
func (s reach) wanted(name string) []string {
	if value, ok := s.Match[name]; ok {
		return []string{value}
	}
	return s.MatchAny[name]
}

// exceptsAll reports that except skips everything that match takes for a label.
func (s reach) exceptsAll(name string) bool {
	kept := func(value string) bool { return !s.except[name].Has(value) }
	return s.match[name] != nil && len(s.MatchPatterns[name]) == 0 && !slices.ContainsFunc(s.wanted(name), kept)
}

// overrideAdvice finds an override for a key that the rule never sees.
func (s reach) overrideAdvice(values []string) string {
	for i, value := range values {
		name := s.Per[i]
		several := isRange(value) && strings.Contains(value, "/") // match may take a part of it
		switch match, except := s.match[name], s.except[name]; {
		case name == label.Resource && s.Pattern != "" && !s.resources.Has(value):
			return fmt.Sprintf("never applies, since the rule does not select the resource %q", value)
		case match != nil && !several && !match.Has(value):
			return fmt.Sprintf("never applies, since match does not take %q", value)
		case except != nil && except.Has(value):
			return fmt.Sprintf("never applies, since except skips %q", value)
		}
	}
	return ""
}
