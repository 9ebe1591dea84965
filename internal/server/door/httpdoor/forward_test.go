package httpdoor_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/server/door/doortest"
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

func TestForwardAuthHoldsAQueuedCheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := doortest.New(t, "rules: [{resource: a, limit: 1/8s, mode: throttling, max_wait: 1m}]")
		var err error
		if node.Ctl, err = flow.New(node.Ctl.Rules()); err != nil { // on the bubble's clock
			t.Fatal(err)
		}
		h := doors(doortest.Open(t), node)
		start := time.Now()
		expect(t, check(h, "resource=a"), 200, "")
		expect(t, check(h, "resource=a"), 200, "")
		node.Ctl.Reserve(t.Context(), flow.Request{Resource: "a"})
		expect(t, check(h, "resource=a"), 429, "") // its turn is 16 s away
		if took := time.Since(start); took != 8*time.Second {
			t.Errorf("the checks took %v, want 8s", took)
		}
	})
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
