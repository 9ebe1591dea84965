package console_test

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/tokenserver"
)

// A node is a real one.
type node struct {
	*tokenserver.Node
	t      *testing.T
	url    string
	admin  *admin.Client
	config tokenserver.Config
}

func launch(t *testing.T, cfg tokenserver.Config) node {
	t.Helper()
	cfg.Listen, cfg.Name, cfg.Logger = cmp.Or(cfg.Listen, "127.0.0.1:0"), "web-1", cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	cfg.HeartbeatTimeout, cfg.Timeout = cmp.Or(cfg.HeartbeatTimeout, 100*time.Millisecond), patience
	started, err := tokenserver.Start(cfg)
	check(t, err)
	t.Cleanup(func() { _ = started.Close() })
	return node{started, t, "http://" + started.Addr() + "/", started.Admin(), cfg}
}

func (n node) waitReady() {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(n.t.Context(), patience)
	defer cancel()
	check(n.t, n.WaitReady(ctx))
}

// startNode returns a cluster of one.
func startNode(t *testing.T, cfg tokenserver.Config, file string) node {
	t.Helper()
	n := launch(t, cfg)
	n.waitReady()
	if file != "" {
		n.push(file)
	}
	return n
}

// startTrio returns a cluster of three, the leader first. With a data directory, a node that stops stays a member.
func startTrio(t *testing.T, file string) []node {
	t.Helper()
	peers := freeAddresses(t, 3)
	var nodes []node
	for _, address := range peers {
		nodes = append(nodes, launch(t, tokenserver.Config{Listen: address, Peers: peers, DataDir: t.TempDir(), HeartbeatTimeout: 400 * time.Millisecond}))
	}
	for _, n := range nodes {
		n.waitReady()
	}
	nodes[0].push(file)
	for _, n := range nodes {
		eventually(t, "the rules on each node", func() bool { return !n.Controller().Rules().Empty() })
	}
	eventually(t, "three healthy voters", func() bool {
		status, err := nodes[0].admin.Status(t.Context())
		if err != nil || status.Stale || len(status.Members) < len(nodes) {
			return false
		}
		leader := slices.IndexFunc(nodes, func(n node) bool { return n.Addr() == status.Leader })
		nodes[0], nodes[leader] = nodes[leader], nodes[0]
		return !slices.ContainsFunc(status.Members, func(m admin.Member) bool { return !m.Voter || !m.Healthy })
	})
	return nodes
}

func freeAddresses(t *testing.T, count int) (addresses []string) {
	t.Helper()
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

func (n node) push(file string) {
	n.t.Helper()
	n.change(file, admin.Change{})
}

func (n node) change(file string, change admin.Change) {
	n.t.Helper()
	set, err := rules.Parse([]byte(file))
	if err == nil {
		_, err = n.admin.Push(n.t.Context(), set, change)
	}
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n node) current(namespace string) *admin.Rules {
	n.t.Helper()
	current, err := n.admin.Rules(n.t.Context(), namespace, 0)
	check(n.t, err)
	return current
}

// wantLimits checks a namespace's rules, written as in "checkout=1/s login=5/m".
func (n node) wantLimits(namespace, want string) {
	n.t.Helper()
	var got []string
	for _, rule := range n.current(namespace).Set.Rules {
		got = append(got, rule.Resource+"="+rule.Limit.String())
	}
	if strings.Join(got, " ") != want {
		n.t.Fatalf("namespace %s has %q, want %q", namespace, got, want)
	}
}

func (n node) wantAdmits(resource string, want bool) {
	n.t.Helper()
	if d := n.Controller().Try(n.t.Context(), flow.Request{Resource: resource}); d.Allowed != want {
		n.t.Fatalf("%s: admitted = %v, want %v", resource, d.Allowed, want)
	}
}

func byUser(resource, user string) flow.Request {
	return flow.Request{Resource: resource, Labels: map[string]string{"user": user}}
}

func (n node) wantAdmitsLogin(user string, want bool) {
	n.t.Helper()
	if d := n.Controller().Try(n.t.Context(), byUser("login", user)); d.Allowed != want || d.Rule == "" {
		n.t.Fatalf("login of %s: admitted = %v by rule %q (%v), want %v", user, d.Allowed, d.Rule, d.Source, want)
	}
}

// logIn makes calls of the resource "login" that must be admitted.
func (n node) logIn(user string, calls int) {
	n.t.Helper()
	for range calls {
		n.wantAdmitsLogin(user, true)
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
