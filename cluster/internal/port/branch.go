package port

import (
	"crypto/tls"
	"net"
	"sync"

	"github.com/soheilhy/cmux"
)

// branch is the listener of one protocol. cmux's own would close the whole port.
type branch struct {
	addr   net.Addr
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

// feed passes connections on until the port closes.
func (b *branch) feed(source net.Listener, as class) {
	for {
		accepted, err := source.Accept()
		if err != nil {
			return
		}
		c := reveal(accepted.(*cmux.MuxConn))
		if !c.admit(as) {
			continue
		}
		select {
		case b.conns <- c:
		case <-b.closed:
			_ = c.Close()
		}
	}
}

func (b *branch) Accept() (net.Conn, error) {
	select {
	case c := <-b.conns:
		return c, nil
	case <-b.closed:
		return nil, net.ErrClosed
	}
}

func (b *branch) Close() error {
	b.once.Do(func() { close(b.closed) })
	return nil
}

func (b *branch) Addr() net.Addr { return b.addr }

type admissible interface {
	net.Conn
	admit(class) bool
}

// reveal brings out what cmux's wrapper hides: the gate's record and the TLS state.
func reveal(c *cmux.MuxConn) admissible {
	if t, ok := c.Conn.(*tls.Conn); ok {
		return &secureConn{plainConn{c, t.NetConn().(*cmux.MuxConn).Conn.(*gated)}, t}
	}
	return &plainConn{c, c.Conn.(*gated)}
}

type plainConn struct {
	net.Conn
	record *gated
}

func (c *plainConn) admit(to class) bool { return c.record.admit(to) }

type secureConn struct {
	plainConn
	tls *tls.Conn
}

// ConnectionState is where net/http looks for Request.TLS.
func (c *secureConn) ConnectionState() tls.ConnectionState { return c.tls.ConnectionState() }
