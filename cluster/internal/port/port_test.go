package port

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sluice/sluice/internal/host"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func open(t *testing.T, sentinel bool, limits Limits) *Port {
	t.Helper()
	p, err := Listen(Config{Address: "127.0.0.1:0", Clients: true, Sentinel: sentinel, Limits: limits, Full: func(string, int) {}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

func roomy() Limits {
	return Limits{Strangers: 100, StrangerBytes: 1 << 20, Clients: 100, Members: 100, Silence: time.Hour}
}

func send(t *testing.T, p *Port, first string) net.Conn {
	t.Helper()
	c, err := net.Dial("tcp", p.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	if _, err := io.WriteString(c, first); err != nil {
		t.Fatal(err)
	}
	return c
}

// arrives checks that a connection reaches l with its first bytes intact.
func arrives(t *testing.T, p *Port, l net.Listener, first string) net.Conn {
	t.Helper()
	send(t, p, first)
	c, err := l.Accept()
	if err != nil {
		t.Fatal(err)
	}
	got := make([]byte, len(first))
	if _, err := io.ReadFull(c, got); err != nil || string(got) != first {
		t.Fatalf("read %q, %v; want %q", got, err, first)
	}
	return c
}

func dropped(t *testing.T, c net.Conn) {
	t.Helper()
	_ = c.SetReadDeadline(time.Now().Add(30 * time.Second))
	if _, err := c.Read(make([]byte, 1)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the connection is still open (%v)", err)
	}
}

const (
	get     = "GET / HTTP/1.1\r\n"
	preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
	node    = "\xf5"
)

func TestEachProtocolReachesItsListener(t *testing.T) {
	p := open(t, true, roomy())
	arrives(t, p, p.Members, node)
	arrives(t, p, p.GRPC, preface)
	arrives(t, p, p.HTTP, get)
	arrives(t, p, p.HTTP, "PATCH / HTTP/1.1\r\n")
	arrives(t, p, p.Sentinel, "\x00")
	arrives(t, p, p.Sentinel, "\x03\xff")
}

func TestClosedListenerLeavesThePortOpen(t *testing.T) {
	p := open(t, false, roomy())
	_ = p.HTTP.Close()
	if _, err := p.HTTP.Accept(); !errors.Is(err, net.ErrClosed) {
		t.Fatalf("Accept gave %v", err)
	}
	dropped(t, send(t, p, get))
	arrives(t, p, p.GRPC, preface)
}

func TestGarbageAndSilenceAreDropped(t *testing.T) {
	limits := roomy()
	limits.Silence = 50 * time.Millisecond
	p := open(t, false, limits)
	for _, first := range []string{"", "\x00\x10", "\xff\xfe", "\x16\x03\x01"} {
		dropped(t, send(t, p, first))
	}
}

func TestIdleConnectionsMakeWayForNodes(t *testing.T) {
	limits := roomy()
	limits.Strangers = 4
	p := open(t, false, limits)
	if !AdmitMember(arrives(t, p, p.Members, node)) {
		t.Fatal("no room for a member")
	}
	var idle []net.Conn
	for range 40 {
		idle = append(idle, send(t, p, ""))
	}
	if !AdmitMember(arrives(t, p, p.Members, node)) {
		t.Fatal("idle connections kept a member out")
	}
	for _, c := range idle[:36] {
		dropped(t, c)
	}
	p.gate.mu.Lock()
	defer p.gate.mu.Unlock()
	if members := p.gate.open[member].Len(); members != 2 {
		t.Fatalf("%d members' connections are left, want 2", members)
	}
}

func TestClientsAndMembersHaveSeparateRoom(t *testing.T) {
	limits := roomy()
	limits.Clients, limits.Members = 2, 1
	p := open(t, false, limits)
	first := trusted(arrives(t, p, p.HTTP, get))
	trusted(arrives(t, p, p.GRPC, preface))
	dropped(t, trusted(arrives(t, p, p.HTTP, get)))
	if !AdmitMember(arrives(t, p, p.Members, node)) || AdmitMember(arrives(t, p, p.Members, node)) {
		t.Fatal("there should be room for exactly one member")
	}
	_ = first.Close()
	stillOpen(t, trusted(arrives(t, p, p.HTTP, get)))
}

func trusted(c net.Conn) net.Conn {
	host.ConnOf(c.LocalAddr()).Trust()
	return c
}

func stillOpen(t *testing.T, accepted net.Conn) {
	t.Helper()
	if _, err := accepted.Write([]byte{0}); err != nil {
		t.Fatal(err)
	}
}

func TestTheHeaviestStrangerMakesWayAndNoClientDoes(t *testing.T) {
	p := open(t, false, roomy())
	client, light, heavy := trusted(arrives(t, p, p.HTTP, get)), arrives(t, p, p.HTTP, get), arrives(t, p, p.HTTP, get)
	host.ConnOf(client.LocalAddr()).Charge(2 << 20)
	host.ConnOf(heavy.LocalAddr()).Charge(1<<20 - 100)
	host.ConnOf(light.LocalAddr()).Charge(100)
	if _, err := heavy.Write([]byte{0}); !errors.Is(err, net.ErrClosed) {
		t.Fatalf("writing to the heaviest gave %v", err)
	}
	stillOpen(t, client)
	stillOpen(t, light)
}

func TestAHeavyStrangerIsClosedOnceItIsSilent(t *testing.T) {
	p := open(t, false, roomy())
	checker := arrives(t, p, p.HTTP, get)
	host.ConnOf(checker.LocalAddr()).Charge(1 << 20 / retireAtPart)
	dropped(t, checker)
}

func TestAnswersThatAreNeverReadDoNotPileUpInTheKernel(t *testing.T) {
	limits := roomy()
	limits.StrangerBytes = 16 << 10
	p := open(t, true, limits)
	for name, c := range map[string]struct {
		conn net.Conn
		want error
	}{
		"a stranger": {arrives(t, p, p.HTTP, get), net.ErrClosed},
		"Sentinel":   {arrives(t, p, p.Sentinel, "\x00\x01"), os.ErrDeadlineExceeded},
	} {
		_ = c.conn.SetWriteDeadline(time.Now().Add(200 * time.Millisecond))
		if n, err := c.conn.Write(make([]byte, 1<<20)); !errors.Is(err, c.want) {
			t.Errorf("%s was sent %d bytes, with the error %v", name, n, err)
		}
	}
}

func TestCloseEndsConnectionsAtEveryStage(t *testing.T) {
	p := open(t, false, roomy())
	conns := []net.Conn{send(t, p, ""), send(t, p, "PRI"), send(t, p, preface), send(t, p, preface), send(t, p, get)}
	if _, err := p.HTTP.Accept(); err != nil {
		t.Fatal(err)
	}
	p.Close()
	for _, c := range conns {
		dropped(t, c)
	}
}
