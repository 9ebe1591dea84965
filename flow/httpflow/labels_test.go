package httpflow_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"testing"

	"github.com/sluice/sluice/flow/httpflow"
	"github.com/sluice/sluice/internal/server/door/doortest"
	"github.com/sluice/sluice/rules"
)

func TestAPushIsEnoughToLimitByAPartOfTheRequest(t *testing.T) {
	ctl := doortest.New(t, "rules: []").Ctl
	proxy := httpflow.TrustedProxies(netip.MustParsePrefix("192.0.2.0/24"))
	h := httpflow.Handler(ctl, http.HandlerFunc(nothing), proxy, httpflow.Label("header.Mine", func(*http.Request) string { return "" }))
	for match, limited := range map[string]bool{
		"method: PUT": true, "path: /b/c/": true, "host: shop.example": true, "ip: '2001:db8::7'": true,
		"header.x-key: k": true, "header.Host: 'Shop.Example.:8080'": true, "query.q: a b": true, "cookie.id: '7'": true,
		"method: GET": false, "ip: 192.0.2.1": false, "query.Q: a b": false, "header.Mine: m": false, "user: k": false,
	} {
		set, err := rules.Parse(fmt.Appendf(nil, "rules: [{pattern: .*, limit: 0/s, match: {%s}}]", match))
		if err == nil {
			err = ctl.Update(set)
		}
		if err != nil {
			t.Fatal(err)
		}
		w := serve(h, "PUT", "http://Shop.Example.:8080/a/..//%62/./c/?q=a+b&q=c",
			"X-Key", "k", "Mine", "m", "Cookie", "a=1; id=7", "X-Forwarded-For", "10.0.0.1, 2001:db8::7")
		if (w.Code == http.StatusTooManyRequests) != limited {
			t.Errorf("%s: status %d", match, w.Code)
		}
	}
}

func TestEncodedDotsDoNotLeadARequestPastARuleOnItsPath(t *testing.T) {
	const file = "access: [{resource: GET /admin/, label: path, deny: [{pattern: /admin/secret/.*}]}]"
	mux := http.NewServeMux()
	mux.HandleFunc("/admin/", nothing)
	mux.HandleFunc("/files/", nothing)
	h := httpflow.Handler(doortest.New(t, file).Ctl, mux)
	for target, want := range map[string]int{
		"/admin/secret/%2e%2e/x": http.StatusBadRequest, "/admin/secret/..%2Fx": http.StatusBadRequest,
		"/admin/x/%2E./secret/y": http.StatusForbidden, "/admin/https%3A%2F%2Fa..b%2F": http.StatusOK, "/files/..%2Fx": http.StatusOK,
	} {
		if w := serve(h, "GET", target); w.Code != want {
			t.Errorf("%s: status %d, want %d", target, w.Code, want)
		}
	}
}

func TestTheAddressCannotBeForgedByDefault(t *testing.T) {
	h := httpflow.Handler(doortest.New(t, "rules: [{pattern: .*, per: ip, limit: 1/h}]").Ctl, http.HandlerFunc(nothing))
	serve(h, "GET", "/", "X-Forwarded-For", "10.0.0.1")
	if w := serve(h, "GET", "/", "X-Forwarded-For", "10.0.0.2"); w.Code != http.StatusTooManyRequests {
		t.Errorf("status %d", w.Code)
	}
}

func TestHeadIsLimitedAsGetUnlessSomethingIsForHead(t *testing.T) {
	const get = "{name: get, resource: GET /report, limit: 0/s}"
	for _, c := range []struct {
		route, rules string
		want         int
	}{
		{"/report", get, http.StatusTooManyRequests},
		{"/report", get + ", {pattern: .*, limit: 9/s}", http.StatusTooManyRequests},
		{"/other", "{resource: 'GET *', limit: 0/s}", http.StatusTooManyRequests},
		{"/report", "{resource: HEAD /report, limit: 0/s}", http.StatusTooManyRequests},
		{"/report", get + ", {resource: HEAD /report, limit: 9/s}", http.StatusOK},
		{"/report", get + ", {resource: HEAD /report, limit: 9/s, shadow: true}", http.StatusTooManyRequests},
		{"HEAD /report", get, http.StatusOK},
		{"GET /report", get, http.StatusTooManyRequests},
		{"GET /report", "{resource: HEAD /report, limit: 0/s}", http.StatusTooManyRequests},
		{"/report", get + ", {pattern: .*, except: {resource: GET /report}, limit: 9/s}", http.StatusTooManyRequests},
		{"/report", "{pattern: .*, except: {resource: GET /report}, limit: 0/s}", http.StatusOK},
		{"/report", "{pattern: HEAD .*, except: {resource: HEAD /health}, limit: 0/s}", http.StatusTooManyRequests},
		{"/report", "{pattern: .*, match: {resource: HEAD /report}, limit: 0/s}", http.StatusTooManyRequests},
	} {
		ctl, mux := doortest.New(t, "rules: ["+c.rules+"]").Ctl, http.NewServeMux()
		mux.HandleFunc(c.route, nothing)
		for _, h := range []http.Handler{httpflow.Handler(ctl, mux), httpflow.Handler(ctl, http.HandlerFunc(mux.ServeHTTP), httpflow.Routes(mux))} {
			if w := serve(h, "HEAD", "/report"); w.Code != c.want {
				t.Errorf("route %q under %s: status %d, want %d", c.route, c.rules, w.Code, c.want)
			}
		}
	}
}

func TestADefaultBreakerIsNotForHead(t *testing.T) {
	ctl, mux := doortest.New(t, `
access: [{resource: GET /report, allow: [staff]}]
breakers:
  - {default: true, strategy: error-count, threshold: 5}
  - {resource: GET /report, strategy: error-count, threshold: 9}
`).Ctl, http.NewServeMux()
	mux.HandleFunc("/report", nothing)
	if w := serve(httpflow.Handler(ctl, mux), "HEAD", "/report"); w.Code != http.StatusForbidden {
		t.Errorf("status %d, want 403", w.Code)
	}
}
