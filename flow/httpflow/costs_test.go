package httpflow_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/flow/httpflow"
	"github.com/sluice/sluice/internal/server/door/doortest"
)

func tokens(n int64) map[string]int64 { return map[string]int64{"tokens": n} }

func wantUsed(t *testing.T, ctl *flow.Controller, resource string, want int64) {
	t.Helper()
	usage, err := ctl.Usage(t.Context(), flow.Request{Resource: resource})
	if err != nil || len(usage) != 1 || usage[0].Used != want {
		t.Errorf("%s: %+v, %v; want %d used", resource, usage, err, want)
	}
}

func TestAHandlerSettlesItsTrueCost(t *testing.T) {
	ctl := doortest.New(t, "rules: [{resource: GET /chat, unit: tokens, limit: 1000/h}]").Ctl
	mux, reserved := http.NewServeMux(), int64(100)
	mux.HandleFunc("/{name}", nothing)
	mux.HandleFunc("/chat", func(_ http.ResponseWriter, r *http.Request) {
		wantUsed(t, ctl, "GET /chat", reserved)
		if err := httpflow.Settle(r.Context(), tokens(600)); err != nil {
			t.Error(err)
		}
	})
	estimated := httpflow.Handler(ctl, mux, httpflow.Costs(func(*http.Request) map[string]int64 { return tokens(100) }))
	serve(estimated, "GET", "/chat")
	reserved = 600
	unestimated := httpflow.Handler(ctl, mux, httpflow.Costs(nil))
	serve(unestimated, "GET", "/chat")
	wantUsed(t, ctl, "GET /chat", 1200)
	if w := serve(unestimated, "GET", "/chat"); w.Code != http.StatusTooManyRequests {
		t.Errorf("in debt: status %d", w.Code)
	}

	r := httptest.NewRequest("GET", "/other", nil)
	if estimated.ServeHTTP(httptest.NewRecorder(), r); r.Pattern != "/{name}" {
		t.Errorf("outer middleware sees the pattern %q", r.Pattern)
	}
	if httpflow.Settle(t.Context(), tokens(1)) == nil {
		t.Error("a cost was dropped in silence")
	}
}

func TestACallThatAHandlerMakesIsSettledApart(t *testing.T) {
	ctl := doortest.New(t, "rules: [{resource: 'GET *', unit: tokens, limit: 1000/h}, {resource: api.example, unit: tokens, limit: 1000/h}]").Ctl
	client := http.Client{Transport: httpflow.Transport(ctl, answers(http.StatusOK, http.NoBody), httpflow.Costs(nil))}
	serve(httpflow.Handler(ctl, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		out, _ := http.NewRequestWithContext(r.Context(), "GET", "http://api.example/", nil)
		resp, err := client.Do(out)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		if err := errors.Join(httpflow.Settle(resp.Request.Context(), tokens(30)), httpflow.Settle(r.Context(), tokens(50))); err != nil {
			t.Error(err)
		}
	}), httpflow.Costs(nil)), "GET", "/")
	wantUsed(t, ctl, "api.example", 30)
	wantUsed(t, ctl, "GET *", 50)
}

func TestARequestBringsItsOwnLimit(t *testing.T) {
	ctl := doortest.New(t, "rules: [{name: plan, pattern: .*, per: header.Key, limit: 1/h}]").Ctl
	h := httpflow.Handler(ctl, http.HandlerFunc(nothing), httpflow.Limits(func(r *http.Request) map[string]int64 {
		return map[string]map[string]int64{"big": {"plan": 3}}[r.Header.Get("Key")]
	}))
	for key, want := range map[string]int{"big": 3, "small": 1} {
		admitted := 0
		for range 5 {
			if serve(h, "GET", "/", "Key", key).Code == http.StatusOK {
				admitted++
			}
		}
		if admitted != want {
			t.Errorf("%s: %d admitted, want %d", key, admitted, want)
		}
	}
}

// tooMany is a provider that answers its first call with a 429.
func tooMany(header http.Header) thirdParty {
	status := http.StatusTooManyRequests
	return func() (*http.Response, error) {
		defer func() { status = http.StatusOK }()
		return &http.Response{StatusCode: status, Header: header, Body: http.NoBody}, nil
	}
}

func TestAProviders429BlocksItsBudget(t *testing.T) {
	for _, c := range []struct {
		retryAfter, date string
		want             time.Duration
	}{
		{"30", "", 30 * time.Second}, {" 1.5", "", 1500 * time.Millisecond}, {strconv.Itoa(1 << 30), "", 24 * time.Hour},
		{"Mon, 01 Jan 1990 00:01:00 GMT", "Mon, 01 Jan 1990 00:00:00 GMT", time.Minute},
		{"", "", 0}, {"soon", "", 0}, {"-5", "", 0}, {"NaN", "", 0}, {"Mon, 01 Jan 1990 00:01:00 GMT", "", 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctl := controller("rules: [{resource: api.example, limit: 100/s}, {pattern: .*, limit: 100/s}]")
			header := http.Header{"Retry-After": {c.retryAfter}, "Date": {c.date}}
			if err := call(t.Context(), httpflow.Transport(ctl, tooMany(header), httpflow.BlockOnRetryAfter()), nil); err != nil {
				t.Fatal(err)
			}
			if d := ctl.Peek(t.Context(), flow.Request{Resource: "api.example"}); d.RetryAfter != c.want || d.Allowed != (c.want == 0) {
				t.Errorf("Retry-After %q: blocked for %v, want %v", c.retryAfter, d.RetryAfter, c.want)
			}
			if !ctl.Peek(t.Context(), flow.Request{Resource: "other.example"}).Allowed {
				t.Errorf("Retry-After %q blocked another provider", c.retryAfter)
			}
		})
	}
}

func TestOnlyTheNamedRuleIsBlocked(t *testing.T) {
	ctl := doortest.New(t, "rules: [{name: own, resource: api.example, limit: 9/s}, {name: provider, pattern: '.*\\.example', limit: 9/s}]").Ctl
	if err := call(t.Context(), httpflow.Transport(ctl, tooMany(http.Header{"Retry-After": {"5"}}), httpflow.BlockOnRetryAfter("provider")), nil); err != nil {
		t.Fatal(err)
	}
	if d := ctl.Peek(t.Context(), flow.Request{Resource: "eu.example"}); d.Reason != flow.ReasonBlocked {
		t.Errorf("the provider's budget: %v", d.Err())
	}
	if d := ctl.ReserveRule(t.Context(), flow.RuleRequest{Rule: "own"}); !d.Allowed {
		t.Errorf("the other rule: %v", d.Err())
	}
}
