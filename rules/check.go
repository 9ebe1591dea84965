package rules

import (
	"fmt"
	"regexp/syntax"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// A checker validates the entries of one set. It keeps the first fault of the
// present entry, since later ones often follow from it, and the totals that
// bound the whole set.
type checker struct {
	field, fault string

	patterns, items, bytes int

	zones map[string]bool // those already found to exist
}

func (c *checker) fail(field, format string, args ...any) {
	if c.fault == "" {
		c.field, c.fault = field, fmt.Sprintf(format, args...)
	}
}

// require fails unless ok.
func (c *checker) require(ok bool, field, message string) {
	if !ok {
		c.fail(field, "%s", message)
	}
}

// oversize names the bound that the set as a whole has passed, if any.
func (c *checker) oversize() string {
	switch {
	case c.patterns > maxPatterns:
		return fmt.Sprintf("the set has more than %d patterns", maxPatterns)
	case c.items > maxItems:
		return fmt.Sprintf("the set has more than %d overrides and label values", maxItems)
	case c.bytes > maxText:
		return fmt.Sprintf("the set has more than %d MiB of names and values", maxText>>20)
	}
	return ""
}

func (c *checker) text(field, text string, most int) {
	c.bytes += len(text)
	switch {
	case len(text) > most:
		c.fail(field, "%s is %d bytes long; the most is %d", quote(text), len(text), most)
	case strings.TrimSpace(text) == "":
		c.fail(field, "must not be blank")
	case !utf8.ValidString(text):
		c.fail(field, "%s is not UTF-8", quote(text))
	case strings.ContainsFunc(text, unicode.IsControl):
		c.fail(field, "%s has a control character", quote(text))
	}
}

// word checks a name, where a stray space would silently match nothing.
func (c *checker) word(field, text string, most int) {
	c.text(field, text, most)
	if strings.TrimSpace(text) != text {
		c.fail(field, "%s begins or ends with a space", quote(text))
	}
}

func (c *checker) value(field, value string) {
	c.items++
	c.text(field, value, maxValueBytes)
}

// choices checks the values and patterns of one label.
func (c *checker) choices(field string, values, patterns []string, most int) {
	if !c.atMost(field, len(values)+len(patterns), most, "values") {
		return
	}
	for _, v := range values {
		c.value(field, v)
	}
	for i := 0; i < len(patterns) && c.oversize() == ""; i++ {
		c.pattern(field, patterns[i])
	}
}

func (c *checker) atMost(field string, n, most int, what string) bool {
	if n > most {
		c.fail(field, "has %d %s; the most is %d", n, what, most)
	}
	return n <= most
}

func (c *checker) whole(field string, n, least, most int64) {
	if n < least || n > most {
		c.fail(field, "must be from %d to %d, not %d", least, most, n)
	}
}

func (c *checker) number(field string, n, most float64) {
	if !(n >= 0 && n <= most) {
		c.fail(field, "must be from 0 to %s, not %g", formatNumber(most), n)
	}
}

func (c *checker) duration(field string, d, least, most time.Duration) {
	if d < least || d > most {
		c.fail(field, "must be from %s to %s, not %s", formatDuration(least), formatDuration(most), formatDuration(d))
	}
}

func oneOf[T ~string](c *checker, field string, word T, known ...T) {
	if !slices.Contains(known, word) {
		c.fail(field, "%s", unknown("value", word, known))
	}
}

// name checks an explicit name. A derived one is made of checked parts.
func (c *checker) name(name string) {
	if name != "" {
		c.text("name", name, maxNameBytes)
	}
}

func (c *checker) selector(resource, pattern string) {
	switch {
	case resource != "" && pattern != "":
		c.fail("pattern", "give resource or pattern, not both")
	case resource != "":
		c.word("resource", resource, maxResourceBytes)
	case pattern != "":
		c.pattern("pattern", pattern)
	default:
		c.fail("resource", "is missing: give a resource or a pattern")
	}
}

func (c *checker) pattern(field, pattern string) {
	c.patterns++
	if c.text(field, pattern, maxResourceBytes); c.fault != "" {
		return
	}
	// Each form can hide a fault of the other: `a)(b` parses only when wrapped,
	// and an open `\Q` only when not.
	re, err := syntax.Parse(pattern, syntax.Perl)
	if err == nil {
		_, err = syntax.Parse("^(?:"+pattern+")$", syntax.Perl)
	}
	var program *syntax.Prog
	if err == nil {
		program, err = syntax.Compile(re.Simplify())
	}
	switch {
	case err != nil:
		c.fail(field, `not an RE2 expression (in which ".*" matches anything): %s`, strings.TrimPrefix(err.Error(), "error parsing regexp: "))
	case len(program.Inst) > maxPatternSize:
		c.fail(field, "compiles to %d instructions; the most is %d", len(program.Inst), maxPatternSize)
	}
}

func (c *checker) namespace(name string) {
	c.text("namespace", name, maxNamespaceBytes)
	odd := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	if first, _ := utf8.DecodeRuneInString(name); odd(first) ||
		strings.ContainsFunc(name, func(r rune) bool { return odd(r) && !strings.ContainsRune("-_./:", r) }) {
		c.fail("namespace", `%s must begin with a letter or digit, and hold only those, "-", "_", ".", "/" and ":"`, quote(name))
	}
}
