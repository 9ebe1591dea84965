//go:build unix

package faulttest

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/testrig/faultrig"
	"github.com/sluice/sluice/internal/testrig/faultrig/calls"
)

func pushReachesClients(f *fixture) {
	f.serve(3, checkout)
	workers := []*faultrig.Worker{f.client(faultrig.WorkerConfig{}), f.client(faultrig.WorkerConfig{})}
	for _, w := range workers {
		f.Await("a call to be admitted", func() bool { return admitted(take(w, "checkout", 1)) == 1 })
	}
	file := f.write("closed.yaml", "rules: [{resource: checkout, limit: 0/s}]")
	follower := f.nodes.Without(f.nodes.Leader())[0]
	f.Run("sluice", "rules", "push", file, "--server", follower.Address).Succeed()
	for i, w := range workers {
		w.AwaitRevision(f.revision + 1)
		if got := admitted(take(w, "checkout", 20)); got != 0 {
			f.t.Errorf("client %d admitted %d calls under 0/s", i, got)
		}
	}
}

func revisionSurvivesKillingAll(f *fixture) {
	f.serve(3, checkout)
	revision := f.nodes.Push("rules: [{resource: checkout, limit: 77/s}]")
	f.nodes.Kill()
	for _, n := range f.nodes {
		n.Start("--rules", f.write("first.yaml", checkout)) // which must not replace stored rules
	}
	for i, n := range f.nodes {
		if got := n.Rules(); got.Number != revision || got.Set.Rules[0].Limit.Count != 77 {
			f.t.Errorf("node %d has revision %d, want %d:\n%s", i, got.Number, revision, got.Set.YAML())
		}
	}
}

func badPushLeavesTheRules(f *fixture) {
	f.serve(1, checkout)
	node := f.nodes[0]
	for _, c := range []struct {
		content string
		phrases []string
	}{
		{"rules:\n  - resource: checkout\n    limt: 5/s\n", []string{"bad.yaml:3", "limt", "limit"}},
		{"rules:\n  - resource: checkout\n    limit: -5/s\n", []string{"bad.yaml:3", "limit"}},
		{"", []string{"empty"}},
		{"rules: []\n", []string{"empty"}},
	} {
		f.fails([]string{"rules", "push", f.write("bad.yaml", c.content), "--server", node.Address}, c.phrases...)
		if _, err := node.Request(faultrig.Patience, "PUT", "/v1/rules", c.content); err == nil {
			f.t.Errorf("the server accepted %q", c.content)
		}
	}
	if got := node.Rules(); got.Number != f.revision || got.Set.Rules[0].Limit.Count != 100 {
		f.t.Errorf("the rules are now revision %d:\n%s", got.Number, got.Set.YAML())
	}
}

func clientStartsFromItsCache(f *fixture) {
	f.serve(1, "rules: [{resource: report, limit: 50/h}]")
	config := faultrig.WorkerConfig{Servers: f.nodes.Addresses(), CacheFile: f.Path("cache")}
	first := f.client(config)
	f.Await("the cache file", func() bool {
		_, err := os.Stat(config.CacheFile)
		return err == nil
	})
	first.Kill()
	f.nodes.Kill()

	w := f.Client(config)
	made := take(w, "report", 200)
	if got := admitted(made); got == 0 || got > 50 || len(made.Where(calls.FellBack)) != len(made) {
		f.t.Errorf("admitted %d under a cached 50/h, with %d of 200 calls in fallback", got, len(made.Where(calls.FellBack)))
	}
	if s := w.Status(); !s.Fallback || s.FallbackReason == "" {
		f.t.Errorf("the client does not say that it is in fallback: %+v", s)
	}
	f.nodes.Start()
	f.untilDecidedBy(flow.SourceCluster, w, "report")
}

func exampleServicesShareTheirBudget(f *fixture) {
	file, err := filepath.Abs(filepath.Join(root, "examples", "rules.yaml"))
	f.Must(err)
	f.nodes = f.Cluster(1)
	node := f.nodes[0]
	node.Start("--rules", file)
	f.Await("the example's rules", func() bool { return node.Rules().Number == 1 })

	var urls []string
	for range 2 {
		service := f.Run("httpservice", "-listen", f.FreeAddress(), "-server", node.Address)
		url := regexp.MustCompile(`http://\S+`)
		f.Await("the service to listen", func() bool { return url.MatchString(service.Output()) })
		urls = append(urls, url.FindString(service.Output()))
	}
	f.Await("both services to have the rules", func() (ok bool) {
		ready := 0
		for _, namespace := range node.Status().Namespaces {
			for _, c := range namespace.Clients {
				if c.Name == "httpservice" && c.Revision == 1 {
					ready++
				}
			}
		}
		return ready == len(urls)
	})

	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: faultrig.Patience}
	statuses := map[int]int{}
	began := time.Now()
	for i := range 30 {
		resp, err := client.Get(urls[i%len(urls)])
		f.Must(err)
		_, _ = io.Copy(io.Discard, resp.Body)
		f.Must(resp.Body.Close())
		statuses[resp.StatusCode]++
	}
	// A service that waits 50 ms for the server decides by itself, so the count is
	// exact only on an idle machine. Services that did not share would admit 20.
	if ok := statuses[http.StatusOK]; ok == 0 || ok >= 20 || ok+statuses[http.StatusTooManyRequests] != 30 {
		f.t.Errorf("statuses of 30 requests in %v under 10/m: %v", time.Since(began), statuses)
	}
}
