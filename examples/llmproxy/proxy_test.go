package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/testrig/trio"
)

// provider bills the number that is its prompt, once finish lets it.
type provider struct {
	calls   atomic.Int64
	finish  chan struct{}
	limited atomic.Bool
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var in chat
	_ = json.NewDecoder(r.Body).Decode(&in)
	p.calls.Add(1)
	if p.limited.Load() {
		w.Header().Set("Retry-After", "600")
		w.WriteHeader(http.StatusTooManyRequests)
		return
	}
	select {
	case <-p.finish:
		fmt.Fprintf(w, `{"text": "answer", "tokens": %s}`, in.Prompt)
	case <-r.Context().Done():
	}
}

// fleet is two copies of the proxy before a provider of their own.
type fleet struct {
	*testing.T
	provider
	ctls   []*flow.Controller
	copies []string
	turn   atomic.Int64
}

func newFleet(t *testing.T, ctls []*flow.Controller) *fleet {
	f := &fleet{T: t, ctls: ctls}
	f.finish = make(chan struct{})
	upstream := httptest.NewServer(&f.provider)
	t.Cleanup(upstream.Close)
	for _, ctl := range ctls {
		server := httptest.NewServer(proxy{ctl: ctl, provider: t.Name(), url: upstream.URL})
		t.Cleanup(server.Close)
		f.copies = append(f.copies, server.URL)
	}
	return f
}

// chat has the estimate maxTokens, plus 1 if billed has four digits.
func (f *fleet) chat(tenant string, maxTokens, billed int) trio.Reply {
	body := fmt.Sprintf(`{"prompt": "%d", "max_tokens": %d}`, billed, maxTokens)
	return trio.Send(f, "POST", f.copies[f.turn.Add(1)%2], body, "X-Tenant", tenant)
}

// burst starts n chats at once, and lets the admitted ones finish once all the others are refused.
func (f *fleet) burst(n int, tenant string, maxTokens, billed int, refusedBy string) (admitted int) {
	replies := make(chan trio.Reply, n)
	for range n {
		go func() { replies <- f.chat(tenant, maxTokens, billed) }()
	}
	trio.Eventually(f, "all are decided", func() bool { return len(replies)+int(f.calls.Load()) == n })
	admitted = int(f.calls.Load())
	for range n - admitted {
		(<-replies).Is(f, 429, refusedBy)
	}
	close(f.finish)
	for range admitted {
		(<-replies).Is(f, 200, "answer")
	}
	return admitted
}

func (f *fleet) awaitUsed(tenant string, want map[string]int64) {
	f.Helper()
	trio.Eventually(f, fmt.Sprint(want), func() bool {
		budgets, err := f.ctls[0].Usage(f.Context(), flow.Request{Resource: "chat", Labels: map[string]string{"tenant": tenant, "provider": f.Name()}})
		trio.Must(f, err)
		matched := 0
		for _, u := range budgets {
			if used, asked := want[u.Rule]; asked && used == u.Used {
				matched++
			}
		}
		return matched == len(want)
	})
}

func TestProxy(t *testing.T) {
	cluster := trio.Load(t, "rules.yaml")
	ctls := []*flow.Controller{cluster.Controller(t), cluster.Controller(t)}

	t.Run("five streams at once", func(t *testing.T) {
		f := newFleet(t, ctls)
		if admitted := f.burst(20, "ann", 500, 120, "tenant-streams"); admitted != 5 {
			t.Errorf("%d streams ran at once", admitted)
		}
		f.awaitUsed("ann", map[string]int64{
			"tenant-requests": 5, "tenant-tokens": 600, "tenant-cents": 10, "tenant-streams": 0,
			"provider-requests": 5, "provider-tokens": 600, "provider-cents": 10,
		})
		f.chat("ann", 500, 120).Is(t, 200)
	})

	t.Run("parallel calls overshoot only by the error of their estimates", func(t *testing.T) {
		f := newFleet(t, ctls)
		if admitted := f.burst(10, "bob", 3000, 3500, "tenant-"); admitted != 3 {
			t.Errorf("%d estimates of 3,001 fitted in 10,000", admitted)
		}
		f.awaitUsed("bob", map[string]int64{"tenant-tokens": 10_500, "tenant-cents": 105})
		f.chat("bob", 1, 1).Is(t, 429, "tenant-tokens")
	})

	t.Run("an estimate that was too high is given back", func(t *testing.T) {
		f := newFleet(t, ctls)
		close(f.finish)
		for i := range int64(4) {
			f.chat("cat", 9000, 100).Is(t, 200)
			f.awaitUsed("cat", map[string]int64{"tenant-tokens": 100 * (i + 1)})
		}
		f.chat("cat", 10_001, 1).Is(t, 400, "never fit")
	})

	t.Run("a provider's 429 pauses every copy", func(t *testing.T) {
		f := newFleet(t, ctls)
		f.limited.Store(true)
		f.chat("dan", 500, 1).Is(t, 429, "the provider")
		for i := range 10 {
			f.chat(strings.Repeat("e", i+1), 500, 1).Is(t, 429, "provider-requests")
		}
		if f.calls.Load() != 1 {
			t.Errorf("the provider was called %d times", f.calls.Load())
		}
		f.awaitUsed("dan", map[string]int64{"tenant-tokens": 0, "tenant-cents": 0})
	})
}
