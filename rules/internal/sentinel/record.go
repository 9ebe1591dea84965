package sentinel

import (
	"math"
	"strings"
	"time"

	"github.com/sluice/sluice/rules/internal/foreign"
	"github.com/sluice/sluice/rules/internal/words"
)

// A record is one of Sentinel's rule objects, or an object inside one.
type record struct{ *foreign.Object }

// maxAmount keeps every count exact as an integer, and every time in milliseconds
// within a Duration.
const maxAmount = 1e12

// code reads a number that stands for one of a few choices, from 0 to last.
func (r *record) code(key string, absent, last int64) int64 {
	return r.Whole(key, absent, 0, last)
}

// amount reads a count or threshold, which every rule must give.
func (r *record) amount(key string) float64 {
	r.Need(key)
	n := foreign.ValueOr(r.Object, key, 0.0)
	if n < 0 || n > maxAmount {
		r.Fail(key, "must be from 0 to %s, not %g", words.FormatNumber(maxAmount), n)
		return 0
	}
	return n
}

// span reads a time that is written as a whole number of units.
func (r *record) span(key string, unit time.Duration, absent, least int64) time.Duration {
	return time.Duration(r.Whole(key, absent, least, int64(foreign.MaxWindow/unit))) * unit
}

// only refuses the keys that Sentinel would ignore, since a mistyped one leaves
// a field at its default.
func (r *record) only(keys ...string) *record {
	r.Only(bookkeeping, keys...)
	return r
}

// object returns the object under a key that is given.
func (r *record) object(key string, keys ...string) *record {
	return (&record{r.Inner(key)}).only(keys...)
}

// objects returns the objects of an array, and none if the key is absent.
func (r *record) objects(key string, keys ...string) []*record {
	var records []*record
	for _, o := range r.List(key) {
		records = append(records, (&record{o}).only(keys...))
	}
	return records
}

// selector returns the rule's resource as an exact name or as a pattern.
func (r *record) selector() (resource, pattern string) {
	r.Need("resource")
	resource = r.Text("resource")
	if !foreign.ValueOr(r.Object, "regex", false) {
		return resource, ""
	}
	return "", r.regex("resource")
}

// regex reads one of Java's regular expressions.
func (r *record) regex(key string) string {
	pattern := r.Text(key)
	if hasClassAlgebra(pattern) {
		r.Fail(key, "RE2 reads a union or intersection of character classes differently from Java; write one plain class")
	}
	return pattern
}

// hasClassAlgebra finds [a[b]] and [a&&b], which are valid in both dialects with
// different meanings. RE2 rejects the other features that only Java has.
func hasClassAlgebra(pattern string) bool {
	inClass := false
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '\\':
			i++
		case inClass && (c == '[' || strings.HasPrefix(pattern[i:], "&&")):
			return true
		case c == '[' || c == ']':
			inClass = c == '['
		}
	}
	return false
}

// localRule starts a rule that acts per process, and keeps the counts of each
// resource apart if it is a pattern.
func (r *record) localRule() foreign.Rule {
	rule := foreign.Rule{Scope: foreign.ScopeLocal}
	if rule.Resource, rule.Pattern = r.selector(); rule.Pattern != "" {
		rule.Per = []string{resourceLabel}
	}
	return rule
}

// wholeAboveOne drops the fraction that Sentinel's comparisons ignore. Below 1
// that would refuse everything, so there the fraction keeps its average.
func wholeAboveOne(count float64) float64 {
	if count > 1 {
		return math.Floor(count)
	}
	return count
}
