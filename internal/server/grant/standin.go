package grant

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/internal/server/ledger"
	"github.com/sluice/sluice/internal/wire"
)

const (
	// guestSilence is how long a stream to the stand-in may be silent. Its client's
	// slots stay taken until then.
	guestSilence = 5 * time.Second
	// settledTerm is how long after a term begins no client needs the stand-in any more.
	settledTerm = 4 * time.Second
	// reportedSkew is the difference between clocks that the log tells of.
	reportedSkew = time.Second
)

// Run keeps the stand-in up to date and reports to each leader, until Close.
func (s *Service) Run() {
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(s.keepReporting)
	warned := false
	every(s.life, ledger.TickInterval, func() {
		s.watchClock()
		s.standIn.Tick(s.now())
		if leader := s.leader(); leader == "" {
			s.redirect.Store(nil)
		} else if leader != s.redirect.Load().GetLeader() {
			s.lastLeader.Store(&leader)
			s.redirect.Store(&wire.Redirect{Leader: leader})
		}
		skewed := s.Skew().Abs() >= reportedSkew
		if skewed && !warned {
			s.config.Logger.Warn("this node's clock differs from the cluster's time, by which budgets go on expiring", "skew", s.Skew().Round(time.Millisecond))
		}
		warned = skewed
	})
}

func (s *Service) watchClock() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.clock()
	s.watch.Observe(now, s.config.Store.Progress().Now)
	s.shift.Store(s.watch.Shift(now))
}

// now is the ledger's time.
func (s *Service) now() int64 { return s.clock() + s.shift.Load() }

// Skew is how far this node's wall clock is ahead of the cluster's time.
func (s *Service) Skew() time.Duration { return -time.Duration(s.shift.Load()) }

// leader is the address of the node that leads, be it this one, or "".
func (s *Service) leader() string {
	if s.term.Load() != nil {
		return s.config.Address
	}
	return s.config.Leader()
}

// serveGuest serves a stream that is meant for a stand-in.
func (s *Service) serveGuest(stream wire.ServerStream, first *wire.ClientMessage) error {
	hello := first.GetHello()
	switch address := hello.GetStandIn(); {
	case address == s.config.Address:
	case hello.GetRelayed() || !slices.Contains(s.config.Voters(), address):
		return status.Error(codes.Unavailable, "the stand-in that the hello names is no voter")
	case s.term.Load() != nil:
		return status.Error(codes.Unavailable, "the leader relays no stream to a stand-in, since that must outlive it")
	default:
		return s.relayGuest(stream, first)
	}

	var out wire.ServerMessage
	visit, err := s.standIn.Attach(s.now(), hello, &out)
	if err != nil {
		return err
	}
	defer func() { visit.Detach(s.now()) }()
	silent := time.NewTimer(guestSilence)
	defer silent.Stop()
	ended := make(chan error, 1)
	// Only the handler's return can interrupt Send or Recv, and it then ends this goroutine.
	go func() {
		var in wire.ClientMessage
		var err error
		for err == nil {
			out.Redirect = s.redirect.Load()
			if err = stream.Send(&out); err == nil {
				err = stream.Recv(&in)
			}
			if silent.Reset(guestSilence); err == nil {
				err = visit.Answer(s.now(), &in, &out)
			}
		}
		ended <- err
	}()
	select {
	case err = <-ended:
		return err
	case <-silent.C:
		return ledger.ErrSuperseded
	case <-s.life.Done():
		return ledger.ErrNotServing
	}
}

// relayGuest passes a stream on to another stand-in, until this node has come to lead.
// The client then finds another way while all is well, and not when this leader dies.
func (s *Service) relayGuest(stream wire.ServerStream, first *wire.ClientMessage) error {
	var watcher sync.WaitGroup
	defer watcher.Wait()
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	watcher.Go(func() {
		every(ctx, time.Second, func() {
			if t := s.term.Load(); t != nil && time.Since(t.began) >= settledTerm {
				cancel()
			}
		})
	})
	return s.relay(ctx, stream, first, first.GetHello().GetStandIn(), 0)
}

// localGuest is a stream to the node's own stand-in.
type localGuest struct {
	service *Service
	ctx     context.Context
	wake    chan struct{}

	mu      sync.Mutex
	visit   *ledger.Visit
	answers []*wire.ServerMessage
	err     error
}

func (l *localGuest) Send(m *wire.ClientMessage) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer signal(l.wake)
	s, answer := l.service, new(wire.ServerMessage)
	switch {
	case l.err != nil:
	case l.visit == nil:
		l.visit, l.err = s.standIn.Attach(s.now(), m.GetHello(), answer)
	default:
		l.err = l.visit.Answer(s.now(), m, answer)
	}
	l.answers = append(l.answers, answer)
	return l.err
}

func (l *localGuest) Recv(m *wire.ServerMessage) error {
	for {
		if ok, err := l.take(m); ok || err != nil {
			return err
		}
		select {
		case <-l.wake:
		case <-l.ctx.Done():
		case <-l.service.life.Done():
		}
	}
}

func (l *localGuest) take(m *wire.ServerMessage) (bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err = errors.Join(l.err, l.ctx.Err(), l.service.life.Err()); l.err != nil {
		if l.visit != nil {
			l.visit.Detach(l.service.now())
		}
		return false, l.err
	}
	if len(l.answers) == 0 {
		return false, nil
	}
	a := l.answers[0]
	l.answers = slices.Delete(l.answers, 0, 1)
	*m = wire.ServerMessage{Welcome: a.Welcome, Now: a.Now, Acked: a.Acked, Durable: a.Durable, CheckpointAt: a.CheckpointAt, Answers: a.Answers}
	m.Redirect = l.service.redirect.Load()
	return true, nil
}
