package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// table is a state machine whose commands are "key=value".
type table struct {
	mu     sync.Mutex
	values map[string]string
}

func (t *table) Apply(command []byte) any {
	t.mu.Lock()
	defer t.mu.Unlock()
	key, value, _ := strings.Cut(string(command), "=")
	if t.values == nil {
		t.values = map[string]string{}
	}
	old := t.values[key]
	t.values[key] = value
	return old
}

func (t *table) Snapshot() io.WriterTo {
	t.mu.Lock()
	defer t.mu.Unlock()
	data, _ := json.Marshal(t.values)
	return bytes.NewReader(data)
}

func (t *table) Restore(r io.Reader) error {
	var values map[string]string
	if err := json.NewDecoder(r).Decode(&values); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.values = values
	return nil
}

func (t *table) all() map[string]string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.values)
}

func (t *table) get(key string) string { return t.all()[key] }

// journal is a log that tests can read.
type journal struct {
	mu   sync.Mutex
	text strings.Builder
}

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.String()
}

type testNode struct {
	*Node
	table   *table
	journal *journal
	debug   *journal
	given   Config
}

const testHeartbeat = 250 * time.Millisecond

// smallLog makes snapshots happen within a test.
func smallLog() compaction {
	return compaction{bytes: 256 << 10, entries: 64, every: 10 * time.Millisecond}
}

func launch(t testing.TB, cfg Config) *testNode {
	t.Helper()
	n, err := tryLaunch(t, cfg)
	if err != nil {
		t.Fatal(err)
	}
	return n
}

func tryLaunch(t testing.TB, cfg Config) (*testNode, error) {
	if cfg.Listen == "" {
		cfg.Listen = "127.0.0.1:0"
	}
	if cfg.HeartbeatTimeout == 0 {
		cfg.HeartbeatTimeout = testHeartbeat
	}
	n := &testNode{table: &table{}, journal: &journal{}, debug: &journal{}, given: cfg}
	cfg.Logger = slog.New(slog.NewMultiHandler(
		slog.NewTextHandler(n.journal, nil), slog.NewTextHandler(n.debug, &slog.HandlerOptions{Level: slog.LevelDebug})))
	var err error
	if n.Node, err = start(cfg, n.table, smallLog()); err != nil {
		return nil, err
	}
	t.Cleanup(func() {
		n.kill()
		if t.Failed() {
			t.Logf("log of %s at %s:\n%s", n.ID(), n.Addr(), n.journal)
		}
	})
	return n, nil
}

// kill stops a node as a crash would: without a word to the others.
func (n *testNode) kill() {
	n.halt(ErrClosed)
	_ = n.Close()
}

// says waits for the node to log something.
func (n *testNode) says(t testing.TB, text string) {
	t.Helper()
	eventually(t, n.ID()+" logs "+text, func() bool { return strings.Contains(n.journal.String(), text) })
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(40 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// addresses returns free addresses. Where the system allows, they are on a loopback IP
// of this test's own, so that no other test or outgoing connection takes a port while
// its node is down.
func addresses(t testing.TB, n int) []string {
	t.Helper()
	host, ok := privateLoopback()
	if !ok {
		host = "127.0.0.1"
	}
	var all []string
	for range n {
		l, err := net.Listen("tcp", host+":0")
		if err != nil {
			t.Fatal(err)
		}
		defer l.Close()
		all = append(all, l.Addr().String())
	}
	return all
}

// form starts a cluster with disks, and waits until every node is ready.
func form(t testing.TB, size int, adjust ...func(*Config)) []*testNode {
	t.Helper()
	peers := addresses(t, size)
	var nodes []*testNode
	for _, address := range peers {
		cfg := Config{Listen: address, Peers: peers, DataDir: t.TempDir()}
		for _, f := range adjust {
			f(&cfg)
		}
		nodes = append(nodes, launch(t, cfg))
	}
	ready(t, nodes...)
	return nodes
}

func inMemory(c *Config) { c.DataDir = "" }

func ready(t testing.TB, nodes ...*testNode) {
	t.Helper()
	for _, n := range nodes {
		eventually(t, n.ID()+" is ready", n.Ready)
	}
}

func leaderOf(t testing.TB, nodes ...*testNode) (leader *testNode) {
	t.Helper()
	eventually(t, "there is a leader", func() bool {
		for _, leader = range nodes {
			if leader.role() == "leader" && leader.Ready() {
				return true
			}
		}
		return false
	})
	return leader
}

// atLeader repeats f until it is not foiled by a change of leader, which a busy
// machine can cause at any time.
func atLeader(t testing.TB, nodes []*testNode, f func(context.Context, *testNode) error) (err error) {
	t.Helper()
	eventually(t, "a leader answers", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		err = f(ctx, leaderOf(t, nodes...))
		return !errors.Is(err, ErrNotLeader) && !errors.Is(err, ErrUnknownOutcome)
	})
	return err
}

func put(t testing.TB, nodes []*testNode, command string) {
	t.Helper()
	must(t, atLeader(t, nodes, func(ctx context.Context, n *testNode) error {
		_, err := n.Apply(ctx, []byte(command))
		return err
	}))
}

func allHave(t testing.TB, nodes []*testNode, key, value string) {
	t.Helper()
	for _, n := range nodes {
		eventually(t, n.ID()+" has "+key, func() bool { return n.table.get(key) == value })
		if n.store.Cluster() != nodes[0].store.Cluster() {
			t.Fatalf("%s and %s are of different clusters", n.ID(), nodes[0].ID())
		}
	}
}

// settled waits until the members are exactly these nodes, all healthy.
func settled(t testing.TB, nodes []*testNode, voters int) {
	t.Helper()
	eventually(t, "the membership is as expected", func() bool {
		members, votes := leaderOf(t, nodes...).Members(), 0
		for _, m := range members {
			if !m.Healthy || !slices.ContainsFunc(nodes, func(n *testNode) bool { return n.ID() == m.ID && n.Addr() == m.Address }) {
				return false
			}
			if m.Voter {
				votes++
			}
		}
		return len(members) == len(nodes) && votes == voters
	})
}

func without(nodes []*testNode, gone ...*testNode) []*testNode {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *testNode) bool { return slices.Contains(gone, n) })
}

func inRole(t testing.TB, nodes []*testNode, role string) (found *testNode) {
	t.Helper()
	eventually(t, "a node is "+role, func() bool {
		for _, found = range nodes {
			if found.role() == role {
				return true
			}
		}
		return false
	})
	return found
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func failsWith(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}
