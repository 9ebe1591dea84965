package httpdoor_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/server/door"
	"github.com/sluice/sluice/internal/server/door/doortest"
	"github.com/sluice/sluice/internal/server/door/httpdoor"
)

func doors(guard *auth.Guard, node *doortest.Node) http.Handler {
	mux := http.NewServeMux()
	httpdoor.Mount(mux, door.NewLimiter(&doortest.Member{Node: node}))
	return guard.Middleware(mux)
}

// send makes a request; headers are names and values in turn.
func send(h http.Handler, method, target, body string, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, "http://localhost"+target, strings.NewReader(body))
	for i := 0; i < len(headers); i += 2 {
		r.Header.Add(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func acquire(h http.Handler, body string, headers ...string) *httptest.ResponseRecorder {
	return send(h, http.MethodPost, "/v1/acquire", body, headers...)
}

func expect(t *testing.T, w *httptest.ResponseRecorder, code int, text string) {
	t.Helper()
	if w.Code != code || !strings.Contains(w.Body.String(), text) {
		t.Errorf("got %d %.300s, want %d with %s", w.Code, w.Body, code, text)
	}
}

func TestAcquire(t *testing.T) {
	h := doors(doortest.Open(t), doortest.New(t, "rules: [{name: pay, resource: pay, per: user, limit: 3/m, mode: fixed-window}]"))
	const alice = `{"resource": "pay", "labels": {"user": "alice"}, "count": 2}`
	expect(t, acquire(h, alice), 200, `{"allowed":true,"wait_ms":0,"remaining":1,"retry_after_ms":0,"rule":"pay","source":"local"}`)
	refused := acquire(h, alice)
	expect(t, refused, 429, `"retry_after_ms":60000,"rule":"pay","source":"local","reason":"limit"}`)
	if got := refused.Header().Get("Retry-After"); got != "60" {
		t.Errorf("Retry-After is %q", got)
	}
	expect(t, acquire(h, "\ufeff{\r\n\"Resource\": \"pay\", \"labels\": {\"user\": \"bob\"}}\r\n"), 200, `"remaining":2`)
	expect(t, acquire(h, `{"resource": "other"}`), 200, `"remaining":-1,"retry_after_ms":0,"rule":""`)
}

func TestAcquireLeavesTheWaitingToTheCaller(t *testing.T) {
	h := doors(doortest.Open(t), doortest.New(t, "rules: [{resource: sms, limit: 1/h, mode: throttling, max_wait: 1h}]"))
	expect(t, acquire(h, `{"resource": "sms"}`), 200, `"wait_ms":0,`)
	expect(t, acquire(h, `{"resource": "sms"}`), 200, `"wait_ms":3600000,`)
	expect(t, acquire(h, `{"resource": "sms"}`), 429, `"allowed":false`)
}

func TestChecksHoldNoSlotButKeepTokensSpent(t *testing.T) {
	node := doortest.New(t, "rules: [{resource: db, limit: 1, mode: concurrency}, {name: rate, resource: db, limit: 5/s}]")
	h := doors(doortest.Open(t), node)
	held := node.Ctl.Acquire(t.Context(), flow.Request{Resource: "db"})
	expect(t, acquire(h, `{"resource": "db"}`), 429, `"reason":"limit"`)
	held.Done(nil)
	for range 2 {
		expect(t, acquire(h, `{"resource": "db", "ttl": "0s"}`), 200, "")
		expect(t, check(h, "resource=db"), 200, "")
	}
	expect(t, acquire(h, `{"resource": "db"}`), 429, `"rule":"rate"`)
}

func TestAcquireDoesNotCloseABreaker(t *testing.T) {
	node := doortest.New(t, "breakers: [{resource: db, strategy: error-count, threshold: 1, min_requests: 1, open_for: 5s}]")
	for range 2 {
		d := node.Ctl.Acquire(t.Context(), flow.Request{Resource: "db"})
		d.Done(http.ErrHandlerTimeout)
	}
	h := doors(doortest.Open(t), node)
	expect(t, acquire(h, `{"resource": "db"}`), 429, `"reason":"breaker"`)
	node.Advance(6 * time.Second)
	expect(t, acquire(h, `{"resource": "db"}`), 200, "")
	if state := node.Ctl.Stats().Breakers[0].State; state == "closed" {
		t.Error("a call whose outcome nobody saw closed the breaker")
	}
}

func TestAcquireNamesWhatIsWrongAndChargesNothing(t *testing.T) {
	h := doors(doortest.Open(t), doortest.New(t, "rules: [{resource: a, limit: 1/s}]"))
	var many []string
	for i := range 33 {
		many = append(many, fmt.Sprintf(`"l%d": "v"`, i))
	}
	long := strings.Repeat("x", 1025)
	for body, cause := range map[string]string{
		``:                                    "must be JSON",
		`resource=a`:                          "must be JSON",
		`[{"resource": "a"}]`:                 "got array, want an object",
		`{}`:                                  "resource is required",
		`{"resource": "a"} {"resource": "a"}`: "goes on after",
		`{"resource": "a", "lables": {}}`:     `unknown field \"lables\"`,
		`{"resource": "a", "count": -2}`:      "count is -2",
		`{"resource": "a", "count": 1000000000000000}`: "it must be 0 to",
		`{"resource": "a", "count": 1.5}`:              "count: got number 1.5",
		`{"resource": "a", "labels": {"id": 7}}`:       "got number, want string",

		`{"resource": "` + long + `"}`:                                           "resource is 1025 bytes long",
		`{"resource": "a", "namespace": "` + long + `"}`:                         "namespace is 1025 bytes long",
		`{"resource": "a", "labels": {"u": "` + strings.Repeat(long, 16) + `"}}`: `label \"u\": the value is 16400 bytes long`,
		`{"resource": "a", "labels": {"` + long + `": "v"}}`:                     "a label's name is 1025 bytes long",
		`{"resource": "a", "labels": {` + strings.Join(many, ",") + `}}`:         "33 labels",
	} {
		expect(t, acquire(h, body), 400, cause)
	}
	expect(t, acquire(h, `{"resource": "a"`+strings.Repeat(" ", 64<<10)+`}`), 413, "65536 bytes")
	expect(t, acquire(h, `{"resource": "a"}`), 200, `"remaining":0`)
}

func TestAcquireNeedsAClientOfTheNamespace(t *testing.T) {
	node := doortest.New(t, "{namespace: shop, rules: [{resource: a, limit: 1/s}]}")
	h := doors(doortest.Guarded(t), node)
	const body = `{"resource": "a", "namespace": "shop"}`
	expect(t, acquire(h, body), 401, "error")
	expect(t, acquire(h, `{"resource": "a"}`, "Authorization", "Bearer "+doortest.Token), 403, "error")
	if w := acquire(doors(doortest.Open(t), node), body, "Origin", "https://example.com"); w.Code != 401 && w.Code != 403 {
		t.Errorf("a page of another origin got %d", w.Code)
	}
	expect(t, acquire(h, body, "Authorization", "Bearer "+doortest.Token), 200, `"remaining":0`)
}
