package lint

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
)

// patternAdvice finds an expression that was written as a glob, or to search a
// text and not to match the whole of it.
func patternAdvice(pattern string) string {
	head, starred := strings.CutSuffix(pattern, "*")
	methods, route, _ := strings.Cut(pattern, " ")
	switch {
	case pasted(pattern) != "":
		return pasted(pattern)
	case pattern == "^$":
		return "can never match, since an empty value counts as missing; for the requests without a label, except {pattern: .+}"
	case isRange(pattern) && strings.Contains(pattern, "/"):
		return "is an RE2 expression; a range is written without pattern"
	case strings.Contains(pattern, "/*"):
		return meant(`is an RE2 expression, in which "/*" matches only slashes`, strings.ReplaceAll(pattern, "/*", "/.*"))
	case starred && !strings.ContainsAny(head, `\[(*+?`) && !strings.HasSuffix(head, "."): // "api-*" and "user*"
		return meant(`is an RE2 expression, in which "*" repeats the character before it`, head+".*")
	case severalMethods(methods) && route != "":
		return meant(`is an RE2 expression, in which "|" divides the whole`, "("+methods+") "+route)
	case anchoredInside(pattern):
		return `can never match, since it has text before a "^" or after a "$"`
	case isPrefix(pattern):
		return meant("must match the whole text, and not only its start", pattern+".*")
	}
	return ""
}

// anchoredInside reports an expression such as "/^api/" or "GET /{$}".
func anchoredInside(pattern string) bool {
	re, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil || re.Op != syntax.OpConcat {
		return false
	}
	isText := func(part *syntax.Regexp) bool { return part.Op == syntax.OpLiteral }
	for i, part := range re.Sub {
		if part.Op == syntax.OpBeginText && slices.ContainsFunc(re.Sub[:i], isText) ||
			part.Op == syntax.OpEndText && slices.ContainsFunc(re.Sub[i:], isText) {
			return true
		}
	}
	return false
}

// isPrefix reports plain text that begins with "^" or ends with "/", and any expression that does both.
func isPrefix(pattern string) bool {
	text, anchored := strings.CutPrefix(pattern, "^")
	open := strings.HasSuffix(text, "/")
	return anchored && open || text != "" && regexp.QuoteMeta(text) == text && (anchored || open)
}

// requiredText joins the texts that every match of an expression holds in just that letter case.
func requiredText(pattern string) string {
	re, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return ""
	}
	parts := []*syntax.Regexp{re}
	if re.Op == syntax.OpConcat {
		parts = re.Sub
	}
	var text []rune
	for _, part := range parts {
		if part.Op == syntax.OpLiteral && part.Flags&syntax.FoldCase == 0 {
			text = append(text, part.Rune...)
		}
	}
	return string(text)
}
