package grant

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/internal/namespace"
	"github.com/sluice/sluice/internal/server/ledger"
	"github.com/sluice/sluice/internal/wire"
)

const (
	helloTimeout = 5 * time.Second
	// electionWait is how long a node holds a hello while it knows of no leader, so
	// that the client hears of one as soon as there is one.
	electionWait = 500 * time.Millisecond
	// longestField bounds the id, name and addresses in a hello.
	longestField = 300
)

// Exchange serves one stream: from the ledger or the stand-in, by relay, or with a redirect.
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
	switch {
	case hello.GetReport():
		return statusOf(s.takeReports(stream, hello.GetNamespace()))
	case hello.GetStandIn() != "":
		return statusOf(s.serveGuest(stream, first))
	}
	return statusOf(s.serveClient(stream, first))
}

func checkHello(hello *wire.Hello) error {
	protocol := uint32(wire.LeaderProtocol)
	if hello.GetReport() || hello.GetStandIn() != "" {
		protocol = wire.StandInProtocol
	}
	switch {
	case hello == nil:
		return errors.New("the first message must be a hello")
	case hello.GetProtocol() != protocol:
		return fmt.Errorf("the client speaks protocol %d, and this node protocol %d", hello.GetProtocol(), protocol)
	case hello.GetClientId() == "" || hello.GetNamespace() == "":
		return errors.New("a hello needs a client id and a namespace")
	case max(len(hello.GetClientId()), len(hello.GetName()), len(hello.GetNode())) > longestField:
		return fmt.Errorf("a client's id, name and node may each have at most %d bytes", longestField)
	}
	_, err := namespace.Choose(hello.GetNamespace(), nil)
	return err
}

// serveClient serves a stream that is meant for the leader.
func (s *Service) serveClient(stream wire.ServerStream, first *wire.ClientMessage) error {
	hello, began := first.GetHello(), time.Now()
	patience, firstRules := electionWait, s.firstRules(hello)
	if (hello.GetLacksStandIns() || firstRules != nil) && len(s.config.Voters()) > 1 && s.config.Store.Progress().Now != 0 {
		patience = 0 // its calls are waiting for the list or the rules
	}
	wait, cancel := context.WithTimeout(stream.Context(), patience)
	defer cancel()
	var c *conn
	var leader string
	var err error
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
		return c.serve(stream)
	case !errors.Is(err, ledger.ErrNotServing):
		return err
	case leader != "" && !hello.GetRelayed() && slices.Contains(hello.GetRelayTo(), leader):
		return s.relay(stream.Context(), stream, first, leader, time.Since(began))
	}
	standIns := &wire.StandIns{Addresses: s.standIns(cmp.Or(leader, *s.lastLeader.Load()))}
	return stream.Send(&wire.ServerMessage{Redirect: &wire.Redirect{Leader: leader}, StandIns: standIns, Rules: firstRules})
}

// firstRules returns this node's revision for a client that has none, or nil. That client
// would admit everything for as long as the leader is away.
func (s *Service) firstRules(hello *wire.Hello) *wire.RuleSet {
	if len(hello.GetRulesDigest()) > 0 || hello.GetRulesFormat() < wire.RulesFormat {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if set := s.sets[hello.GetNamespace()]; set != nil && set.Message().GetRevision() > 0 {
		return set.Message()
	}
	return nil
}

func (s *Service) receiveHello(stream wire.ServerStream) (*wire.ClientMessage, error) {
	first := new(wire.ClientMessage)
	received := make(chan error, 1)
	// Only the handler's return can interrupt Recv, and it then ends this goroutine.
	go func() { received <- stream.Recv(first) }()
	timer := time.NewTimer(helloTimeout)
	defer timer.Stop()
	select {
	case err := <-received:
		return wire.Keep(first), err
	case <-timer.C:
		return nil, status.Errorf(codes.DeadlineExceeded, "no hello within %v", helloTimeout)
	case <-s.life.Done():
		return nil, statusOf(ledger.ErrNotServing)
	}
}

func statusOf(err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	switch {
	case errors.Is(err, ledger.ErrGoodbye), errors.Is(err, io.EOF):
		return nil
	case errors.Is(err, ledger.ErrNotServing), errors.Is(err, ledger.ErrSuperseded), errors.Is(err, ledger.ErrBehind):
		return status.Error(codes.Unavailable, err.Error())
	case errors.Is(err, ledger.ErrFull):
		return status.Error(codes.ResourceExhausted, err.Error())
	}
	return status.Error(codes.InvalidArgument, err.Error())
}

// relay passes a stream on to another node, for a client that cannot reach it.
func (s *Service) relay(ctx context.Context, client wire.ServerStream, first *wire.ClientMessage, address string, held time.Duration) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	upstream, err := s.config.Dial(ctx, address)
	if err != nil {
		return status.Errorf(codes.Unavailable, "relaying to %s: %v", address, err)
	}
	first.Hello.Relayed = true
	go func() {
		var err error
		for m, next := first, new(wire.ClientMessage); err == nil; m, err = next, client.Recv(next) {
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
