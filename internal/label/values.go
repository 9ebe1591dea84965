package label

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Values is what a match, an except or an access list names for one label:
// texts, address ranges and patterns. It is not changed once made.
type Values struct {
	ignoreCase bool
	texts      map[string]struct{}
	v4, v6     ranges
	patterns   []Pattern
}

// NewValues takes patterns that are valid.
func NewValues(values, patterns []string, ignoreCase bool) *Values {
	v := &Values{ignoreCase: ignoreCase, texts: map[string]struct{}{}}
	var v4, v6 []span
	for _, value := range values {
		switch p, isRange := ParseRange(value); {
		case !isRange && ignoreCase:
			v.texts[fold(value)] = struct{}{}
		case !isRange:
			v.texts[value] = struct{}{}
		case p.Addr().Is4():
			v4 = append(v4, spanOf(p))
		default:
			v6 = append(v6, spanOf(p))
		}
	}
	v.v4, v.v6 = newRanges(v4), newRanges(v6)
	for _, text := range patterns {
		if ignoreCase {
			text = "(?i:" + text + ")"
		}
		v.patterns = append(v.patterns, NewPattern(text))
	}
	return v
}

// Has reports whether a label's value is among them. A missing one never is.
func (v *Values) Has(value string) bool {
	if value == "" {
		return false
	}
	if v.ignoreCase {
		value = fold(value)
	}
	if _, ok := v.texts[value]; ok {
		return true
	}
	return v.hasAddress(value) || slices.ContainsFunc(v.patterns, func(p Pattern) bool { return p.Matches(value) })
}

func (v *Values) hasAddress(value string) bool {
	if len(v.v4.spans)+len(v.v6.spans) == 0 {
		return false
	}
	p, ok := parseValue(value)
	if ok && p.Addr().Is4() {
		return v.v4.holds(spanOf(p))
	}
	return ok && v.v6.holds(spanOf(p))
}

// A Pattern is an RE2 expression that must match the whole of a text.
type Pattern struct {
	prefix string         // of every text that matches
	whole  *regexp.Regexp // nil if the prefix is all that matters
}

// NewPattern takes an expression that package rules has accepted.
func NewPattern(text string) Pattern {
	if head, ok := strings.CutSuffix(text, ".*"); ok && regexp.QuoteMeta(head) == head {
		return Pattern{prefix: head}
	}
	// A dot matches a newline too, or a caller could slip past a rule by putting
	// one in a name.
	p := Pattern{whole: regexp.MustCompile(`^(?s:` + text + `)$`)}
	p.prefix, _ = p.whole.LiteralPrefix()
	return p
}

// Matches reports whether the pattern matches all of text.
func (p Pattern) Matches(text string) bool {
	return strings.HasPrefix(text, p.prefix) && (p.whole == nil || p.whole.MatchString(text))
}

// fold gives all spellings of a text that differ in letter case one form. It
// goes by way of capitals, since a letter can have two small forms.
func fold(text string) string {
	if !utf8.ValidString(text) {
		return text // mapping would make different texts equal
	}
	return strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, text)
}
