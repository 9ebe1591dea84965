package worker

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/testrig/trio"
)

// job is a worker with one prompt, before a provider that answers when it is told to.
type job struct {
	*exec.Cmd
	output strings.Builder
	asked  atomic.Bool
	answer chan struct{}
}

func start(t *testing.T, servers []string, args ...string) *job {
	j := &job{answer: make(chan struct{})}
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // or the server would not notice that the worker has died
		j.asked.Store(true)
		select {
		case <-j.answer:
			fmt.Fprint(w, `{"text": "forty", "tokens": 200}`+"\n"+`{"text": "two", "tokens": 50}`+"\n")
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(provider.Close)
	j.Cmd = exec.CommandContext(t.Context(), "python3", append([]string{"worker.py", "--server", strings.Join(servers, ","), "--provider", provider.URL}, args...)...)
	j.Env = append(os.Environ(), "no_proxy=*", "SLUICE_TOKEN=")
	j.Stdin, j.Stdout, j.Stderr = strings.NewReader("why\n"), &j.output, &j.output
	trio.Must(t, j.Start())
	return j
}

func (j *job) finish(t *testing.T) {
	t.Helper()
	close(j.answer)
	if err := j.Wait(); err != nil || !strings.HasSuffix(j.output.String(), "forty two\n") {
		t.Fatalf("%v: %s", err, &j.output)
	}
}

// counting returns an address for a node, and how often a route is answered there with a status.
func counting(t *testing.T, node, route string, code int) (string, *atomic.Int64) {
	count := new(atomic.Int64)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: node})
	proxy.ModifyResponse = func(r *http.Response) error {
		if r.Request.URL.Path == route && r.StatusCode == code {
			count.Add(1)
		}
		return nil
	}
	server := httptest.NewServer(proxy)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String(), count
}

func TestWorker(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil && os.Getenv("CI") == "" {
		t.Skip("python3 is not installed")
	}
	cluster := trio.Load(t, "../llmproxy/rules.yaml")
	ctl := cluster.Controller(t)
	chat := func(tenant string) flow.Request {
		return flow.Request{Resource: "chat", Labels: map[string]string{"tenant": tenant, "provider": "demo"}}
	}
	used := func(t *testing.T, tenant, rule string) int64 {
		budgets, err := ctl.Usage(t.Context(), chat(tenant))
		trio.Must(t, err)
		for _, u := range budgets {
			if u.Rule == rule {
				return u.Used
			}
		}
		t.Fatalf("no rule %s in %v", rule, budgets)
		return 0
	}

	t.Run("it shares slots and tokens with Go", func(t *testing.T) {
		var held []flow.Decision
		for range 5 {
			held = append(held, ctl.Try(t.Context(), chat("ann")))
		}
		node, refusals := counting(t, cluster.Addrs[0], "/v1/acquire", 429)
		j := start(t, []string{node}, "--tenant", "ann")
		trio.Eventually(t, "the worker is refused", func() bool { return refusals.Load() > 0 })
		held[0].Done(nil)
		trio.Eventually(t, "the worker has the slot", j.asked.Load)
		if d := ctl.Try(t.Context(), chat("ann")); d.Allowed || d.Rule != "tenant-streams" {
			t.Errorf("a sixth stream: %+v", d)
		}
		if got := used(t, "ann", "tenant-tokens"); got != 1000 {
			t.Errorf("%d tokens are reserved, want 1000", got)
		}
		j.finish(t)
		if tokens, cents := used(t, "ann", "tenant-tokens"), used(t, "ann", "tenant-cents"); tokens != 250 || cents != 3 {
			t.Errorf("%d tokens and %d cents are settled, want 250 and 3", tokens, cents)
		}
		trio.Eventually(t, "its slot is free", func() bool { return used(t, "ann", "tenant-streams") == 4 })
	})

	t.Run("it keeps its slot while it lives, and loses it when it dies", func(t *testing.T) {
		node, renewals := counting(t, cluster.Addrs[1], "/v1/renew", 200)
		j := start(t, []string{node}, "--tenant", "bob", "--ttl", "3")
		trio.Eventually(t, "the first ttl has passed", func() bool { return renewals.Load() >= 3 })
		if got := used(t, "bob", "tenant-streams"); got != 1 {
			t.Errorf("it holds %d slots", got)
		}
		trio.Must(t, j.Process.Kill())
		_ = j.Wait()
		trio.Eventually(t, "its slot is free", func() bool { return used(t, "bob", "tenant-streams") == 0 })
		if got := used(t, "bob", "tenant-cents"); got != 10 {
			t.Errorf("%d cents are charged, want the estimate of 10", got)
		}
	})

	t.Run("it settles on another node when its own has gone", func(t *testing.T) {
		own := (cluster.Leader(t) + 1) % 3
		j := start(t, append([]string{cluster.Addrs[own]}, cluster.Addrs...), "--tenant", "cat")
		trio.Eventually(t, "the worker is admitted", j.asked.Load)
		trio.Must(t, cluster.Nodes[own].Close())
		j.finish(t)
		if got := used(t, "cat", "tenant-cents"); got != 3 {
			t.Errorf("%d cents are settled, want 3", got)
		}
	})
}
