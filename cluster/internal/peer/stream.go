package peer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/hashicorp/raft"
)

// raftIdle is how long an accepted Raft connection may be silent. Raft reads a
// snapshot on its main loop with no deadline, so a vanished leader would block it.
const raftIdle = 15 * time.Second

var errUnreachable = errors.New("unreachable")

// stream is the raft.StreamLayer of a network.
type stream struct{ *Network }

func (s stream) Accept() (net.Conn, error) {
	select {
	case conn := <-s.raft:
		return conn, nil
	case <-s.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (s stream) Close() error {
	s.Sever()
	return nil
}

func (s stream) Addr() net.Addr {
	self := s.cfg.Self()
	return seatAddr(Seat(self.ID, self.Address))
}

func (s stream) Dial(seat raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	id, configured := Split(seat)
	req := Request{Op: OpRaft, To: id}
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	forget := s.Book.onMove(seat, cancel) // an abandoned IP address is silent, and does not refuse
	first := s.Book.Address(seat)
	conn, _, err := s.open(ctx, Target{Address: first}, req)
	forget()
	second := s.Book.Address(seat)
	if second == first {
		second = configured // it may be newer than the book
	}
	if err != nil && second != first {
		conn, _, err = s.open(s.ctx, Target{Address: second}, req)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnreachable, err)
	}
	conn.forget = s.Book.onMove(seat, func() { _ = conn.Conn.Close() })
	return conn, nil
}

type seatAddr string

func (seatAddr) Network() string  { return "tcp" }
func (a seatAddr) String() string { return string(a) }

// boundConn is a connection that ends with a context. Raft's transport closes
// neither those it accepted nor those in use.
type boundConn struct {
	net.Conn
	ctx    context.Context
	unbind func() bool
	forget func()
	idle   time.Duration
	check  func() error // its error ends the connection, at the next bytes in either direction
}

func bind(ctx context.Context, conn net.Conn) *boundConn {
	unbind := context.AfterFunc(ctx, func() { _ = conn.Close() })
	return &boundConn{Conn: conn, ctx: ctx, unbind: unbind, forget: func() {}, check: func() error { return nil }}
}

func (c *boundConn) Read(p []byte) (int, error) {
	if c.idle > 0 {
		_ = c.SetReadDeadline(time.Now().Add(c.idle))
	}
	n, err := c.Conn.Read(p)
	if err := c.check(); err != nil {
		return 0, err
	}
	return n, err
}

func (c *boundConn) Write(p []byte) (int, error) {
	if c.ctx.Err() != nil { // the closing itself runs on another goroutine
		return 0, net.ErrClosed
	}
	if err := c.check(); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

func (c *boundConn) Close() error {
	c.unbind()
	c.forget()
	return c.Conn.Close()
}
