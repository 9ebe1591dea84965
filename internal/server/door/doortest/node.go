// Package doortest gives the tests of doors and middleware a node without a
// cluster, whose clock stands still until it is moved.
package doortest

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/rules"
)

// Token is the client token that [Guarded] accepts, for the namespace "shop".
const Token = "shop-0123456789abcdef0123456789abcdef"

// Node is a door.Node with one namespace.
type Node struct {
	Ctl *flow.Controller
	now atomic.Int64

	mu     sync.Mutex
	joined map[string]int
	alerts map[string]string
}

// New returns a node with the rules of a YAML file. Its clock starts at midnight.
func New(t testing.TB, file string) *Node {
	t.Helper()
	n := NewOnTheClock(t, file)
	n.now.Store(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano())
	tokens.Inside(n.Ctl).Wire(tokens.Wiring{Clock: n.now.Load})
	return n
}

// NewOnTheClock returns a node that reads the time from package time, for testing/synctest.
func NewOnTheClock(t testing.TB, file string) *Node {
	t.Helper()
	set, err := rules.Parse([]byte(file))
	if err != nil {
		t.Fatal(err)
	}
	n := &Node{joined: map[string]int{}, alerts: map[string]string{}}
	if n.Ctl, err = flow.New(set); err != nil {
		t.Fatal(err)
	}
	return n
}

// Advance moves the clock.
func (n *Node) Advance(d time.Duration) { n.now.Add(int64(d)) }

// Controller implements door.Node.
func (n *Node) Controller(namespace string) (*flow.Controller, bool) {
	return n.Ctl, namespace == n.Ctl.Rules().Namespace
}

// FlowRule implements door.Node.
func (n *Node) FlowRule(id int64, keyed bool) (namespace, rule string, ok bool) {
	set := n.Ctl.Rules()
	for _, r := range set.Rules {
		if r.FlowID == id && (len(r.Per) > 0) == keyed {
			return set.Namespace, r.Name, true
		}
	}
	return "", "", false
}

// Alert implements door.Node.
func (n *Node) Alert(_, rule, summary string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.alerts[rule] = summary
}

// Alerted returns the last alert about a rule, or "".
func (n *Node) Alerted(rule string) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.alerts[rule]
}

// Join implements door.Node.
func (n *Node) Join(namespace string) (connected int, leave func()) {
	return n.count(namespace, 1), func() { n.count(namespace, -1) }
}

// Joined returns how many connections have joined a namespace and not left.
func (n *Node) Joined(namespace string) int { return n.count(namespace, 0) }

func (n *Node) count(namespace string, change int) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.joined[namespace] += change
	return n.joined[namespace]
}

// Open returns the guard of a node on loopback that asks for no credentials.
func Open(t testing.TB) *auth.Guard { return guard(t, "") }

// Guarded returns a guard that accepts only [Token].
func Guarded(t testing.TB) *auth.Guard { return guard(t, "client:shop "+Token) }

func guard(t testing.TB, entries string) *auth.Guard {
	t.Helper()
	g, err := auth.NewGuard(auth.Config{Listen: "127.0.0.1:0", Tokens: entries})
	if err != nil {
		t.Fatal(err)
	}
	return g
}

// Listen returns a listener on a free loopback port, open until the test ends.
func Listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// ServeGRPC serves s until the test ends, and returns a connection to it.
func ServeGRPC(t testing.TB, s *grpc.Server, opts ...grpc.DialOption) *grpc.ClientConn {
	t.Helper()
	listener := Listen(t)
	go func() { _ = s.Serve(listener) }()
	t.Cleanup(s.Stop)
	return DialGRPC(t, listener.Addr().String(), opts...)
}

// DialGRPC returns a plain connection that is closed when the test ends.
func DialGRPC(t testing.TB, addr string, opts ...grpc.DialOption) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient(addr, append(opts, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// Eventually fails the test unless holds becomes true within 20 s.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
