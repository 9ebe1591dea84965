package tokenserver

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/host"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/tokenclient"
)

// patience is far above what anything takes, so that a busy machine fails no test.
const patience = 30 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errorSays(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got error %v, want one with %q", err, words)
	}
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	if poll(patient(t), done) != nil {
		t.Fatalf("never happened: %s", what)
	}
}

// logBook is a log that a test can search, and that is printed if the test fails.
type logBook struct {
	mu   sync.Mutex
	text strings.Builder
}

func newLog(t *testing.T) (*slog.Logger, *logBook) {
	book := new(logBook)
	t.Cleanup(func() {
		if text := book.String(); t.Failed() {
			t.Log(text[max(0, len(text)-4000):])
		}
	})
	return slog.New(slog.NewTextHandler(book, nil)), book
}

func (b *logBook) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBook) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// perHour limits "checkout" over a window that no test outlasts.
func perHour(count int) *rules.Set {
	return &rules.Set{Rules: []rules.Rule{{
		Name: "checkout", Resource: "checkout", Limit: rules.Limit{Count: float64(count), Window: time.Hour},
	}}}
}

func limitOf(set *rules.Set) int {
	if len(set.Rules) == 0 {
		return 0
	}
	return int(set.Rules[0].Limit.Count)
}

func admitted(t *testing.T, ctl *flow.Controller, offered int) (count int) {
	for range offered {
		if ctl.Try(t.Context(), flow.Request{Resource: "checkout"}).Allowed {
			count++
		}
	}
	return count
}

func launch(t *testing.T, config Config) *Node {
	t.Helper()
	if config.Listen == "" {
		config.Listen = "127.0.0.1:0"
	}
	if config.Logger == nil {
		config.Logger, _ = newLog(t)
	}
	config.Timeout = patience
	node := must(Start(config))(t)
	t.Cleanup(func() {
		if err := node.Close(); err != nil {
			t.Errorf("Close: %v", err)
		}
	})
	return node
}

func single(t *testing.T, config Config) *Node {
	t.Helper()
	node := launch(t, config)
	noError(t, node.WaitReady(patient(t)))
	return node
}

// trio starts three nodes, each with the configuration that adjust leaves, and
// returns them with the leader first once all three vote.
func trio(t *testing.T, adjust func(int, *Config)) []*Node {
	t.Helper()
	var peers []string
	var held []net.Listener
	for range 3 {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
		peers, held = append(peers, listener.Addr().String()), append(held, listener)
	}
	nodes := make([]*Node, len(peers))
	for i, address := range peers {
		config := Config{Listen: address, Peers: peers, HeartbeatTimeout: 400 * time.Millisecond}
		if adjust != nil {
			adjust(i, &config)
		}
		noError(t, held[i].Close())
		nodes[i] = launch(t, config)
	}
	return settled(t, nodes)
}

func settled(t *testing.T, nodes []*Node) []*Node {
	t.Helper()
	eventually(t, "a leader and two followers, all ready", func() bool {
		followers := 0
		for i, node := range nodes {
			if !node.ready() {
				return false
			}
			switch host.InsideOf(node.cluster).Role() {
			case "leader":
				nodes[0], nodes[i] = node, nodes[0]
			case "follower":
				followers++
			}
		}
		return followers == len(nodes)-1
	})
	return nodes
}

func addresses(nodes ...*Node) (list []string) {
	for _, node := range nodes {
		list = append(list, node.Addr())
	}
	return list
}

func remote(t *testing.T, nodes ...*Node) *admin.Client {
	client := must(admin.Dial(admin.Config{Servers: addresses(nodes...)}))(t)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func connect(t *testing.T, config tokenclient.Config) *tokenclient.Client {
	t.Helper()
	config.Logger, _ = newLog(t)
	config.Timeout = patience
	client := must(tokenclient.New(config))(t)
	t.Cleanup(func() { _ = client.Close() })
	noError(t, client.WaitReady(patient(t)))
	return client
}

// fetch makes a request such as "GET /v1/status".
func fetch(t *testing.T, node *Node, route, body string) (code int, answer string) {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request := must(http.NewRequestWithContext(patient(t), method, fmt.Sprintf("http://%s%s", node.Addr(), path), strings.NewReader(body)))(t)
	transport := &http.Transport{}
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(request)
	noError(t, err)
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body))(t))
}

func expect(t *testing.T, node *Node, route, body string, wantCode int, wantWords ...string) {
	t.Helper()
	code, answer := fetch(t, node, route, body)
	if code != wantCode {
		t.Fatalf("%s: %d %s, want %d", route, code, answer, wantCode)
	}
	for _, words := range wantWords {
		if !strings.Contains(answer, words) {
			t.Fatalf("%s: %s, want %s in it", route, answer, words)
		}
	}
}
