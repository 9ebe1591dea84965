package console_test

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/tokenserver"
)

// A node is a real cluster of one.
type node struct {
	*tokenserver.Node
	t     *testing.T
	url   string
	admin *admin.Client
}

func startNode(t *testing.T, cfg tokenserver.Config, file string) node {
	t.Helper()
	cfg.Listen, cfg.Name, cfg.Logger = "127.0.0.1:0", "web-1", slog.New(slog.DiscardHandler)
	cfg.HeartbeatTimeout, cfg.Timeout = 100*time.Millisecond, patience
	started, err := tokenserver.Start(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = started.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if err := started.WaitReady(ctx); err != nil {
		t.Fatal(err)
	}
	n := node{started, t, "http://" + started.Addr() + "/", started.Admin()}
	if file != "" {
		n.push(file)
	}
	return n
}

func (n node) push(file string) {
	n.t.Helper()
	set, err := rules.Parse([]byte(file))
	if err == nil {
		_, err = n.admin.Push(n.t.Context(), set, admin.Change{})
	}
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n node) current() *admin.Rules {
	n.t.Helper()
	current, err := n.admin.Rules(n.t.Context(), "", 0)
	if err != nil {
		n.t.Fatal(err)
	}
	return current
}

func (n node) wantAdmits(resource string, want bool) {
	n.t.Helper()
	if d := n.Controller().Try(n.t.Context(), flow.Request{Resource: resource}); d.Allowed != want {
		n.t.Fatalf("%s: admitted = %v, want %v", resource, d.Allowed, want)
	}
}

// load makes each call, which fails, 50 times a second until the test ends.
func (n node) load(requests ...flow.Request) {
	var wg sync.WaitGroup
	n.t.Cleanup(wg.Wait)
	wg.Go(func() {
		for ctx := n.t.Context(); ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			for _, r := range requests {
				d := n.Controller().Try(ctx, r)
				d.Done(errors.New("failed"))
			}
		}
	})
}
