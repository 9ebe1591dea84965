package grant

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/sluice/sluice/internal/server/ledger"
	"github.com/sluice/sluice/internal/wire"
)

// lastWordTimeout is how long the end of a term waits for a client that does not read.
const lastWordTimeout = 250 * time.Millisecond

// conn is a client's stream into the ledger, whatever carries it.
type conn struct {
	service *Service
	term    *term
	stream  *ledger.Stream
	hello   *wire.Hello
	held    time.Duration // how long the hello waited for this node to lead
	wake    chan struct{} // the ledger has something for the client
}

// attach returns ledger.ErrNotServing unless this node grants tokens.
func (s *Service) attach(hello *wire.Hello) (*conn, error) {
	t := s.term.Load()
	if t == nil || t.ctx.Err() != nil {
		return nil, ledger.ErrNotServing
	}
	c := &conn{service: s, term: t, hello: hello, wake: make(chan struct{}, 1)}
	var err error
	if c.stream, err = t.ledger.Attach(s.clock(), hello, func() { signal(c.wake) }); err != nil {
		return nil, err
	}
	t.nudge()
	return c, nil
}

// apply gives the ledger a message. The caller then sends what next has.
func (c *conn) apply(now int64, m *wire.ClientMessage) error {
	if c.term.ctx.Err() != nil {
		return ledger.ErrNotServing
	}
	err := c.stream.Receive(now, m)
	if c.term.nudge(); err == nil && m.GetReport() != nil {
		c.service.config.OnReport(c.hello.GetNamespace(), c.hello.GetClientId(), m.GetReport())
	}
	return err
}

func (c *conn) next(now int64, m *wire.ServerMessage) (bool, error) {
	ok, err := c.stream.Next(now, m)
	if welcome := m.GetWelcome(); ok && welcome != nil {
		config := &c.service.config
		welcome.Nodes, welcome.Held = config.Voters(), int64(c.held)
		if c.hello.GetRelayed() {
			m.Redirect = &wire.Redirect{Leader: config.Address}
		}
	}
	return ok, err
}

// serve carries a stream. The reader sends its own answers, which saves a
// switch of goroutines on each round trip. The handler never sends itself: Send
// blocks while a client does not read, and only the handler's return ends that.
func (c *conn) serve(stream wire.ServerStream) error {
	clock := c.service.clock
	var out wire.ServerMessage
	sending := make(chan struct{}, 1) // a lock on out that may be held for long
	flush := func(now int64) error {
		sending <- struct{}{}
		defer func() { <-sending }()
		if ok, err := c.next(now, &out); !ok {
			return err
		}
		return stream.Send(&out)
	}
	read := make(chan error, 1)
	go func() {
		var in wire.ClientMessage
		err := stream.Recv(&in)
		for ; err == nil; err = stream.Recv(&in) {
			now := clock()
			if err = c.apply(now, &in); err == nil {
				err = flush(now)
			}
			if err != nil {
				break
			}
		}
		read <- err
	}()
	pushed := make(chan error, 1)
	for waiting, pushing := false, false; ; {
		if waiting && !pushing {
			waiting, pushing = false, true
			go func() { pushed <- flush(clock()) }()
		}
		var err error
		select {
		case <-c.wake:
			waiting, err = true, c.stream.Err()
		case err = <-pushed:
			pushing = false
		case err = <-read:
		case <-c.term.ctx.Done():
			// The notice of a hand-over should arrive, and nothing else matters.
			last := make(chan error, 1)
			go func() { last <- flush(clock()) }()
			select {
			case <-last:
			case <-time.After(lastWordTimeout):
			}
			err = ledger.ErrNotServing
		}
		if err != nil {
			c.stream.Detach(clock(), errors.Is(err, io.EOF) || stream.Context().Err() != nil)
			return err
		}
	}
}

// Local returns a stream within the process: to this node as a stand-in, or else to
// its ledger, if it leads. The first Send comes before any Recv.
func (s *Service) Local(ctx context.Context, standIn bool) (wire.ClientStream, bool) {
	switch {
	case standIn:
		return &localGuest{service: s, ctx: ctx, wake: make(chan struct{}, 1)}, true
	case s.term.Load() != nil:
		return &local{service: s, ctx: ctx}, true
	}
	return nil, false
}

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
	return l.conn.apply(l.service.clock(), m)
}

func (l *local) Recv(m *wire.ServerMessage) error {
	c, clock := l.conn, l.service.clock
	if c == nil {
		return l.err
	}
	for {
		select {
		case <-c.wake:
		case <-c.term.ctx.Done():
			if ok, _ := c.next(clock(), m); ok {
				return nil // such as the notice of a hand-over
			}
			return ledger.ErrNotServing
		case <-l.ctx.Done():
			c.stream.Detach(clock(), false)
			return l.ctx.Err()
		}
		if ok, err := c.next(clock(), m); ok || err != nil {
			return err
		}
	}
}
