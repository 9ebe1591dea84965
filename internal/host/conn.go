package host

import "net"

// Conn is the port's account of one connection. A connection is a stranger's until it
// shows a credential, and strangers share a small room: the port closes their
// connections when they are too many or have sent too much.
type Conn interface {
	// Trust moves the connection out of the strangers' room. It is cheap to repeat.
	Trust()
	// Charge counts memory that a stranger's connection costs beyond what it sent.
	// A negative number gives back an earlier charge.
	Charge(bytes int)
}

// ConnOf returns the account of the connection that has a local address. The address
// is the one thing that TLS, net/http and gRPC all pass on from a connection to its
// handlers. A connection that is not of a node's port has no account to keep.
func ConnOf(local net.Addr) Conn {
	if c, ok := local.(Conn); ok {
		return c
	}
	return unaccounted{}
}

type unaccounted struct{}

func (unaccounted) Trust()     {}
func (unaccounted) Charge(int) {}
