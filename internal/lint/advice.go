package lint

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/runenames"

	"github.com/sluice/sluice/internal/label"
	"github.com/sluice/sluice/internal/spell"
)

// Each function here returns the end of a sentence about a text, or "" if the
// text raises no doubt.

const oneValue = "is one value; write several as a list: [a, b]"

func meant(why, text string) string { return fmt.Sprintf("%s; did you mean %q?", why, text) }

// invisible finds a character that looks like a space, or like nothing.
func invisible(text string) string {
	hidden := func(r rune) bool { return r != ' ' && (unicode.IsSpace(r) || unicode.Is(unicode.Cf, r)) }
	i := strings.IndexFunc(text, hidden)
	if i < 0 {
		return ""
	}
	plain := strings.Map(func(r rune) rune {
		switch {
		case !hidden(r):
			return r
		case unicode.IsSpace(r):
			return ' '
		}
		return -1
	}, text)
	r := []rune(text[i:])[0]
	return meant(fmt.Sprintf("holds a %s (%U)", strings.ToLower(runenames.Name(r)), r), strings.TrimSpace(plain))
}

// pasted finds what an editor or a template has left in a text.
func pasted(text string) string {
	const opening, closing = "“‘„", "”’“"
	if inner := strings.TrimLeft(text, opening); inner != text && strings.TrimRight(inner, closing) != inner {
		return meant("is in typographic quotes, which are part of the text", strings.TrimRight(inner, closing))
	}
	if _, rest, _ := strings.Cut(text, "${"); strings.Contains(rest, "}") {
		return "is taken as it is written, since no variable is filled in"
	}
	return invisible(text)
}

func textAdvice(text string) string {
	if advice := pasted(text); advice != "" {
		return advice
	}
	if trimmed := strings.TrimSpace(text); trimmed != text {
		return meant("begins or ends with a space", trimmed)
	}
	return ""
}

func knownMethods() []string {
	return []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "CONNECT", "OPTIONS", "TRACE", "OTHER"}
}

func isMethod(word string) bool { return slices.Contains(knownMethods(), word) }

// severalMethods reports a text such as "GET|POST".
func severalMethods(text string) bool {
	words := strings.Split(text, "|")
	return len(words) > 1 && !slices.ContainsFunc(words, func(word string) bool { return !isMethod(word) })
}

// isCatchAll reports a route such as gin's "/files/*path".
func isCatchAll(route string) bool {
	head, name, _ := strings.Cut(route, "/*")
	return name != "" && !strings.Contains(head, "*") && !strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsLetter(r) })
}

func resourceAdvice(resource string) string {
	method, route, _ := strings.Cut(resource, " ")
	tidy := strings.ToUpper(method) + " " + strings.TrimSpace(route)
	methods := strings.ReplaceAll(method, ",", "|")
	switch {
	case pasted(resource) != "":
		return pasted(resource)
	case isMethod(method) && route == "*", strings.HasPrefix(resource, "descriptor("):
		// The middleware's name for a request with no route, and those of Envoy's rules.
	case isMethod(method) && isCatchAll(route):
	case isMethod(method) && strings.HasPrefix(route, "/") && strings.Contains(route, "?"):
		return "has a query, which the name of a route lacks; match the parameter as query.NAME"
	case severalMethods(methods) && route != "":
		return fmt.Sprintf("is an exact name; for several methods, write pattern: %q", "("+methods+") "+regexp.QuoteMeta(route))
	case strings.HasPrefix(resource, "^") || strings.HasSuffix(resource, "$"):
		return fmt.Sprintf("is an exact name; for an expression, write pattern: %q", resource)
	case strings.Contains(resource, "*"):
		return fmt.Sprintf(`is an exact name, in which "*" stands for itself; did you mean pattern: %q?`, spell.GlobPattern(resource))
	case isMethod(strings.ToUpper(method)) && strings.HasPrefix(strings.TrimSpace(route), "/") && tidy != resource:
		return meant("is not written as the middleware names a route", tidy)
	}
	return ""
}

func valueAdvice(name, value string) string {
	switch advice := cmp.Or(textAdvice(value), addressAdvice(value)); {
	case advice != "":
		return advice
	case name == label.Resource && (resourceAdvice(value) == "" || !strings.Contains(value, "*")):
		return resourceAdvice(value)
	case strings.Contains(value, "*"):
		return fmt.Sprintf(`is an exact text, in which "*" stands for itself; did you mean {pattern: %q}?`, spell.GlobPattern(value))
	case !strings.HasPrefix(name, "header.") && (strings.Contains(value, ", ") || strings.Contains(value, " - ")):
		// YAML joins an item that is indented too far to the one above, with its dash.
		return oneValue
	}
	return requestAdvice(name, value)
}

func isRange(text string) bool {
	_, ok := label.ParseRange(text)
	return ok
}

// addressAdvice finds text that was meant as addresses, and is not read as those.
func addressAdvice(text string) string {
	if p, err := netip.ParsePrefix(text); err == nil && p != p.Masked() {
		return fmt.Sprintf("stands for all of %s; for one address, leave out the length", p.Masked())
	}
	if isRange(text) {
		return ""
	}
	start := text
	if end := strings.IndexAny(text, "/-, "); end >= 0 {
		start = text[:end]
	}
	likeIPv4 := strings.Trim(text, "0123456789./*") == "" && strings.Count(text, ".") >= 2 && strings.ContainsAny(text, "/*")
	if isRange(start) || likeIPv4 {
		return "is neither one address nor a range such as 10.0.0.0/24, so it is compared as text"
	}
	return ""
}

func overrideAdvice(per, values []string) string {
	for i, value := range values {
		switch advice := cmp.Or(textAdvice(value), addressAdvice(value), keyAdvice(per[i], value)); {
		case value == "":
			return "has an empty value, and a request that lacks a label has no key"
		case advice != "" && len(values) == 1:
			return advice
		case advice != "":
			return fmt.Sprintf("has the value %q, which %s", value, advice)
		case strings.Contains(value, "*") && (per[i] != label.Resource || value == "*"):
			return `names one key, in which "*" stands for itself; to give many keys another limit, use tiers, or a rule of its own with match`
		}
	}
	return ""
}

// keyAdvice is requestAdvice for a value in an override's key, where "*" has advice of its own.
func keyAdvice(name, value string) string {
	if _, isAddress := label.ParseAddress(value); isAddress || strings.Contains(value, "*") {
		return ""
	}
	return requestAdvice(name, value)
}

func tierAdvice(tier string) string {
	if strings.Contains(tier, "*") || isRange(tier) && strings.Contains(tier, "/") {
		return "is compared as text; only match, except and access lists take patterns and ranges"
	}
	return textAdvice(tier)
}
