package tokenserver

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/flow/httpflow"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/tokenclient"
)

func TestAProviders429StopsTheFleet(t *testing.T) {
	var sent atomic.Int64
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		sent.Add(1)
		w.Header().Set("Retry-After", "600")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer provider.Close()
	node := single(t, Config{Rules: must(rules.Parse([]byte("rules: [{resource: first, limit: 1000/s}, {resource: second, limit: 1000/s}]")))(t)})
	client := connect(t, tokenclient.Config{Servers: addresses(node)})
	caller := func(ctl *flow.Controller, resource string) func() error {
		name := httpflow.Resource(func(*http.Request) string { return resource })
		c := http.Client{Transport: httpflow.Transport(ctl, provider.Client().Transport, name, httpflow.BlockOnRetryAfter())}
		return func() error {
			resp, err := c.Get(provider.URL)
			if err != nil {
				return err
			}
			return resp.Body.Close()
		}
	}
	stops := func(told, other func() error) {
		t.Helper()
		sent.Store(0)
		noError(t, told())
		for range 10 {
			if err := other(); !errors.Is(err, flow.ErrRefused) || sent.Load() != 1 {
				t.Fatalf("%d calls were sent, and the last ended in %v", sent.Load(), err)
			}
		}
	}
	stops(caller(client.Controller(), "first"), caller(node.Controller(), "first"))

	noError(t, node.Close())
	alone := caller(client.Controller(), "second")
	stops(alone, alone)
}
