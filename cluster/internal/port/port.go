// Package port shares one TCP port among Raft, gRPC, HTTP and Sentinel's protocol.
package port

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/soheilhy/cmux"
)

// MemberByte opens every connection between nodes. No other protocol on the port
// can start with it, whereas Raft's own first byte collides with Sentinel's.
const MemberByte = 0xF5

// tlsHandshake is the type of the record that opens a TLS connection.
const tlsHandshake = 0x16

// Limits bounds the connections of a port. Each class has its own room, so that
// neither strangers nor clients can crowd out the nodes.
type Limits struct {
	// Strangers caps the connections that have shown no credential. The one that has been
	// silent longest makes way for a new one: an honest caller needs only milliseconds.
	Strangers int
	// StrangerBytes caps what those connections have sent, in all, plus a sixteenth of
	// what they were sent. Past it, the one that weighs most is closed.
	StrangerBytes int
	// Clients and Members cap the other connections. Further ones are closed.
	Clients, Members int
	// Silence is how long a new connection may take to show its protocol.
	Silence time.Duration
}

// Config describes a port.
type Config struct {
	Address  string
	TLS      *tls.Config // nil for none; it covers all but Sentinel's protocol
	Clients  bool        // accept gRPC and HTTP
	Sentinel bool
	Limits   Limits
	// Full is told of each connection that is closed for want of room.
	Full func(what string, limit int)
	// Plain is told of each caller that speaks HTTP or gRPC in the clear to a port under TLS.
	Plain func(from net.Addr)
}

// Port is a listening socket. Closing one of its listeners leaves the others open.
type Port struct {
	// GRPC, HTTP and Sentinel are nil unless they were asked for. Connections of
	// the first two are strangers' until their [host.Conn] is trusted.
	GRPC, HTTP, Sentinel net.Listener
	// Members gives connections that are strangers' until passed to [AdmitMember].
	Members net.Listener

	gate     *gate
	branches []*branch
	running  sync.WaitGroup
}

// Listen opens a port.
func Listen(cfg Config) (*Port, error) {
	socket, err := net.Listen("tcp", cfg.Address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("the port of %s is in use by another process: %w", cfg.Address, err)
	} else if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", cfg.Address, err)
	}
	p := &Port{gate: newGate(socket, cfg.Limits, cfg.Full)}
	mux := cmux.New(p.gate)

	// Matchers run in order and block, so those that need one byte come first.
	if cfg.Sentinel {
		// A frame opens with a big-endian length of at most 1,024.
		p.Sentinel = p.branch(smallBuffers{mux.Match(firstByte(0, 4))}, client)
	}
	if cfg.TLS != nil {
		secure := mux.Match(firstByte(tlsHandshake, tlsHandshake))
		plain := mux.Match(firstByte('A', 'Z'))
		p.running.Go(func() { turnAway(plain, cfg.Plain) })
		p.serve(mux, cfg.Limits.Silence)
		mux = cmux.New(tls.NewListener(secure, withProtocols(cfg.TLS)))
	}
	p.Members = p.branch(mux.Match(firstByte(MemberByte, MemberByte)), stranger)
	if cfg.Clients {
		p.GRPC = p.branch(mux.Match(cmux.HTTP2()), stranger)
		p.HTTP = p.branch(mux.Match(firstByte('A', 'Z')), stranger)
	}
	p.serve(mux, cfg.Limits.Silence)
	return p, nil
}

func (p *Port) serve(mux cmux.CMux, silence time.Duration) {
	mux.SetReadTimeout(silence)
	p.running.Go(func() { _ = mux.Serve() }) // the gate fails only once it is closed
}

func turnAway(l net.Listener, tell func(net.Addr)) {
	for {
		c, err := l.Accept()
		if err != nil {
			return
		}
		tell(c.RemoteAddr())
		_ = c.Close()
	}
}

func firstByte(low, high byte) cmux.Matcher {
	return func(r io.Reader) bool {
		var b [1]byte
		_, err := io.ReadFull(r, b[:])
		return err == nil && low <= b[0] && b[0] <= high
	}
}

func (p *Port) branch(source net.Listener, as class) net.Listener {
	b := &branch{addr: p.Addr(), conns: make(chan net.Conn), closed: make(chan struct{})}
	p.branches = append(p.branches, b)
	p.running.Go(func() { b.feed(source, as) })
	return b
}

// Addr returns the bound address.
func (p *Port) Addr() net.Addr { return p.gate.Addr() }

// Close closes the port, its listeners and every connection that it accepted.
func (p *Port) Close() {
	_ = p.gate.Close()
	for _, b := range p.branches {
		_ = b.Close()
	}
	p.running.Wait()
}

// AdmitMember counts a connection from Members as a proven member's. If there is
// no room it closes the connection and returns false.
func AdmitMember(c net.Conn) bool {
	return c.(interface{ admit(class) bool }).admit(member)
}
