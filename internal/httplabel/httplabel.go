// Package httplabel reads the labels that a rule can take from an HTTP request
// by naming them: method, path, host, ip, header.NAME, query.NAME and cookie.NAME.
package httplabel

import (
	"cmp"
	"net"
	"net/http"
	"net/netip"
	"net/textproto"
	"net/url"
	"path"
	"strings"

	"github.com/sluice/sluice/internal/label"
)

// Value returns the label of that name, or "" if the request lacks it or the name
// is none of those above. Of several values it returns the first, as a handler
// would read it. The ip is the request's RemoteAddr, or what X-Forwarded-For says
// as far as proxies within trusted wrote it.
func Value(r *http.Request, name string, trusted []netip.Prefix) string {
	switch name {
	case "method":
		return cmp.Or(r.Method, http.MethodGet)
	case "path":
		return Path(r.URL.Path)
	case "host":
		return Host(cmp.Or(r.Host, r.URL.Host))
	case label.IP:
		return label.Client(r.RemoteAddr, r.Header["X-Forwarded-For"], trusted)
	}
	switch kind, key, _ := strings.Cut(name, "."); {
	case key == "":
	case kind == "header":
		return Header(r, key)
	case kind == "query":
		return Query(r.URL.RawQuery, key)
	case kind == "cookie":
		return Cookie(r.Header["Cookie"], key)
	}
	return ""
}

// Header returns the first value of a header, Host included, which net/http keeps apart.
func Header(r *http.Request, name string) string {
	if strings.EqualFold(name, "Host") {
		return r.Host
	}
	return r.Header.Get(name)
}

// Query returns the first value of a parameter that package url would read, or else the
// first as it is written. That package drops what it finds malformed or too long, and
// an application that is more lenient would serve such a request without its limit.
func Query(query, name string) (malformed string) {
	for pair := range strings.SplitSeq(query, "&") {
		key, written, _ := strings.Cut(pair, "=")
		if key, err := url.QueryUnescape(key); err != nil || key != name {
			continue
		}
		value, err := url.QueryUnescape(written)
		if err == nil && !strings.Contains(pair, ";") {
			return value
		}
		malformed = cmp.Or(malformed, value, written)
	}
	return malformed
}

// Cookie returns the value of a cookie, given a request's Cookie lines. Like [Query], it
// takes one that net/http would drop if there is no other.
func Cookie(lines []string, name string) (malformed string) {
	for _, line := range lines {
		for pair := range strings.SplitSeq(line, ";") {
			key, written, _ := strings.Cut(pair, "=")
			if textproto.TrimString(key) != name {
				continue
			}
			if cookies, err := http.ParseCookie(pair); err == nil {
				return cookies[0].Value
			}
			malformed = cmp.Or(malformed, textproto.TrimString(written))
		}
	}
	return malformed
}

// Host returns the one spelling of a host: in lower case, without port or final dot.
func Host(authority string) string {
	if strings.Contains(authority, ":") {
		if host, _, err := net.SplitHostPort(authority); err == nil {
			authority = host
		}
	}
	return strings.ToLower(strings.TrimSuffix(strings.Trim(authority, "[]"), "."))
}

// Path resolves dots and repeated slashes, and keeps a final slash, as
// http.ServeMux does before it routes.
func Path(decoded string) string {
	if !strings.HasPrefix(decoded, "/") {
		decoded = "/" + decoded
	}
	clean := path.Clean(decoded)
	if clean != "/" && strings.HasSuffix(decoded, "/") {
		return clean + "/"
	}
	return clean
}

// HidesDots reports a path with a ".." segment that shows only once it is decoded.
// Routers take that for a name and file servers for a step up, so no label describes
// the request to both, and it must not be admitted on the strength of its path.
func HidesDots(u *url.URL) bool {
	return u.RawPath != "" && stepsUp(u.Path) > stepsUp(u.RawPath)
}

func stepsUp(path string) (n int) {
	for segment := range strings.SplitSeq(path, "/") {
		if segment == ".." {
			n++
		}
	}
	return n
}
