package tokenserver

import (
	"context"
	"errors"
	"slices"
	"sync"
	"syscall"

	"google.golang.org/grpc"

	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/internal/wire/dial"
)

// peers pools this node's gRPC connections to other members.
type peers struct {
	cluster     *cluster.Node
	credentials []grpc.DialOption

	mu    sync.Mutex
	conns map[string]*grpc.ClientConn // nil once closed
}

func newPeers(node *cluster.Node, credentials []grpc.DialOption) *peers {
	return &peers{cluster: node, credentials: credentials, conns: map[string]*grpc.ClientConn{}}
}

func (p *peers) dial(address string) (grpc.ClientConnInterface, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conns == nil {
		return nil, ErrClosed
	}
	if conn := p.conns[address]; conn != nil {
		return conn, nil
	}
	// Addresses change with every deploy, so each new one is a time to drop the old.
	for old, conn := range p.conns {
		if !p.isMember(old) {
			_ = conn.Close()
			delete(p.conns, old)
		}
	}
	conn, err := dial.Conn(address, p.credentials...)
	if err != nil {
		return nil, err
	}
	p.conns[address] = conn
	return conn, nil
}

func (p *peers) isMember(address string) bool {
	return slices.ContainsFunc(p.cluster.Members(), func(m cluster.Member) bool { return m.Address == address })
}

// refuses reports that the node at an address is gone: its host is up and its
// port closed, or no member has that address any more, as after a restore or a
// restart on a new one. A client states its node's address, so only members are dialled.
func (p *peers) refuses(ctx context.Context, address string) bool {
	if !p.isMember(address) {
		return true
	}
	conn, err := dial.TCP(ctx, address)
	if err == nil {
		_ = conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

func (p *peers) close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var errs []error
	for _, conn := range p.conns {
		errs = append(errs, conn.Close())
	}
	p.conns = nil
	return errors.Join(errs...)
}
