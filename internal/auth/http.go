package auth

import (
	"cmp"
	"encoding/json"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// TokenHeader carries a token in place of "Authorization: Bearer". It is for
// proxies, whose requests bring the end user's Authorization header along.
const TokenHeader = "Sluice-Token"

// Middleware identifies the caller of each request, for the handlers of next to
// check with [Require]. Handlers that do not call it are public.
//
// A browser reaches loopback, and presents its certificate, on behalf of any
// page. So a request from another origin has no role unless it brings a token,
// and an open node on loopback does not answer to names that are not its own.
func (g *Guard) Middleware(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if g.anyone != nil && !g.ownHost(r.Host) {
			HTTPError(w, status.Errorf(codes.PermissionDenied,
				"this node does not answer to the name %.255q; call it by its address, or allow the name with --hosts (Hosts in Go)", hostName(r.Host)))
			return
		}
		c := g.identifyRequest(r)
		accountRequest(r, c)
		next.ServeHTTP(w, r.WithContext(withCaller(r.Context(), c)))
	})
}

func (g *Guard) identifyRequest(r *http.Request) *caller {
	token := cmp.Or(r.Header.Get(TokenHeader), bearer(r.Header.Get("Authorization")))
	basic := false
	if token == "" && proxied(r) {
		// Traefik can send a secret to its auth server only as a password.
		_, token, basic = r.BasicAuth()
	}
	c := g.identify(token, r.TLS)
	switch {
	case !basic && (!c.ambient || !crossOrigin(r)):
		return c
	case proxied(r):
		return c.asClient()
	}
	return &caller{refusal: status.Error(codes.PermissionDenied, "a web page of another origin may not call this node")}
}

// ownHost tells the node's names from one that a stranger's DNS points at it.
func (g *Guard) ownHost(host string) bool {
	if g.anyHost {
		return true
	}
	name := hostName(host)
	if name == "" || name == "localhost" || strings.HasSuffix(name, ".localhost") || slices.Contains(g.hosts, name) {
		return true
	}
	_, err := netip.ParseAddr(name)
	return err == nil
}

func hostName(hostPort string) string {
	host, _, err := net.SplitHostPort(hostPort)
	if err != nil {
		host = strings.Trim(hostPort, "[]")
	}
	return strings.TrimSuffix(strings.ToLower(host), ".")
}

// crossOrigin differs from http.CrossOriginProtection in covering GET too.
func crossOrigin(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site != "same-origin" && site != "none"
	}
	origin := r.Header.Get("Origin")
	if origin == "" {
		return false
	}
	u, err := url.Parse(origin)
	return err != nil || !strings.EqualFold(u.Host, r.Host)
}

// proxied recognises the request in which a forward-auth proxy asks about a
// browser's request, whose Origin it copies. A page cannot add the header
// without a CORS preflight, which a node never grants. A reverse proxy in front
// of the node adds it too, so it earns no more than a client's GET.
func proxied(r *http.Request) bool {
	return (r.Method == http.MethodGet || r.Method == http.MethodHead) && r.Header.Get("X-Forwarded-For") != ""
}

// HTTPError writes an error of [Require] as 401 or 403, and any other as 500,
// with the body {"error": "..."}.
func HTTPError(w http.ResponseWriter, err error) {
	s := status.Convert(err)
	code := http.StatusInternalServerError
	switch s.Code() {
	case codes.Unauthenticated:
		code = http.StatusUnauthorized
		w.Header().Set("WWW-Authenticate", `Bearer realm="sluice"`)
	case codes.PermissionDenied:
		code = http.StatusForbidden
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(map[string]string{"error": s.Message()}) // fails only if the caller has gone
}
