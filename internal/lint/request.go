package lint

import (
	"net/url"
	"strings"

	"github.com/sluice/sluice/internal/httplabel"
	"github.com/sluice/sluice/internal/label"
	"github.com/sluice/sluice/internal/spell"
)

// This file knows the labels that are taken from a request, and how their values are written.

// labelAdvice finds a near miss of those labels.
func labelAdvice(name string) string {
	const unfilled = "is not one that the middleware fills"
	if advice := invisible(name); advice != "" {
		return advice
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
		return "is one value; write several as a list: [a, b]"
	case name == "method" && !isMethod(value) && isMethod(strings.ToUpper(value)):
		return meant("is not how a request spells its method", strings.ToUpper(value))
	case name == "host" && !isRange(value):
		return hostAdvice(value)
	case name == "path":
		return pathAdvice(value)
	}
	return ""
}

func hostAdvice(value string) string {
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
		return `has a query, which the label "path" lacks; name a parameter as query.NAME`
	case strings.HasPrefix(value, "^") || strings.Contains(value, "/{"):
		return "is an exact text; for many paths, write {pattern: ...}"
	case clean != value:
		return meant("is not how the middleware writes a path", clean)
	}
	return ""
}
