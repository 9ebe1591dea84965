package httpflow

import (
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/label"
	"github.com/sluice/sluice/rules"
)

// route returns the pattern of a request's route, and the handler that is to serve it.
func (h *handler) route(r *http.Request) (pattern string, next http.Handler) {
	if h.routes != nil {
		_, pattern = find(h.routes, r)
		return pattern, h.next
	}
	mux, ok := h.next.(*http.ServeMux)
	if !ok {
		return r.Pattern, h.next
	}
	next, pattern = find(mux, r)
	// Only the mux can set path values, or clear those of an outer mux. Where
	// there are none, it is spared a second search.
	if pattern == "" || r.Pattern != "" || r.RequestURI == "*" || strings.IndexByte(pattern, '{') >= 0 {
		return pattern, mux
	}
	r.Pattern = pattern
	return pattern, next
}

// name returns the resource of a request on a route. A HEAD costs a handler what a
// GET does, so it is named as one, unless its route or an entry of the rules is
// for HEAD in particular.
func (h *handler) name(req flow.Request, method, pattern string) string {
	if method != http.MethodHead {
		return routeName(method, pattern)
	}
	asGet := routeName(http.MethodGet, pattern)
	route, takesGet := strings.CutPrefix(asGet, http.MethodGet+" ")
	if !takesGet {
		return asGet
	}
	own := http.MethodHead + " " + route
	req.Resource = asGet
	forGet := h.ctl.Matches(req)
	req.Resource = own
	forHead := h.ctl.Matches(req)
	onlyHead, onlyGet := without(forHead, forGet), without(forGet, forHead)
	onlyHead = slices.DeleteFunc(onlyHead, func(m flow.Match) bool { return m.Default || exceptsGet(m.Rule, asGet) })
	// A shadow changes no decision, so it cannot take HEAD away from what is enforced for GET.
	enforced := func(m flow.Match) bool { return m.Rule == nil || !m.Rule.Shadow }
	if slices.ContainsFunc(onlyHead, enforced) || (len(onlyHead) > 0 && !slices.ContainsFunc(onlyGet, enforced)) {
		return own
	}
	return asGet
}

// exceptsGet reports a rule that applies to a HEAD only because its except names the GET.
func exceptsGet(r *rules.Rule, asGet string) bool {
	if r == nil || r.Pattern == "" || len(r.Except[label.Resource])+len(r.ExceptPatterns[label.Resource]) == 0 {
		return false
	}
	_, matchesResource := r.Match[label.Resource]
	matchesResource = matchesResource || len(r.MatchAny[label.Resource])+len(r.MatchPatterns[label.Resource]) > 0
	return !matchesResource && label.NewPattern(r.Pattern).Matches(asGet)
}

func without(matches, others []flow.Match) []flow.Match {
	return slices.DeleteFunc(slices.Clone(matches), func(m flow.Match) bool {
		return slices.ContainsFunc(others, func(other flow.Match) bool { return other.Name == m.Name })
	})
}

// find is mux.Handler, with a pattern that is never made from the path.
func find(mux *http.ServeMux, r *http.Request) (http.Handler, string) {
	next, pattern := mux.Handler(r)
	if r.Method == http.MethodConnect && pattern == path.Clean(r.URL.Path)+"/" {
		// For a CONNECT that it would redirect, the mux gives the new path.
		return next, ""
	}
	return next, pattern
}

func routeName(method, pattern string) string {
	// A pattern's own method wins.
	if end := strings.IndexFunc(pattern, blank); end > 0 {
		rest := strings.TrimLeftFunc(pattern[end:], blank)
		if pattern[end] == ' ' && len(rest) == len(pattern)-end-1 {
			return pattern
		}
		return pattern[:end] + " " + rest
	}
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch,
		http.MethodDelete, http.MethodConnect, http.MethodOptions, http.MethodTrace:
	default:
		method = "OTHER" // a client can make up any number of methods
	}
	if pattern == "" {
		pattern = "*"
	}
	return method + " " + pattern
}

func blank(c rune) bool { return c == ' ' || c == '\t' }
