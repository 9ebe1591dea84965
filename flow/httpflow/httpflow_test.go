package httpflow_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/flow/httpflow"
	"github.com/sluice/sluice/internal/server/door/doortest"
)

const trips = "breakers: [{pattern: '.*', strategy: error-count, threshold: 1, min_requests: 1, open_for: 7s}]\n"

func nothing(http.ResponseWriter, *http.Request) {}

// serve makes a request from 192.0.2.1; headers are names and values in turn.
func serve(h http.Handler, method, target string, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, target, nil)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Add(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func TestResourcesAreRoutesNeverPaths(t *testing.T) {
	patterns := []string{"GET /items/{id}", "POST \t /orders", "/any/{rest...}", "/users/{id}/files/"}
	for _, c := range []struct {
		method, target, want string
		routed               bool
	}{
		{"GET", "/items/7?x=1", "GET /items/{id}", true},
		{"HEAD", "/items/8", "GET /items/{id}", true},
		{"POST", "/orders", "POST /orders", true},
		{"PUT", "/any/a/b", "PUT /any/{rest...}", true},
		{"BREW", "/any/a", "OTHER /any/{rest...}", true},
		{"GET", "//items/../items/9", "GET /items/{id}", false},
		{"GET", "/users/7/files", "GET /users/{id}/files/", false},
		{"CONNECT", "/users/7/files", "CONNECT *", false},
		{"CONNECT", "/users/%2e%2e/files", "CONNECT *", false},
		{"CONNECT", "/users/a%2f%2fb/files", "CONNECT *", false},
		{"GET", "/unknown/7", "GET *", false},
		{"DELETE", "/items/7", "DELETE *", false},
	} {
		ctl := doortest.New(t, fmt.Sprintf("rules: [{resource: %q, limit: 0/s}]", c.want)).Ctl
		plain, each := http.NewServeMux(), http.NewServeMux()
		for _, pattern := range patterns {
			plain.HandleFunc(pattern, nothing)
			each.Handle(pattern, httpflow.Handler(ctl, http.HandlerFunc(nothing)))
		}
		ways := map[string]http.Handler{
			"whole mux":  httpflow.Handler(ctl, plain),
			"hidden mux": httpflow.Middleware(ctl, httpflow.Routes(plain))(http.AllowQuerySemicolons(plain)),
		}
		if c.routed {
			ways["each route"] = each
		}
		for way, h := range ways {
			if serve(h, c.method, c.target).Code != http.StatusTooManyRequests {
				t.Errorf("%s: %s %s is not named %q", way, c.method, c.target, c.want)
			}
		}
	}
}

func TestAWrappedMuxServesAsItWouldAlone(t *testing.T) {
	mux := http.NewServeMux()
	for _, pattern := range []string{"GET /items/{id}", "GET /cart", "/files/", "/outer/a"} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Pattern, "|", r.PathValue("id")) })
	}
	wrapped := httpflow.Handler(doortest.New(t, "rules: [{resource: other, limit: 0/s}]").Ctl, mux)
	nested := http.NewServeMux()
	nested.Handle("/outer/{id}", wrapped)
	for target, h := range map[string]http.Handler{
		"/items/7": wrapped, "/cart": wrapped, "//cart": wrapped, "/files": wrapped, "/files/a": wrapped, "/none": wrapped, "*": wrapped, "/outer/a": nested,
	} {
		for _, method := range []string{"GET", "POST"} {
			if got, want := serve(h, method, target), serve(mux, method, target); got.Code != want.Code || got.Body.String() != want.Body.String() {
				t.Errorf("%s %s: got %d %q, want %d %q", method, target, got.Code, got.Body, want.Code, want.Body)
			}
		}
	}
}

func TestHeaders(t *testing.T) {
	node := doortest.New(t, "rules: [{name: all, pattern: 'GET .*', limit: 2/m, mode: fixed-window}]")
	node.Advance(15500 * time.Millisecond)
	h := httpflow.Handler(node.Ctl, http.HandlerFunc(nothing))
	quiet := httpflow.Handler(node.Ctl, http.HandlerFunc(nothing), httpflow.WithoutHeaders())
	for i, c := range []struct {
		h            http.Handler
		method, want string
	}{
		{h, "POST", `200|||`},
		{h, "GET", `200|"all";q=2;w=60|"all";r=1;t=45|`},
		{quiet, "GET", `200|||`},
		{h, "GET", `429|"all";q=2;w=60|"all";r=0;t=45|45`},
		{quiet, "GET", `429|||45`},
	} {
		w := serve(c.h, c.method, "/")
		if got := fmt.Sprintf("%d|%s|%s|%s", w.Code, w.Header().Get("RateLimit-Policy"), w.Header().Get("RateLimit"), w.Header().Get("Retry-After")); got != c.want {
			t.Errorf("request %d: got %s, want %s", i, got, c.want)
		}
	}
}

func TestOtherRefusals(t *testing.T) {
	ctl := doortest.New(t, "{rules: [{name: shut, resource: 'GET *', limit: 0/s}, {name: spent, resource: 'POST *', limit: 1/h}], access: [{resource: 'PUT *', deny: [mallory]}]}").Ctl
	unreached := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a refused request was served") })
	w := serve(httpflow.Handler(ctl, unreached, httpflow.HeaderLabel("origin", "x-app")), "PUT", "/", "X-App", "mallory")
	if w.Code != http.StatusForbidden || w.Header().Get("Retry-After") != "" {
		t.Errorf("access rule: %d %v", w.Code, w.Header())
	}
	replaced := httpflow.Handler(ctl, unreached, httpflow.OnRefused(func(w http.ResponseWriter, _ *http.Request, d flow.Decision) {
		http.Error(w, d.Rule, http.StatusServiceUnavailable)
	}))
	ctl.Try(t.Context(), flow.Request{Resource: "POST *"})
	if w = serve(replaced, "POST", "/"); w.Code != http.StatusServiceUnavailable || w.Body.String() != "spent\n" || w.Header().Get("Retry-After") == "" {
		t.Errorf("replaced: %d %v %q", w.Code, w.Header(), w.Body)
	}
	if w = serve(replaced, "GET", "/"); w.Body.String() != "shut\n" || w.Header().Get("Retry-After") != "" {
		t.Errorf("what can never fit: %v %q", w.Header(), w.Body)
	}
}

func TestLabels(t *testing.T) {
	const forwarded = "X-Forwarded-For"
	for _, c := range []struct {
		option  httpflow.Option
		headers []string
		want    string
	}{
		{httpflow.HeaderLabel("k", "x-user"), []string{"X-User", "alice"}, "alice"},
		{httpflow.HeaderLabel("k", "host"), nil, "example.com"},
		{httpflow.QueryLabel("k", "key"), nil, "a b"},
		{httpflow.Label("k", func(r *http.Request) string { return r.Method }), nil, "GET"},
		{httpflow.AddressLabel("k"), []string{forwarded, "198.51.100.1"}, "192.0.2.1"},
		{httpflow.AddressLabel("k", netip.MustParsePrefix("192.0.2.0/24")), []string{forwarded, "203.0.113.1, 198.51.100.1"}, "198.51.100.1"},
	} {
		ctl := doortest.New(t, fmt.Sprintf("rules: [{pattern: '.*', match: {k: %q}, limit: 0/s}]", c.want)).Ctl
		if serve(httpflow.Handler(ctl, http.HandlerFunc(nothing), c.option), "GET", "/?key=a+b", c.headers...).Code != http.StatusTooManyRequests {
			t.Errorf("the label is not %q", c.want)
		}
	}
}

func TestLabelsDoNotOutliveTheirRequest(t *testing.T) {
	ctl := doortest.New(t, "rules: [{pattern: '.*', per: user, if_missing: skip, limit: 1/m}]").Ctl
	h := httpflow.Handler(ctl, http.HandlerFunc(nothing), httpflow.HeaderLabel("user", "X-User"))
	long := strings.Repeat("j", 5000)
	for i, c := range []struct {
		user string
		want int
	}{{"a", 200}, {"", 200}, {"", 200}, {"a", 429}, {long, 200}, {long + "2", 200}, {long, 429}} {
		if got := serve(h, "GET", "/", "X-User", c.user).Code; got != c.want {
			t.Errorf("request %d: got %d, want %d", i, got, c.want)
		}
	}
}

func TestWhatFeedsABreaker(t *testing.T) {
	for name, c := range map[string]struct {
		handle func(http.ResponseWriter)
		opens  bool
	}{
		"nothing written":    {func(http.ResponseWriter) {}, false},
		"404":                {func(w http.ResponseWriter) { w.WriteHeader(404) }, false},
		"500":                {func(w http.ResponseWriter) { w.WriteHeader(500) }, true},
		"503 after 103":      {func(w http.ResponseWriter) { w.WriteHeader(103); w.WriteHeader(503) }, true},
		"500 after the body": {func(w http.ResponseWriter) { _, _ = w.Write([]byte("ok")); w.WriteHeader(500) }, false},
		"panic":              {func(http.ResponseWriter) { panic("boom") }, true},
	} {
		ctl := doortest.New(t, trips+"rules: [{pattern: '.*', limit: 1, mode: concurrency}]").Ctl
		h := httpflow.Handler(ctl, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { c.handle(w) }))
		for range 2 {
			func() {
				defer func() {
					if recovered := recover(); (recovered != nil) != (name == "panic") && ctl.Stats().Breakers[0].Refused == 0 {
						t.Errorf("%s: recovered %v", name, recovered)
					}
				}()
				serve(h, "GET", "/")
			}()
		}
		want := flow.ReasonNone // and so the slot was freed
		if c.opens {
			want = flow.ReasonBreaker
		}
		if d := ctl.Try(t.Context(), flow.Request{Resource: "GET *"}); d.Reason != want {
			t.Errorf("%s: the next request's reason is %v, want %v", name, d.Reason, want)
		}
	}
}

func TestAStreamIsFlushedAndHoldsItsSlot(t *testing.T) {
	ctl := doortest.New(t, "rules: [{pattern: '.*', limit: 1, mode: concurrency}]").Ctl
	h := httpflow.Handler(ctl, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Minute)); err != nil {
			t.Error(err)
		}
		_, _ = io.Copy(w, io.LimitReader(strings.NewReader("event\n"), 6))
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))
	server := httptest.NewServer(h)
	defer server.Close()
	resp, err := server.Client().Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	if line, err := bufio.NewReader(resp.Body).ReadString('\n'); line != "event\n" {
		t.Errorf("read %q, %v", line, err)
	}
	if w := serve(h, "GET", "/"); w.Code != http.StatusTooManyRequests {
		t.Errorf("beside the stream: %d", w.Code)
	}
	_ = resp.Body.Close()
	doortest.Eventually(t, "the slot is free", func() bool { return ctl.Peek(t.Context(), flow.Request{Resource: "GET *"}).Allowed })
}

func TestAnUpgradeWorksThroughHandlerAndTransport(t *testing.T) {
	ctl := doortest.New(t, "rules: [{pattern: '.*', limit: 9/s}]").Ctl
	server := httptest.NewServer(httpflow.Handler(ctl, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, err := w.(http.Hijacker).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		_, _ = io.CopyN(conn, buffered, 4)
	})))
	defer server.Close()
	resp, err := (&http.Client{Transport: httpflow.Transport(ctl, nil)}).Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	_, _ = io.WriteString(resp.Body.(io.Writer), "ping")
	if echo, err := io.ReadAll(resp.Body); string(echo) != "ping" {
		t.Errorf("read %q, %v", echo, err)
	}
}
