package lint

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/httplabel"
	"github.com/sluice/sluice/internal/label"
	"github.com/sluice/sluice/internal/spell"
)

// This file knows the labels that are taken from a request, and how their values are written.

const hasQuery = `has a query, which the label "path" lacks; name a parameter as query.NAME`

// labelAdvice finds a near miss of those labels.
func labelAdvice(name string) string {
	const unfilled = "is not one that the middleware fills"
	switch kind, key, _ := strings.Cut(name, "."); {
	case pasted(name) != "":
		return pasted(name)
	case key == "" && name != kind && slices.Contains([]string{"header", "query", "cookie"}, kind):
		return unfilled + "; write " + name + "NAME"
	case kind == "header" && (strings.Contains(key, " ") || strings.HasSuffix(key, ":")):
		return unfilled + ", since the name of a header has no space or colon"
	case key == "" && strings.Contains(name, " "):
		return "is one label; write several as a list: [a, b]"
	}
	for _, known := range []string{"method", "path", "host", label.IP} {
		if name != known && strings.EqualFold(name, known) {
			return meant(unfilled, known)
		}
	}
	end := strings.IndexAny(name, ".:")
	if end < 0 || end == len(name)-1 {
		return ""
	}
	for _, known := range []string{"header", "query", "cookie"} {
		if filled := known + "." + name[end+1:]; name != filled && spell.Alike(name[:end], known) {
			return meant(unfilled, filled)
		}
	}
	return ""
}

// requestAdvice finds a value that no request would give its label.
func requestAdvice(name, value string) string {
	switch {
	case name == label.IP && !isRange(value):
		return "is neither one address nor a range such as 10.0.0.0/24, so it is compared as text"
	case name == "method" && strings.ContainsAny(value, ",| "), name == "origin" && strings.Contains(value, ","):
		return oneValue
	case name == "method" && !isMethod(value) && isMethod(strings.ToUpper(value)):
		return meant("is not how a request spells its method", strings.ToUpper(value))
	case name == "host" && !isRange(value):
		return hostAdvice(value)
	case name == "path":
		return pathAdvice(value)
	}
	return ""
}

// requestPatternAdvice finds a pattern that matches no value that a request would give its label.
func requestPatternAdvice(name, pattern string) string {
	switch name {
	case "method":
		written, folded := label.NewPattern(pattern), label.NewPattern("(?i:"+pattern+")")
		if methods := knownMethods(); !slices.ContainsFunc(methods, written.Matches) && slices.ContainsFunc(methods, folded.Matches) {
			return "matches no method, since a request spells those in capitals"
		}
	case "path":
		return pathPatternAdvice(pattern)
	case "host":
		if text := requiredText(pattern); text != strings.ToLower(text) || strings.Count(text, ":") == 1 {
			return `can never match, since the label "host" is in lower case and has no port; header.Host has the text as it was sent`
		}
	}
	return ""
}

func pathPatternAdvice(pattern string) string {
	var start string
	if re, err := regexp.Compile(strings.TrimPrefix(pattern, "^")); err == nil {
		start, _ = re.LiteralPrefix()
	}
	switch {
	case start != "" && start[0] != '/':
		return `can never match, since it must match the whole path, which begins with "/"`
	case strings.Contains(start, "?"):
		return hasQuery
	case strings.Contains(start, "/{"):
		return `is an RE2 expression, in which "{" stands for itself; write [^/]+ for any one segment`
	}
	return ""
}

func hostAdvice(value string) string {
	if strings.HasPrefix(value, ".") {
		return "is an exact text; for many hosts, write {pattern: ...}"
	}
	host := value
	if u, err := url.Parse(value); err == nil && u.Host != "" {
		host = u.Host
	}
	if host = httplabel.Host(host); host != value {
		return meant("is not how the middleware writes a host", host)
	}
	return ""
}

func pathAdvice(value string) string {
	decoded, err := url.PathUnescape(value)
	if err != nil {
		decoded = value
	}
	switch clean := httplabel.Path(decoded); {
	case strings.Contains(value, "?"):
		return hasQuery
	case strings.HasPrefix(value, "^") || strings.Contains(value, "/{") || strings.Contains(value, "/:"):
		return "is an exact text; for many paths, write {pattern: ...}"
	case clean != value:
		return meant("is not how the middleware writes a path", clean)
	}
	return ""
}
