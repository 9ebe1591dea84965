package peer

import (
	"bytes"
	"context"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sluice/sluice/cluster/internal/port"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const secret = "a secret of the members"

type testNetwork struct {
	*Network
	address  string
	answered atomic.Int32
}

func network(t *testing.T, id, cluster string) *testNetwork {
	t.Helper()
	p, err := port.Listen(port.Config{
		Address: "127.0.0.1:0", Limits: port.Limits{Strangers: 9, StrangerBytes: 1 << 20, Members: 9, Silence: time.Minute}, Full: func(string, int) {},
	})
	if err != nil {
		t.Fatal(err)
	}
	n := &testNetwork{address: p.Addr().String()}
	n.Network = NewNetwork(Config{
		Listener: p.Members,
		Self:     func() Identity { return Identity{Cluster: cluster, ID: id, Address: n.address} },
		Met:      func(Identity) {},
		Secrets:  func() []string { return []string{secret} },
		Answer:   func(context.Context, Request) (Reply, error) { n.answered.Add(1); return Reply{}, nil },
		Refused:  func(net.Addr, error) {},
	})
	n.Serve()
	t.Cleanup(func() { n.Sever(); p.Close(); n.Wait() })
	return n
}

func (n *testNetwork) connect(t *testing.T) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", n.address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestWhoIsAnswered(t *testing.T) {
	a := network(t, "a", "one")
	for _, c := range []struct {
		cluster string
		req     Request
		refusal string
		met     bool
	}{
		{"one", Request{Op: OpRaft, To: "a"}, "", true},
		{"", Request{Op: OpJoin}, "", false},
		{"two", Request{Op: OpRaft, To: "a"}, "another cluster", false},
		{"two", Request{Op: OpJoin}, "another cluster", false},
		{"one", Request{Op: OpRaft, To: "the node that was here"}, "another node has this address", false},
		{"one", Request{Op: OpRaft}, "another node has this address", false},
	} {
		id, before := "b"+c.cluster+c.req.To[:min(1, len(c.req.To))]+string(c.req.Op), a.answered.Load()
		b := network(t, id, c.cluster)
		reply, _ := b.Call(t.Context(), Target{Address: a.address}, c.req)
		answered, met := a.answered.Load() > before, a.Book.Address(Seat(id, "old")) == b.address
		if reply.From.ID != "a" || !strings.Contains(reply.Refusal, c.refusal) || answered != (c.refusal == "") || met != c.met {
			t.Errorf("%+v: got %+v, answered %v, met %v", c, reply, answered, met)
		}
	}
}

type recorder struct {
	net.Conn
	sent, received bytes.Buffer
}

func (r *recorder) Write(p []byte) (int, error) { return io.MultiWriter(&r.sent, r.Conn).Write(p) }
func (r *recorder) Read(p []byte) (int, error)  { return io.TeeReader(r.Conn, &r.received).Read(p) }

func TestSecretIsNotSentAndAProofWorksOnce(t *testing.T) {
	a, b := network(t, "a", "one"), network(t, "b", "one")
	wire := &recorder{Conn: a.connect(t)}
	if _, err := b.ask(bind(t.Context(), wire), Request{Op: OpStatus}); err != nil {
		t.Fatal(err)
	}
	if strings.Contains(wire.sent.String()+wire.received.String(), secret) {
		t.Fatal("the secret crossed the wire")
	}
	again := a.connect(t)
	_, _ = again.Write(wire.sent.Bytes())
	answer, _ := io.ReadAll(again)
	if a.answered.Load() != 1 || bytes.Contains(answer, []byte(a.address)) {
		t.Fatalf("a repeated handshake was answered with %q", answer)
	}
}

func TestBadHandshakesAreDropped(t *testing.T) {
	a := network(t, "a", "one")
	for _, opening := range [][]byte{
		{port.MemberByte},
		append(greeting(), 0xff, 0xff, 0xff, 0xff),
		append([]byte{port.MemberByte}, strings.Repeat("x", 100)...),
	} {
		conn := a.connect(t)
		_, _ = conn.Write(opening)
		_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
		if _, err := io.ReadAll(conn); err != nil && strings.Contains(err.Error(), "timeout") {
			t.Errorf("after %q the connection stayed open", opening)
		}
	}
	if a.answered.Load() != 0 {
		t.Fatal("garbage was answered")
	}
}

func TestAnotherVersionIsNamed(t *testing.T) {
	ours, theirs := net.Pipe()
	defer ours.Close()
	go func() {
		g := greeting()
		_, _ = io.ReadFull(theirs, g)
		g[versionAt] = 2
		_, _ = theirs.Write(g)
	}()
	if _, err := greet(ours, true); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Fatalf("got %v", err)
	}
}

func TestDialFollowsANodeThatMovesMeanwhile(t *testing.T) {
	a, b := network(t, "a", "one"), network(t, "b", "one")
	old, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer old.Close()
	dialled := make(chan error)
	go func() {
		_, err := stream{a.Network}.Dial(Seat("b", old.Addr().String()), 0)
		dialled <- err
	}()
	silent, err := old.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	if _, err := b.Call(t.Context(), Target{Address: a.address}, Request{Op: OpStatus}); err != nil {
		t.Fatal(err)
	}
	if err := <-dialled; err != nil {
		t.Fatal(err)
	}
}

func TestBookForgetsOnlyOldStrangers(t *testing.T) {
	var b Book
	b.set("member", "a:1")
	b.set("gone", "b:1")
	b.onMove(Seat("gone", "b:1"), nil)()
	members := map[string]bool{"member": true}
	if b.prune(members, time.Now().Add(-time.Hour)) || len(b.Addresses(9)) != 2 {
		t.Fatal("a node that may be about to join was forgotten")
	}
	if !b.prune(members, time.Now().Add(time.Hour)) || b.Address(Seat("gone", "c:1")) != "c:1" || b.Address(Seat("member", "c:1")) != "a:1" {
		t.Fatalf("the book holds %v", b.Addresses(9))
	}
}
