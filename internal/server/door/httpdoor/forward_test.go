package httpdoor_test

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/server/door/doortest"
	"github.com/sluice/sluice/rules"
)

func check(h http.Handler, query string, headers ...string) *httptest.ResponseRecorder {
	return send(h, http.MethodGet, "/v1/forward-auth?"+query, "", append([]string{"X-Forwarded-For", "192.0.2.1"}, headers...)...)
}

func TestForwardAuthLabels(t *testing.T) {
	h := doors(doortest.Open(t), doortest.New(t, `
rules:
  - {resource: by-address, per: ip, limit: 1/m}
  - {resource: by-user, per: user, match: {plan: free}, limit: 2/m}
access:
  - {resource: by-user, label: user, deny: [mallory]}
`))
	const byAddress = "resource=by-address&address=ip"
	expect(t, check(h, byAddress), 200, "")
	expect(t, check(h, byAddress), 429, "Too Many Requests")
	expect(t, check(h, byAddress, "X-Forwarded-For", "198.51.100.7, 192.0.2.1"), 429, "")
	expect(t, check(h, byAddress, "X-Forwarded-For", "192.0.2.1, 192.0.2.2"), 200, "")

	const byUser = "resource=by-user&count=2&header.user=x-user&label.plan="
	long := strings.Repeat("j", 4000)
	for _, user := range []string{"alice", long + "1", long + "2", "\xff"} {
		expect(t, check(h, byUser+"free", "X-User", user), 200, "")
		expect(t, check(h, byUser+"free", "X-User", user), 429, "")
	}
	expect(t, check(h, byUser+"paid", "X-User", "alice"), 200, "")
	expect(t, check(h, byUser+"paid", "X-User", "mallory"), 403, "Forbidden")
}

func TestForwardAuthTakesTheLastAddressOfALoadBalancersHeader(t *testing.T) {
	h := doors(doortest.Open(t), doortest.New(t, `
rules: [{resource: a, per: ip, limit: 1/h}]
access: [{resource: a, label: ip, deny: [203.0.113.0/24]}]
`))
	const query = "resource=a&header.ip=x-client"
	expect(t, check(h, query, "X-Client", "198.51.100.1"), 200, "")
	expect(t, check(h, query, "X-Client", "10.0.0.1, 198.51.100.1"), 429, "")
	expect(t, check(h, query, "X-Client", "10.0.0.1, 203.0.113.4"), 403, "")

	r, w := httptest.NewRequest(http.MethodGet, "http://localhost/v1/forward-auth?"+query, nil), httptest.NewRecorder()
	r.Header = http.Header{"X-Forwarded-For": {"192.0.2.1"}, "X-Client": {"10.0.0.2", "198.51.100.1"}}
	h.ServeHTTP(w, r)
	expect(t, w, 429, "")
}

func TestForwardAuthFillsTheLabelsThatRulesName(t *testing.T) {
	node := doortest.New(t, "rules: []")
	h := doors(doortest.Open(t), node)
	request := []string{
		"X-Forwarded-Method", "PUT", "X-Forwarded-Host", "Shop.Example:8443", "X-Forwarded-Uri", "//a/../%62?q=1#c",
		"Cookie", "c=2", "X-User", "3",
	}
	for label, value := range map[string]string{
		"method": "PUT", "host": "shop.example", "path": "/b", "ip": "192.0.2.1", "query.q": "1", "cookie.c": "2",
		"header.x-user": "3", "header.Host": "Shop.Example:8443", "x": "Shop.Example:8443",
	} {
		update(t, node, "access: [{resource: a, label: "+label+", allow: ['"+value+"']}]")
		expect(t, check(h, "resource=a&header.x=Host", request...), 200, "")
	}

	update(t, node, "access: [{resource: a, label: path, deny: [{pattern: /admin/.*}]}]")
	expect(t, check(h, "resource=a", "X-Forwarded-Uri", "/admin/%zz"), 403, "")
	expect(t, check(h, "resource=a", "X-Forwarded-Uri", "/x/%2e%2e/admin/y"), 403, "")
	expect(t, check(h, "resource=a", "X-Forwarded-Uri", "/admin/%2e%2e/y"), 400, "")
	expect(t, check(h, "resource=other", "X-Forwarded-Uri", "/admin/%2e%2e/y"), 200, "")

	update(t, node, "access: [{resource: a, label: header.sluice-token, deny: [{pattern: .+}]}]")
	expect(t, check(h, "resource=a", auth.TokenHeader, doortest.Token), 200, "")
}

func update(t *testing.T, node *doortest.Node, file string) {
	t.Helper()
	set, err := rules.Parse([]byte(file))
	if err == nil {
		err = node.Ctl.Update(set)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestSentinelGatewayRulesThroughForwardAuth(t *testing.T) {
	dir := t.TempDir()
	groups, gateway := filepath.Join(dir, "groups.json"), filepath.Join(dir, "gateway.json")
	write(t, groups, `[{"apiName": "cart", "predicateItems": [{"pattern": "/cart/**", "matchStrategy": 1}]}]`)
	write(t, gateway, `[{"resource": "cart", "resourceMode": 1, "count": 1, "paramItem": {"parseStrategy": 3, "fieldName": "user"}}]`)
	set, err := rules.Load(groups, gateway)
	if err != nil {
		t.Fatal(err)
	}
	h := doors(doortest.Open(t), doortest.New(t, string(set.YAML())))
	for _, step := range []struct {
		target string
		want   int
	}{{"/cart?user=a", 200}, {"/cart/7?user=a", 429}, {"/cart?user=b", 200}, {"/carton?user=a", 200}, {"/cart", 200}, {"/cart", 200}} {
		expect(t, check(h, "resource=any-route", "X-Forwarded-Uri", step.target), step.want, "")
	}
}

func TestForwardAuthServesABurstAsLimitReqDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := doors(doortest.Open(t), doortest.NewOnTheClock(t, "rules: [{resource: a, limit: 1r/s, mode: leaky-bucket, burst: 30, delay: 5}]"))
		start := time.Now()
		var checks sync.WaitGroup
		for range 28 {
			checks.Go(func() { expect(t, check(h, "resource=a"), 200, "") })
		}
		checks.Wait()
		if took := time.Since(start); took != 22*time.Second {
			t.Errorf("the checks took %v, want 22s", took)
		}
	})
}

func TestForwardAuthWaitsInEachStyle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := doors(doortest.Open(t), doortest.NewOnTheClock(t, "rules: [{resource: a, limit: 1/8s, mode: throttling, max_wait: 1m}]"))
		start := time.Now()
		expect(t, check(h, "resource=a&wait=redirect"), 200, "")
		redirect := check(h, "resource=a&wait=redirect")
		expect(t, redirect, 303, "")
		refused := check(h, "resource=a&max_wait=15s") // its turn is 16 s away
		if expect(t, refused, 429, ""); refused.Header().Get("Retry-After") == "" || time.Since(start) != 0 {
			t.Errorf("refused after %v with %v", time.Since(start), refused.Header())
		}
		expect(t, send(h, http.MethodGet, redirect.Header().Get("Location"), ""), 200, "")
		if w := check(h, "resource=a&wait=body"); w.Code != 200 || !w.Flushed || time.Since(start) != 16*time.Second {
			t.Errorf("got %d after %v, flushed: %t", w.Code, time.Since(start), w.Flushed)
		}
		expect(t, send(h, http.MethodGet, "/v1/wait/600001", ""), 400, "from 0 to 600000")
	})
	expect(t, send(doors(doortest.Guarded(t), doortest.New(t, "rules: []")), http.MethodGet, "/v1/wait/1", ""), 401, "")
}

func TestForwardAuthDoesNotPretendToHoldSlots(t *testing.T) {
	node := doortest.New(t, "rules: [{name: slots, resource: a, limit: 1, mode: concurrency}]")
	w := check(doors(doortest.Open(t), node), "resource=a")
	if w.Code != 200 || w.Header().Get("RateLimit-Policy") != "" || !strings.Contains(node.Alerted("slots"), "forward auth") {
		t.Errorf("got %d %v, and the alert %q", w.Code, w.Header(), node.Alerted("slots"))
	}
}

func TestForwardAuthNamesAMistakeInTheConfiguration(t *testing.T) {
	h := doors(doortest.Open(t), doortest.New(t, "rules: [{resource: a, limit: 1/s}]"))
	for query, cause := range map[string]string{
		"":                                  "resource is required",
		"resource=a&resource=b":             "given 2 times",
		"resource=a&user=bob":               "unknown parameter",
		"resource=a&label.=x":               "unknown parameter",
		"resource=a&count=two":              "not a whole number",
		"resource=a&label.u=1&header.u=X-U": "two parameters",
		"resource=a&address=u&header.u=X-U": "two parameters",
		"resource=a&wait=poll":              "use hold, redirect or body",
		"resource=a&max_wait=1h":            "from 1s to 10m",
		"resource=%zz":                      "the query",
		"resource=%ff":                      "not UTF-8",
	} {
		expect(t, check(h, query), 400, cause)
	}
	expect(t, check(h, "resource=a&address=ip", "X-Forwarded-For", "unix:"), 400, "not an IP address")
	expect(t, send(h, http.MethodGet, "/v1/forward-auth?resource=a", ""), 400, "X-Forwarded-For")
	expect(t, check(h, "resource=a"), 200, "")
}

func TestForwardAuthTellsTheProxyFromTheEndUser(t *testing.T) {
	node := doortest.New(t, "{namespace: shop, rules: [{resource: a, limit: 9/s}]}")
	const query = "namespace=shop&resource=a"
	endUser := []string{"Authorization", "Bearer of-the-application", "Origin", "https://example.com", "Sec-Fetch-Site", "cross-site"}
	expect(t, check(doors(doortest.Open(t), node), query, endUser...), 200, "")

	h := doors(doortest.Guarded(t), node)
	expect(t, check(h, query, endUser...), 401, "")
	expect(t, check(h, query, append(endUser, auth.TokenHeader, doortest.Token)...), 200, "")
	expect(t, check(h, "resource=a", auth.TokenHeader, doortest.Token), 403, "")
}
