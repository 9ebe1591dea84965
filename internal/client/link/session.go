package link

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/client/wallet"
	"github.com/sluice/sluice/internal/wire"
)

const (
	connectTimeout = time.Second
	// A welcome may carry a large rule set, or wait for an election to end.
	welcomeTimeout = 3 * time.Second
)

// session is a stream to a node.
type session struct {
	peer   wallet.Peer
	route  string // the address that was dialled
	leader string // its address, if the stream is to the leader
	stream wire.ClientStream
	ctx    context.Context
	end    context.CancelCauseFunc
	in     wire.ServerMessage

	wake    chan struct{} // the wallet has something to send
	writing chan struct{} // a lock on out and on sending, which may be held for long
	out     wire.ClientMessage
}

// greet begins a stream and waits for the node's first message. It returns neither a
// session nor an error for the link's own node, if that does not lead and should.
func (l *Link) greet(ctx context.Context, peer wallet.Peer, address string, relayTo []string) (*session, error) {
	s := &session{peer: peer, route: address, wake: make(chan struct{}, 1), writing: make(chan struct{}, 1)}
	s.ctx, s.end = context.WithCancelCause(ctx)
	watchdog := time.AfterFunc(max(connectTimeout, 4*l.config.Timeout), func() { s.end(errSilent) })
	defer watchdog.Stop()

	var err error
	if address != l.config.Node {
		s.stream, err = l.config.Dial(s.ctx, address)
	} else if l.config.Local != nil {
		s.stream, _ = l.config.Local(s.ctx, peer != wallet.Leader)
	}
	if s.stream != nil && err == nil {
		watchdog.Reset(max(welcomeTimeout, 4*l.config.Timeout))
		if err = l.sayHello(s, relayTo); err == nil {
			return s, nil
		}
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", address, s.cause(err))
	}
	s.end(nil)
	return nil, err
}

func (l *Link) sayHello(s *session, relayTo []string) error {
	digest := l.rulesDigest()
	l.mu.Lock()
	if l.state.closed {
		// A hello after the goodbye would have the leader keep a share for nobody.
		l.mu.Unlock()
		return ErrClosed
	}
	now := l.clock()
	hello := l.wallet.Hello(now, s.peer, digest)
	l.unlock(now)
	hello.Hello.RelayTo = relayTo
	_ = s.stream.Send(hello) // if sending fails, receiving says why
	return s.stream.Recv(&s.in)
}

// cause prefers the reason why the link itself ended a stream.
func (s *session) cause(err error) error {
	if cause := context.Cause(s.ctx); errors.Is(cause, errSilent) {
		return cause
	}
	return err
}

// converse carries the messages of a stream that was welcomed, until it ends.
func (l *Link) converse(s *session) error {
	var writer sync.WaitGroup
	defer writer.Wait()
	defer s.end(nil)
	l.mu.Lock()
	// News of a leader may have just ended this stream's search, and the next one needs it.
	if l.sessions[s.peer] = s; s.peer == wallet.Leader && s.ctx.Err() == nil {
		l.lastErr, l.news.route = nil, ""
	}
	l.mu.Unlock()
	writer.Go(func() { l.keepWriting(s) })
	for {
		l.receive(s)
		if err := s.stream.Recv(&s.in); err != nil {
			return s.cause(err)
		}
	}
}

func (l *Link) receive(s *session) {
	m := &s.in
	if m.GetRules() != nil || m.GetEven() != nil {
		l.applyRules(wire.Keep(m.GetRules()), m.GetEven())
	}
	now := l.clock()
	l.mu.Lock()
	l.wallet.Receive(now, s.peer, m)
	if s.peer != wallet.Leader {
		l.hearOfLeaderLocked(s, m.GetRedirect().GetLeader())
	}
	if s.peer != wallet.Leader || m.GetStandIns() != nil {
		l.tendStandInsLocked()
	}
	l.unlock(now)
}

// keepWriting sends whatever is waiting as one message. It has no timer: what
// arrives while one message is being sent makes the next.
func (l *Link) keepWriting(s *session) {
	for {
		select {
		case <-s.wake:
		case <-s.ctx.Done():
			return
		}
		if l.asleep.Load() > 1 {
			// The scheduler runs a woken goroutine next, which would put each ask
			// in a message of its own. Callers that are ready to ask go first.
			runtime.Gosched()
		}
		s.writing <- struct{}{}
		now := l.clock()
		l.mu.Lock()
		l.writeAndUnlock(s, now)
	}
}

// writeAndUnlock needs the link's lock and the session's, and releases both.
func (l *Link) writeAndUnlock(s *session, now int64) {
	due := l.sessions[s.peer] == s && l.wallet.Next(now, s.peer, &s.out)
	l.unlock(now)
	if due {
		_ = s.stream.Send(&s.out) // if sending fails, the reader learns why
	}
	<-s.writing
}

// disconnect tells the wallet that a peer has no stream for now.
func (l *Link) disconnect(peer wallet.Peer, err error) {
	l.mu.Lock()
	now := l.clock()
	if l.sessions[peer] = nil; err != nil && peer == wallet.Leader {
		l.lastErr = err
	}
	l.wallet.Disconnect(now, peer)
	l.unlock(now)
}
