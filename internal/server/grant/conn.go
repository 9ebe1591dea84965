package grant

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/client/link"
	"github.com/sluice/sluice/internal/client/wallet"
	"github.com/sluice/sluice/internal/namespace"
	"github.com/sluice/sluice/internal/server/ledger"
	"github.com/sluice/sluice/internal/wire"
)

// longestField bounds the id, name and addresses in a hello.
const longestField = 300

// conn is a client's stream into the ledger, whatever carries it.
type conn struct {
	service *Service
	term    *term
	stream  *ledger.Stream
	hello   *wire.Hello
	held    time.Duration // how long the hello waited for this node to lead
	wake    chan struct{} // the ledger has something for the client
}

func checkHello(hello *wire.Hello) error {
	switch {
	case hello == nil:
		return errors.New("the first message must be a hello")
	case hello.GetProtocol() != wallet.Protocol:
		return fmt.Errorf("the client speaks protocol %d, and this node protocol %d", hello.GetProtocol(), wallet.Protocol)
	case hello.GetClientId() == "" || hello.GetNamespace() == "":
		return errors.New("a hello needs a client id and a namespace")
	case max(len(hello.GetClientId()), len(hello.GetName()), len(hello.GetNode())) > longestField:
		return fmt.Errorf("a client's id, name and node may each have at most %d bytes", longestField)
	}
	_, err := namespace.Choose(hello.GetNamespace(), nil)
	return err
}

// attach returns ledger.ErrNotServing unless this node grants tokens.
func (s *Service) attach(hello *wire.Hello) (*conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.term == nil || s.term.ctx.Err() != nil {
		return nil, ledger.ErrNotServing
	}
	c := &conn{service: s, term: s.term, hello: hello, wake: make(chan struct{}, 1)}
	var err error
	if c.stream, err = c.term.ledger.Attach(s.clock(), hello, func() { signal(c.wake) }); err != nil {
		return nil, err
	}
	c.nudgeLocked()
	return c, nil
}

func (c *conn) nudgeLocked() {
	if c.term.ledger.Urgent() {
		signal(c.term.commit)
	}
}

// apply gives the ledger a message. The caller then sends what next returns.
func (c *conn) apply(m *wire.ClientMessage) error {
	s := c.service
	s.mu.Lock()
	err := ledger.ErrNotServing
	if c.term.ctx.Err() == nil {
		err = c.term.ledger.Receive(s.clock(), c.stream, m)
		c.nudgeLocked()
	}
	s.mu.Unlock()
	if err == nil && m.GetReport() != nil {
		s.config.OnReport(c.hello.GetNamespace(), c.hello.GetClientId(), m.GetReport())
	}
	return err
}

func (c *conn) next() (*wire.ServerMessage, error) {
	s := c.service
	s.mu.Lock()
	m, err := c.term.ledger.Next(s.clock(), c.stream)
	s.mu.Unlock()
	if welcome := m.GetWelcome(); welcome != nil {
		welcome.Nodes, welcome.Held = s.config.Voters(), int64(c.held)
		if c.hello.GetRelayed() {
			m.Redirect = &wire.Redirect{Leader: s.config.Address}
		}
	}
	return m, err
}

func (c *conn) ended() error {
	c.service.mu.Lock()
	defer c.service.mu.Unlock()
	return c.stream.Err()
}

func (c *conn) detach(byPeer bool) {
	s := c.service
	s.mu.Lock()
	defer s.mu.Unlock()
	c.term.ledger.Detach(s.clock(), c.stream, byPeer)
}

// Local returns a stream to this node's own ledger, if it leads.
func (s *Service) Local(ctx context.Context) (link.Stream, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.term == nil {
		return nil, false
	}
	return &local{service: s, ctx: ctx}, true
}

// local is a stream within the process. Its first Send comes before any Recv.
type local struct {
	service *Service
	ctx     context.Context
	conn    *conn
	err     error // of the hello
}

func (l *local) Send(m *wire.ClientMessage) error {
	if l.conn == nil {
		l.conn, l.err = l.service.attach(m.GetHello())
		return l.err
	}
	defer signal(l.conn.wake)
	return l.conn.apply(m)
}

func (l *local) Recv() (*wire.ServerMessage, error) {
	c := l.conn
	if c == nil {
		return nil, l.err
	}
	for {
		select {
		case <-c.wake:
		case <-c.term.ctx.Done():
			if m, _ := c.next(); m != nil {
				return m, nil // such as the notice of a hand-over
			}
			return nil, ledger.ErrNotServing
		case <-l.ctx.Done():
			c.detach(false)
			return nil, l.ctx.Err()
		}
		if m, err := c.next(); m != nil || err != nil {
			return m, err
		}
	}
}
