// Package trio runs a cluster of three nodes in a test's own process, for tests
// that use it from outside. Its timeouts are long, so that a busy machine causes
// neither an election nor fallback.
package trio

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/tokenclient"
	"github.com/sluice/sluice/tokenserver"
)

// Patience is far above what anything takes.
const Patience = 45 * time.Second

// Cluster is three nodes that last until their test ends.
type Cluster struct {
	Nodes []*tokenserver.Node
	Addrs []string

	namespace string
	logger    *slog.Logger
	log       logBook
}

// Load is [Start] with the rules of a file.
func Load(t testing.TB, path string) *Cluster {
	t.Helper()
	set, err := rules.Load(path)
	Must(t, err)
	return Start(t, set, "")
}

// Start returns once all nodes vote and enforce the set. Tokens is as in [tokenserver.Config].
func Start(t testing.TB, set *rules.Set, tokens string) *Cluster {
	t.Helper()
	c := &Cluster{namespace: set.Namespace}
	c.logger = slog.New(slog.NewTextHandler(&c.log, nil))
	t.Cleanup(func() {
		if text := c.Logged(); t.Failed() {
			t.Log(text[max(0, len(text)-4000):])
		}
	})
	var held []net.Listener
	for range 3 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		Must(t, err)
		c.Addrs, held = append(c.Addrs, listener.Addr().String()), append(held, listener)
	}
	for i, address := range c.Addrs {
		Must(t, held[i].Close())
		node, err := tokenserver.Start(tokenserver.Config{
			Listen: address, Peers: c.Addrs, DataDir: t.TempDir(), Alone: true, Rules: set, Tokens: tokens,
			HeartbeatTimeout: time.Second, Timeout: Patience, Logger: c.logger,
		})
		Must(t, err)
		t.Cleanup(func() { _ = node.Close() })
		c.Nodes = append(c.Nodes, node)
	}
	Eventually(t, "three nodes vote and are ready", func() bool {
		return !slices.ContainsFunc(c.Nodes, func(node *tokenserver.Node) bool {
			status, err := node.Admin().Status(t.Context())
			return err != nil || !status.Ready || status.Role != "leader" && status.Role != "follower"
		})
	})
	return c
}

// Leader returns the index of the node that leads.
func (c *Cluster) Leader(t testing.TB) (leader int) {
	t.Helper()
	Eventually(t, "a node leads", func() bool {
		leader = slices.IndexFunc(c.Nodes, func(node *tokenserver.Node) bool {
			if node.Err() != nil {
				return false
			}
			status, err := node.Admin().Status(t.Context())
			return err == nil && status.Ready && status.Role == "leader"
		})
		return leader >= 0
	})
	return leader
}

// Controller connects one more token client, in the namespace of the rules.
func (c *Cluster) Controller(t testing.TB) *flow.Controller {
	t.Helper()
	client, err := tokenclient.New(tokenclient.Config{Servers: c.Addrs, Namespace: c.namespace, Timeout: Patience, Logger: c.logger})
	Must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	Must(t, client.WaitReady(ctx))
	return client.Controller()
}

// Admin returns a client that calls the nodes over the network.
func (c *Cluster) Admin(t testing.TB) *admin.Client {
	t.Helper()
	client, err := admin.Dial(admin.Config{Servers: c.Addrs})
	Must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// Logged returns what the nodes and clients have logged.
func (c *Cluster) Logged() string {
	c.log.mu.Lock()
	defer c.log.mu.Unlock()
	return c.log.text.String()
}

type logBook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBook) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

// Reply is the whole answer to an HTTP request.
type Reply struct {
	Code   int
	Header http.Header
	Body   string
}

// Send makes an HTTP request; headers are names and values in turn. If there is
// no answer the test fails, and the Reply is zero. Any goroutine may call it.
func Send(t testing.TB, method, url, body string, headers ...string) Reply {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		t.Error(err)
		return Reply{}
	}
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		t.Error(err)
		return Reply{}
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		t.Error(err)
	}
	return Reply{response.StatusCode, response.Header, string(data)}
}

// Is ends the test unless the reply has the status, and each phrase in its body.
func (r Reply) Is(t testing.TB, code int, phrases ...string) Reply {
	t.Helper()
	if r.Code != code || slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(r.Body, phrase) }) {
		t.Fatalf("got %d %.600s, want %d with %q", r.Code, r.Body, code, phrases)
	}
	return r
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually ends the test unless holds becomes true within [Patience].
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
