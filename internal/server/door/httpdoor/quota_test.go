package httpdoor_test

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestUsageSpendsNothing(t *testing.T) {
	c := newClient(t, "rules: [{name: month, resource: chat, per: tenant, limit: 1000/month, timezone: Europe/Berlin}]")
	for range 2 {
		c.post("/v1/acquire", chat(`"peek": true, "count": 1000`), 200, "")
		c.post("/v1/usage", chat(`"count": 5`), 200,
			`{"rules":[{"rule":"month","key":"acme","limit":1000,"window":"month","used":0,"remaining":1000,"resets_at":"2030-01-31T23:00:00Z"}],"source":"local"}`)
	}
	c.post("/v1/usage", `{"resource": "none"}`, 200, `"rules":[]`)
}

func TestAKeyHasOneCountWhateverItsLimit(t *testing.T) {
	c := newClient(t, "rules: [{name: month, resource: chat, per: tenant, limit: 10/month, tiers: {label: plan, limits: {pro: 100/month}}}]")
	c.admitted(chat(`"count": 10`))
	c.post("/v1/acquire", chat(`"limits": {"month": null}`), 429, `"reason":"limit"`)
	c.post("/v1/acquire", `{"resource": "chat", "labels": {"tenant": "acme", "plan": "pro"}}`, 200, `"remaining":89`)
	own := c.post("/v1/acquire", chat(`"limits": {"month": 50}`), 200, `"remaining":38`)
	if got := own.Header().Get("RateLimit-Policy"); !strings.HasPrefix(got, `"month";q=50;`) {
		t.Errorf("RateLimit-Policy is %s", got)
	}
	c.post("/v1/usage", chat(`"limits": {"month": 50}`), 200, `"limit":50,"window":"month","used":12,"remaining":38`)
}

func TestWhatCanNeverFitHasNoTimeToRetry(t *testing.T) {
	c := newClient(t, "rules: [{name: ten, resource: a, limit: 10/m}, {name: none, resource: b, limit: 0/m}]")
	for _, body := range []string{`{"resource": "a", "count": 11}`, `{"resource": "b"}`} {
		w := c.post("/v1/acquire", body, 429, `"retry_after_ms":0,`)
		expect(t, w, 429, `"reason":"too-large"`)
		if h := w.Header(); h.Get("Retry-After") != "" || h.Get("RateLimit") != "" || h.Get("RateLimit-Policy") == "" {
			t.Errorf("%s: the headers are %v", body, h)
		}
	}
}

func TestAnUnknownTimeZoneIsNamed(t *testing.T) {
	c := newClient(t, "rules: [{resource: a, per: user, limit: 10/month, timezone_label: tz}]")
	for _, route := range []string{"/v1/acquire", "/v1/charge", "/v1/usage"} {
		c.post(route, `{"resource": "a", "labels": {"user": "ann", "tz": "Europe/Berlim"}}`, 400, "Europe/Berlim")
	}
}

func TestABanIsToldWithItsEnd(t *testing.T) {
	c := newClient(t, "rules: [{name: login, resource: chat, per: tenant, limit: 1/s, ban: 15m}]")
	c.admitted(chat())
	c.post("/v1/acquire", chat(), 429, `"retry_after_ms":900000`)
	c.Advance(time.Minute)
	h := c.post("/v1/acquire", chat(), 429, `"reason":"blocked"`).Header()
	if h.Get("Retry-After") != "840" || h.Get("RateLimit") != `"login";r=0;t=840` {
		t.Errorf("the headers are %v", h)
	}
	c.post("/v1/usage", chat(), 200, `"blocked_until":"2030-01-01T00:15:00Z"`)
}

func TestRequestsStandOrFallTogether(t *testing.T) {
	c := newClient(t, "rules: [{name: a, resource: a, limit: 10/h, mode: fixed-window}, {name: b, resource: b, limit: 2/m, mode: fixed-window}]")
	const both = `{"requests": [{"resource": "a", "count": 4}, {"resource": "b", "count": 2}]}`
	c.post("/v1/acquire", both, 200, `{"allowed":true,"wait_ms":0,"remaining":0,"retry_after_ms":0,"rule":"b","source":"local","decisions":[{"allowed":true,"wait_ms":0,"remaining":6,`)
	refused := c.post("/v1/acquire", both, 429, `{"allowed":false,"wait_ms":0,"remaining":0,"retry_after_ms":60000,"rule":"b","source":"local","reason":"limit","decisions":[`)
	if strings.Contains(refused.Body.String(), `"allowed":true`) || refused.Header().Get("Retry-After") != "60" {
		t.Errorf("got %v %s", refused.Header(), refused.Body)
	}
	c.used(both, 4, 2)
	c.post("/v1/acquire", `{"requests": [{"resource": "b"}, {"resource": "a", "count": 7}]}`, 429, `{"allowed":false,"wait_ms":0,"remaining":6,"retry_after_ms":3600000,"rule":"a"`)
	c.post("/v1/acquire", `{"requests": [{"resource": "b"}, {"resource": "a", "count": 11}]}`, 429, `"rule":"a","source":"local","reason":"too-large","decisions"`)
	c.post("/v1/acquire", `{"requests": [{"resource": "a", "count": 4}, {"resource": "a", "count": 4}]}`, 429, "")

	peeked := c.post("/v1/acquire", `{"peek": true, `+both[1:], 429, `"rule":"b"`)
	if strings.Contains(peeked.Body.String(), `"allowed":true`) {
		t.Errorf("got %s", peeked.Body)
	}
	c.post("/v1/charge", both, 200, "")
	c.used(both, 8, 4)
}

func TestTheNamespaceMayBeInTheQuery(t *testing.T) {
	c := newClient(t, "{namespace: llm, rules: [{name: a, resource: a, limit: 2/h}]}")
	c.post("/v1/acquire?namespace=llm", `{"resource": "a"}`, 200, `"remaining":1`)
	c.post("/v1/acquire?namespace=llm", `{"resource": "a", "namespace": "llm"}`, 200, `"remaining":0`)
	c.post("/v1/acquire?namespace=llm", `{"resource": "a"}`, 429, "")
	for _, route := range []string{"/v1/acquire", "/v1/charge", "/v1/usage"} {
		c.post(route+"?namespace=llm", `{"resource": "a", "namespace": "default"}`, 400, `both as \"default\" and as \"llm\"`)
		c.post(route+"?namespace=llm&peek=true", `{"resource": "a"}`, 400, `unknown parameter \"peek\"`)
		c.post(route+"?namespace=lml", `{"resource": "a"}`, 404, `namespace \"lml\" never had rules`)
		c.post(route, `{"resource": "a"}`, 200, "")
	}
}

func TestALaggingNodeCallsNoNamespaceUnknown(t *testing.T) {
	c := newClient(t, "rules: [{resource: a, limit: 2/h}]")
	c.Lagging = true
	c.post("/v1/acquire?namespace=llm", `{"resource": "a"}`, 200, `"source":"fallback"`)
	c.post("/v1/usage?namespace=llm", `{"resource": "a"}`, 503, "rules yet")
	c.post("/v1/charge?namespace=llm", `{"resource": "a"}`, 503, "rules yet")
}

func TestQuotaFieldsNameWhatIsWrongAndChargeNothing(t *testing.T) {
	c := newClient(t, quotaRules)
	var units []string
	for i := range 33 {
		units = append(units, fmt.Sprintf(`"u%d": 1`, i))
	}
	for body, cause := range map[string]string{
		chat(`"costs": {"tokens": -1}`):                     `costs: \"tokens\" is -1`,
		chat(`"costs": {"tokens": 1000000000000000}`):       "it must be 0 to",
		chat(`"costs": {"tokens": "12"}`):                   `a whole number from 0 to 17592186044416, not \"12\"`,
		chat(`"costs": {"": 1}`):                            "a name in costs is empty",
		chat(`"costs": {` + strings.Join(units, ",") + `}`): "costs has 33 entries",
		chat(`"limits": {"calls": -1}`):                     `limits: \"calls\" is -1`,
		chat(`"limits": {"calls": "5/m"}`):                  `not \"5/m\"`,
		chat(`"ttl": 30`):                                   `such as \"30s\"`,
		chat(`"ttl": "soon"`):                               `not \"soon\"`,
		chat(`"ttl": "-1s"`):                                "0s to 1h",
		chat(`"ttl": "2h"`):                                 "0s to 1h",
		chat(`"id": "x"`):                                   "only for a charge",
		chat(`"requests": [{"resource": "db"}]`):            "in each of them",

		`{"requests": []}`:                                                         "requests is empty",
		`{"requests": [` + chat() + `, {}]}`:                                       "requests[1]: resource is required",
		`{"requests": [` + chat(`"ttl": "1s"`) + `]}`:                              "for the whole call",
		`{"requests": [` + chat(`"namespace": "shop"`) + `]}`:                      `the namespace is \"shop\"`,
		`{"requests": [` + strings.Repeat(chat()+",", 64) + `{"resource": "db"}]}`: "65 requests",
	} {
		c.post("/v1/acquire", body, 400, cause)
	}
	c.post("/v1/charge", chat(`"peek": true`), 400, "cannot peek")
	c.used(chat(), 0, 0)
}
