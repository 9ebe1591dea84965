package grant

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/test/bufconn"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/client/link"
	"github.com/sluice/sluice/internal/server/replica"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/rules"
)

const (
	hold    = 5 * time.Second
	timeout = 50 * time.Millisecond
)

// cluster is real services and links, joined by connections in memory.
// A shared store stands in for Raft. It is for use within a synctest bubble.
type cluster struct {
	t     *testing.T
	store *replica.Store
	nodes []*node
	// leader is nil during an election.
	leader atomic.Pointer[node]
	depose func()

	stuck   atomic.Bool  // commits hang
	failing atomic.Bool  // commits fail
	askCost atomic.Int64 // how long a node takes over each ask
}

type node struct {
	*Service
	address  string
	listener *bufconn.Listener
	refusing atomic.Bool  // to clients
	silent   atomic.Bool  // what passes between it and clients is lost
	resumeAt atomic.Int64 // until then it reads no message
	ahead    atomic.Int64 // of the others, by its clock
	lastLine atomic.Value // of its log
	stop     func()
}

func (n *node) Write(line []byte) (int, error) {
	n.lastLine.Store(string(line))
	return len(line), nil
}

// newCluster returns nodes of which the first leads, under rules given as a YAML list's items.
func newCluster(t *testing.T, nodes int, list string) *cluster {
	c := &cluster{t: t, store: replica.NewStore()}
	for i := range nodes {
		c.nodes = append(c.nodes, &node{address: fmt.Sprintf("node%d:7410", i), listener: bufconn.Listen(1 << 16)})
	}
	for _, n := range c.nodes {
		c.start(n)
	}
	c.push(1, list)
	c.elect(c.nodes[0])
	t.Cleanup(func() { c.depose() })
	return c
}

func (c *cluster) start(n *node) {
	clock := tokens.NewClock()
	n.Service = New(Config{
		Logger: slog.New(slog.NewTextHandler(n, nil)), Hold: hold, Store: c.store, Commit: c.commit, Address: n.address, Voters: c.addresses,
		Leader: func() string {
			if leader := c.leader.Load(); leader != nil && leader != n {
				return leader.address
			}
			return ""
		},
		Clock:     func() int64 { return clock() + n.ahead.Load() },
		Dial:      wire.NewDial(auth.Credentials{}, c.connectPeer),
		Refuses:   func(context.Context, string) bool { return false },
		Authorize: func(context.Context, string) error { return nil },
		OnReport:  func(string, string, *wire.Report) {},
	})
	streams := wire.NewServer(func(s wire.ServerStream) error { return n.Exchange(slowStream{s, &c.askCost, &n.resumeAt}) })
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		streams.Upgrade(w, r, func() error { return nil })
	})}
	go func() { _ = server.Serve(n.listener) }()
	go n.Run()
	n.stop = sync.OnceFunc(func() {
		n.Close()
		_ = server.Close()
		streams.Close()
	})
	c.t.Cleanup(n.stop)
}

// kill stops a node without a word. No other is elected.
func (c *cluster) kill(n *node) {
	n.refusing.Store(true)
	if n.stop(); c.leader.Load() == n {
		c.depose()
	}
}

func (n *node) pause(d time.Duration) { n.resumeAt.Store(time.Now().Add(d).UnixNano()) }

type slowStream struct {
	wire.ServerStream
	askCost, resumeAt *atomic.Int64
}

func (s slowStream) Recv(m *wire.ClientMessage) error {
	err := s.ServerStream.Recv(m)
	if wait := max(s.askCost.Load()*int64(len(m.GetAsks())), s.resumeAt.Load()-time.Now().UnixNano()); wait > 0 {
		select {
		case <-time.After(time.Duration(wait)):
		case <-s.Context().Done():
		}
	}
	return err
}

func (c *cluster) commit(ctx context.Context, entry []byte) error {
	for c.stuck.Load() {
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if c.failing.Load() {
		return errors.New("the disk is full")
	}
	return c.store.Apply(entry)
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) addresses() (all []string) {
	for _, n := range c.nodes {
		all = append(all, n.address)
	}
	return all
}

func (c *cluster) parse(list string) *rules.Set {
	set, err := rules.Parse([]byte("rules: [" + list + "]"))
	c.must(err)
	return set
}

func (c *cluster) push(revision uint64, list string) {
	json, err := c.parse(list).MarshalJSON()
	c.must(err)
	resolved, err := c.parse(list).Resolved()
	c.must(err)
	for _, n := range c.nodes {
		n.SetRules("default", revision, json, resolved)
	}
}

func (c *cluster) elect(n *node) {
	ctx, cancel := context.WithCancel(context.Background())
	var term sync.WaitGroup
	term.Go(func() { n.Lead(ctx) })
	c.leader.Store(n)
	c.depose = func() {
		c.leader.Store(nil)
		cancel()
		term.Wait()
	}
}

func (c *cluster) connectPeer(ctx context.Context, address string) (net.Conn, error) {
	return c.nodes[slices.Index(c.addresses(), address)].listener.DialContext(ctx)
}

type lossyConn struct {
	net.Conn
	silent *atomic.Bool
}

func (c lossyConn) Write(b []byte) (int, error) {
	if c.silent.Load() {
		return len(b), nil
	}
	return c.Conn.Write(b)
}

func (c lossyConn) Read(b []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(b); err != nil || !c.silent.Load() {
			return n, err
		}
	}
}

func (c *cluster) connectClient(ctx context.Context, address string) (net.Conn, error) {
	i := slices.Index(c.addresses(), address)
	if i < 0 || c.nodes[i].refusing.Load() {
		return nil, errors.New("connection refused")
	}
	n := c.nodes[i]
	if n.silent.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	conn, err := n.listener.DialContext(ctx)
	return lossyConn{conn, &n.silent}, err
}

type client struct{ *link.Link }

// begin starts a client, and does not wait for it.
func (c *cluster) begin(config link.Config) client {
	config.Namespace, config.Logger = "default", slog.New(slog.DiscardHandler)
	if config.Dial == nil {
		config.Dial = wire.NewDial(auth.Credentials{}, c.connectClient)
	}
	if config.Servers == nil {
		config.Servers = c.addresses()
	}
	l, err := link.New(config)
	c.must(err)
	c.t.Cleanup(func() { c.must(l.Close()) })
	return client{l}
}

// join starts a client and waits until it is connected.
func (c *cluster) join(config link.Config) client {
	joined := c.begin(config)
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	c.must(joined.WaitReady(ctx))
	return joined
}

// ask makes one call to the resource r, with labels as names and values by turns.
func (c client) ask(labels ...string) flow.Decision {
	request := flow.Request{Resource: "r", Labels: map[string]string{}}
	for i := 0; i < len(labels); i += 2 {
		request.Labels[labels[i]] = labels[i+1]
	}
	return c.Controller().Acquire(context.Background(), request)
}

// take makes 100 calls, and returns how many were admitted.
func (c client) take(labels ...string) (admitted int) {
	for range 100 {
		if c.ask(labels...).Allowed {
			admitted++
		}
	}
	return admitted
}

// fleet is clients that take turns at calls.
type fleet struct {
	clients []client
	turn    int
}

// fleet starts clients, and lets their shares and their streams to stand-ins settle.
func (c *cluster) fleet(clients int) *fleet {
	f := new(fleet)
	for range clients {
		f.clients = append(f.clients, c.join(link.Config{}))
	}
	time.Sleep(2 * time.Second)
	return f
}

func (f *fleet) next() client {
	f.turn++
	return f.clients[f.turn%len(f.clients)]
}

// flood makes calls for a user, a pause apart, and returns how many were admitted.
func (f *fleet) flood(user string, calls int, pause time.Duration) (admitted int) {
	for range calls {
		if f.next().spend(user, 1).Allowed {
			admitted++
		}
		time.Sleep(pause)
	}
	return admitted
}

// newcomers makes one call each for users never seen before, and returns how many were admitted.
func (f *fleet) newcomers(users int, pause time.Duration) (admitted int) {
	for range users {
		admitted += f.flood(fmt.Sprint("new", f.turn), 1, pause)
	}
	return admitted
}

func byUser(user string, count int) flow.Request {
	return flow.Request{Resource: "r", Labels: map[string]string{"user": user}, Count: count}
}

func (c client) spend(user string, count int) flow.Decision {
	return c.Controller().Try(context.Background(), byUser(user, count))
}

// inCluster runs a test in a bubble with three nodes, under one rule of the resource r.
func inCluster(t *testing.T, fields string, test func(t *testing.T, c *cluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newCluster(t, 3, "{name: r, resource: r, "+fields+"}")) })
}

func expect(t *testing.T, what string, got, least, most int) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s: %d, want %d to %d", what, got, least, most)
	}
}
