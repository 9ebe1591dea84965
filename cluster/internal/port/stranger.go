package port

import (
	"net"
	"time"

	"github.com/soheilhy/cmux"
)

// What a server holds for a connection is bounded by a multiple of what the connection
// has sent. So the gate bounds the memory of strangers by counting their bytes. It cannot
// know when a server has let go of them, and forgets them only when the connection ends.
//
// An honest stranger, such as a health check that keeps its connection, would in time be
// the heaviest, and be closed in the middle of a call. So a connection that has sent a
// sixteenth of the limit is closed sooner, between two calls.
const (
	retireAtPart = 16
	betweenCalls = 250 * time.Millisecond // half the interval of the Envoy example's checks
)

// An answer that its caller does not read stays in the kernel, which keeps megabytes for
// one connection, and a request of 30 bytes can fetch a page of the console. So answers
// are charged too. The kernel holds them as they are, so they weigh less than requests.
const answerBytesPerCharge = 16

func (c *gated) Write(p []byte) (int, error) {
	c.charge(len(p) / answerBytesPerCharge)
	return c.Conn.Write(p)
}

func (c *gated) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.charge(n)
	return n, err
}

func (c *gated) charge(bytes int) {
	if c.known.Load() || bytes == 0 {
		return
	}
	g := c.gate
	g.mu.Lock()
	if c.place == nil || c.class != stranger {
		g.mu.Unlock()
		return
	}
	c.weight += bytes
	g.weight += bytes
	g.open[stranger].MoveToBack(c.place)
	if c.retire != nil {
		c.retire.Reset(betweenCalls)
	} else if c.weight > g.maxWeight/retireAtPart {
		c.retire = time.AfterFunc(betweenCalls, func() { _ = c.Close() })
	}
	var evicted []*gated
	for g.weight > g.maxWeight {
		heaviest := g.heaviestLocked()
		heaviest.leaveLocked()
		evicted = append(evicted, heaviest)
	}
	g.mu.Unlock()
	for _, heavy := range evicted {
		g.full("bytes from callers with no credential", g.maxWeight)
		_ = heavy.Close()
	}
}

func (g *gate) heaviestLocked() (heaviest *gated) {
	for e := g.open[stranger].Front(); e != nil; e = e.Next() {
		if c := e.Value.(*gated); heaviest == nil || c.weight > heaviest.weight {
			heaviest = c
		}
	}
	return heaviest
}

// LocalAddr returns an address that is also a [host.Conn].
func (c *gated) LocalAddr() net.Addr { return account{c.Conn.LocalAddr(), c} }

type account struct {
	net.Addr
	conn *gated
}

func (a account) Charge(bytes int) { a.conn.charge(bytes) }

func (a account) Trust() {
	if !a.conn.known.Load() {
		a.conn.admit(client)
	}
}

// Sentinel's protocol has no credentials, so its connections never get the megabytes to
// which the kernel would let their buffers grow. A frame has about 20 bytes.
const (
	sentinelReadBuffer  = 64 << 10
	sentinelWriteBuffer = 16 << 10
)

// smallBuffers is the listener of Sentinel's connections.
type smallBuffers struct{ net.Listener }

func (l smallBuffers) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err == nil {
		socket := c.(*cmux.MuxConn).Conn.(*gated).Conn.(*net.TCPConn)
		_ = socket.SetReadBuffer(sentinelReadBuffer) // these fail only once it is closed
		_ = socket.SetWriteBuffer(sentinelWriteBuffer)
	}
	return c, err
}
