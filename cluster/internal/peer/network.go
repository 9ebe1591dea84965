package peer

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/cluster/internal/port"
	"github.com/sluice/sluice/internal/wire/dial"
)

const (
	// HandshakeTimeout bounds the opening of a connection, at both ends.
	HandshakeTimeout = 2 * time.Second
	// answerTimeout bounds the work on a request, which may need commits.
	answerTimeout = 10 * time.Second
)

// Config is what a network needs of its node.
type Config struct {
	Listener net.Listener // a port's Members
	Self     func() Identity
	Secrets  func() []string    // may be nil
	TLS      func() *tls.Config // for dialling; may be nil
	Verify   func(tls.ConnectionState) error
	// Answer handles a proven request of this cluster, or of a node that has none.
	Answer func(context.Context, Request) (Reply, error)
	// Met is told of each node that has proved itself, unless it is of another cluster.
	Met func(Identity)
	// Refused is told of each request that never reached Answer.
	Refused func(from net.Addr, cause error)
}

// Network is a node's connections to other nodes.
type Network struct {
	Book Book

	cfg     Config
	raft    chan net.Conn
	ctx     context.Context // its end closes every connection
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// NewNetwork returns a network that can dial. It answers after Serve.
func NewNetwork(cfg Config) *Network {
	n := &Network{cfg: cfg, raft: make(chan net.Conn)}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	return n
}

// Serve starts answering.
func (n *Network) Serve() {
	n.running.Go(func() {
		for {
			conn, err := n.cfg.Listener.Accept()
			if err != nil {
				return
			}
			n.running.Go(func() { n.answer(conn) })
		}
	})
}

// Sever cuts the node off: once it returns, no new write reaches a peer.
func (n *Network) Sever() {
	n.cancel()
	_ = n.cfg.Listener.Close()
}

// Wait waits for the goroutines of a severed network.
func (n *Network) Wait() { n.running.Wait() }

func (n *Network) secrets() []string {
	if n.cfg.Secrets == nil {
		return []string{""}
	}
	return n.cfg.Secrets()
}

// stillSecret returns an error once a secret has been withdrawn.
func (n *Network) stillSecret(secret string) error {
	if !slices.Contains(n.secrets(), secret) {
		return errors.New("the member secret of this connection has been replaced")
	}
	return nil
}

func (n *Network) answer(raw net.Conn) {
	conn := bind(n.ctx, raw)
	secret, forRaft := n.handshake(raw)
	if !forRaft {
		_ = conn.Close()
		return
	}
	conn.check = func() error { return n.stillSecret(secret) }
	_ = conn.SetDeadline(time.Time{})
	conn.idle = raftIdle
	select {
	case n.raft <- conn:
	case <-n.ctx.Done():
	}
}

// handshake answers a request. It returns the secret that proved it, and whether the
// connection is now Raft's.
func (n *Network) handshake(conn net.Conn) (secret string, forRaft bool) {
	_ = conn.SetDeadline(time.Now().Add(HandshakeTimeout))
	x, err := greet(conn, false)
	if err != nil {
		return "", false
	}
	var req Request
	secret, err = x.receive(n.secrets(), "request", maxRequest, &req)
	if err == nil && n.cfg.Verify != nil {
		state, _ := port.TLSState(conn)
		if cause := n.cfg.Verify(state); cause != nil {
			err = fmt.Errorf("%w: %w", errUnproved, cause)
		}
	}
	if errors.Is(err, errUnproved) {
		n.cfg.Refused(conn.RemoteAddr(), err)
		x.refuse()
	}
	if err != nil || !req.From.valid() || !port.AdmitMember(conn) {
		return "", false
	}
	_ = conn.SetDeadline(time.Now().Add(answerTimeout + HandshakeTimeout))
	reply, err := n.decide(conn.RemoteAddr(), req)
	if err != nil {
		reply.Refusal = err.Error()
	}
	reply.From = n.cfg.Self()
	return secret, x.send(secret, "reply", reply) == nil && err == nil && req.Op == OpRaft
}

func (n *Network) decide(from net.Addr, req Request) (Reply, error) {
	self := n.cfg.Self()
	if self.Cluster != "" && req.From.Cluster != "" && self.Cluster != req.From.Cluster {
		err := fmt.Errorf("%s is of another cluster (%s) than %s (%s)",
			self.Address, self.Cluster, req.From.Address, req.From.Cluster)
		n.cfg.Refused(from, err)
		return Reply{}, err
	}
	// A node that only asks for the status must learn that there is a cluster, or it might found one.
	if err := cmp.Or(req.From.follows(self), self.follows(req.From)); err != nil && req.Op != OpStatus {
		n.cfg.Refused(from, err)
		return Reply{}, err
	}
	if req.To != self.ID && (req.To != "" || req.Op == OpRaft) {
		return Reply{}, errors.New("another node has this address now")
	}
	ctx, cancel := context.WithTimeout(n.ctx, answerTimeout)
	defer cancel()
	reply, err := n.cfg.Answer(ctx, req)
	if err == nil && req.Op != OpLeave {
		n.meet(req.From)
	}
	return reply, err
}

func (n *Network) meet(other Identity) {
	self := n.cfg.Self()
	if other.ID == self.ID || other.Cluster != "" && self.Cluster != "" && other.Cluster != self.Cluster {
		return
	}
	n.cfg.Met(other)
	if other.Cluster != "" && other.Cluster == self.Cluster {
		n.Book.set(other.ID, other.Address)
	}
}

// Target is an address to call.
type Target struct {
	Address string
	// Host is the name that Address was resolved from, if any, for checking certificates.
	Host string
}

// Call makes one request. A refusal is an error, but its reply still names the node.
func (n *Network) Call(ctx context.Context, to Target, req Request) (Reply, error) {
	conn, reply, err := n.open(ctx, to, req)
	if err == nil {
		_ = conn.Close()
	}
	return reply, err
}

func (n *Network) open(ctx context.Context, to Target, req Request) (*boundConn, Reply, error) {
	timeout := HandshakeTimeout
	if req.Op == OpJoin || req.Op == OpLeave {
		timeout += answerTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(n.ctx, cancel)()
	raw, err := n.dial(ctx, to)
	if err != nil {
		return nil, Reply{}, err
	}
	conn := bind(n.ctx, raw)
	keep := context.AfterFunc(ctx, func() { _ = raw.Close() })
	reply, err := n.ask(conn, req)
	if !keep() {
		err = fmt.Errorf("no answer: %w", ctx.Err())
	}
	if err != nil {
		_ = conn.Close()
		return nil, reply, fmt.Errorf("%s: %w", to.Address, err)
	}
	return conn, reply, nil
}

func (n *Network) dial(ctx context.Context, to Target) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, HandshakeTimeout)
	defer cancel()
	conn, err := dial.TCP(ctx, to.Address)
	if err != nil || n.cfg.TLS == nil {
		return conn, err
	}
	host, _, _ := net.SplitHostPort(to.Address) // it has just been dialled
	cfg := n.cfg.TLS().Clone()
	cfg.NextProtos, cfg.ServerName = nil, cmp.Or(cfg.ServerName, to.Host, host)
	secure := tls.Client(conn, cfg)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return secure, nil
}

// ask makes a request. The connection may be used for as long as the secret that proved
// the request stays a secret, and the cluster has the format that the request named.
func (n *Network) ask(conn *boundConn, req Request) (Reply, error) {
	secrets := n.secrets()
	if len(secrets) == 0 {
		return Reply{}, errors.New("this node has no member secret")
	}
	x, err := greet(conn.Conn, true)
	if err != nil {
		return Reply{}, err
	}
	req.From = n.cfg.Self()
	if err := x.send(secrets[0], "request", req); err != nil {
		return Reply{}, err
	}
	var reply Reply
	if _, err := x.receive(secrets[:1], "reply", maxReply, &reply); err != nil {
		return Reply{}, err
	}
	if !reply.From.valid() {
		return Reply{}, errors.New("the reply names no node")
	}
	n.meet(reply.From)
	if reply.Refusal != "" {
		return reply, errors.New(reply.Refusal)
	}
	if req.Op == OpRaft {
		conn.check = func() error {
			if n.cfg.Self().Format != req.From.Format {
				return errors.New("the cluster's format has changed")
			}
			return n.stillSecret(secrets[0])
		}
		return reply, reply.From.follows(req.From)
	}
	return reply, nil
}
