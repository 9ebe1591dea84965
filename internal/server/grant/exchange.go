package grant

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/internal/server/ledger"
	"github.com/sluice/sluice/internal/wire"
)

const (
	helloTimeout = 5 * time.Second
	// electionWait is how long a node holds a hello while it knows of no leader, so
	// that the client hears of one as soon as there is one.
	electionWait = 500 * time.Millisecond
	// lastWordTimeout is how long the end of a term waits for a client that does not read.
	lastWordTimeout = 250 * time.Millisecond
)

// Exchange serves one client: from the ledger, by relay, or with a redirect.
func (s *Service) Exchange(stream wire.ServerStream) error {
	first, err := s.receiveHello(stream)
	if err != nil {
		return err
	}
	hello := first.GetHello()
	if err := checkHello(hello); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	if err := s.config.Authorize(stream.Context(), hello.GetNamespace()); err != nil {
		return err
	}

	var c *conn
	var leader string
	wait, cancel := context.WithTimeout(stream.Context(), electionWait)
	defer cancel()
	began := time.Now()
	s.poll(wait, func() bool {
		if c, err = s.attach(hello); errors.Is(err, ledger.ErrNotServing) {
			leader = s.config.Leader()
			return leader != ""
		}
		return true
	})
	switch {
	case err == nil:
		c.held = time.Since(began)
		return statusOf(c.serve(stream))
	case !errors.Is(err, ledger.ErrNotServing):
		return statusOf(err)
	case leader != "" && !hello.GetRelayed() && slices.Contains(hello.GetRelayTo(), leader):
		return statusOf(s.relay(stream, first, leader, time.Since(began)))
	}
	return stream.Send(&wire.ServerMessage{Redirect: &wire.Redirect{Leader: leader}})
}

func (s *Service) receiveHello(stream wire.ServerStream) (*wire.ClientMessage, error) {
	var first *wire.ClientMessage
	received := make(chan error, 1)
	// Only the handler's return can interrupt Recv, and it then ends this goroutine.
	go func() {
		var err error
		first, err = receive(stream)
		received <- err
	}()
	timer := time.NewTimer(helloTimeout)
	defer timer.Stop()
	select {
	case err := <-received:
		return first, err
	case <-timer.C:
		return nil, status.Errorf(codes.DeadlineExceeded, "no hello within %v", helloTimeout)
	case <-s.life.Done():
		return nil, statusOf(ledger.ErrNotServing)
	}
}

// receive gives each message memory of its own, since the ledger keeps parts of them.
func receive(stream wire.ServerStream) (*wire.ClientMessage, error) {
	m := new(wire.ClientMessage)
	if err := stream.Recv(m); err != nil {
		return nil, err
	}
	return wire.Keep(m), nil
}

func statusOf(err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	switch {
	case errors.Is(err, ledger.ErrGoodbye), errors.Is(err, io.EOF):
		return nil
	case errors.Is(err, ledger.ErrNotServing), errors.Is(err, ledger.ErrSuperseded):
		return status.Error(codes.Unavailable, err.Error())
	case errors.Is(err, ledger.ErrFull):
		return status.Error(codes.ResourceExhausted, err.Error())
	}
	return status.Error(codes.InvalidArgument, err.Error())
}

// serve carries a stream. The reader sends its own answers, which saves a
// switch of goroutines on each round trip. The handler never sends itself: Send
// blocks while a client does not read, and only the handler's return ends that.
func (c *conn) serve(stream wire.ServerStream) error {
	sending := make(chan struct{}, 1) // a lock that may be held for long
	flush := func() error {
		sending <- struct{}{}
		defer func() { <-sending }()
		m, err := c.next()
		if m == nil {
			return err
		}
		return stream.Send(m)
	}
	read := make(chan error, 1)
	go func() {
		for {
			m, err := receive(stream)
			if err == nil {
				err = c.apply(m)
			}
			if err == nil {
				err = flush()
			}
			if err != nil {
				read <- err
				return
			}
		}
	}()
	pushed := make(chan error, 1)
	for waiting, pushing := false, false; ; {
		if waiting && !pushing {
			waiting, pushing = false, true
			go func() { pushed <- flush() }()
		}
		var err error
		select {
		case <-c.wake:
			waiting, err = true, c.ended()
		case err = <-pushed:
			pushing = false
		case err = <-read:
		case <-c.term.ctx.Done():
			// The notice of a hand-over should arrive, and nothing else matters.
			last := make(chan error, 1)
			go func() { last <- flush() }()
			select {
			case <-last:
			case <-time.After(lastWordTimeout):
			}
			err = ledger.ErrNotServing
		}
		if err != nil {
			c.detach(errors.Is(err, io.EOF) || stream.Context().Err() != nil)
			return err
		}
	}
}

// relay passes a stream on to the leader, for a client that cannot reach it.
func (s *Service) relay(client wire.ServerStream, first *wire.ClientMessage, leader string, held time.Duration) error {
	ctx, cancel := context.WithCancel(client.Context())
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	upstream, err := s.config.Dial(ctx, leader)
	if err != nil {
		return status.Errorf(codes.Unavailable, "relaying to %s: %v", leader, err)
	}
	first.Hello.Relayed = true
	go func() {
		var err error
		for m := first; err == nil; m, err = receive(client) {
			if upstream.Send(m) != nil {
				return // receiving says why
			}
		}
		cancel()
	}()
	m := new(wire.ServerMessage)
	for {
		err := upstream.Recv(m)
		if welcome := m.GetWelcome(); welcome != nil {
			welcome.Held += int64(held)
		}
		if err == nil {
			err = client.Send(m)
		}
		if err != nil {
			return err
		}
	}
}
