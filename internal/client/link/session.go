package link

import (
	"context"
	"runtime"
	"sync"

	"github.com/sluice/sluice/internal/wire"
)

// session is a stream that the leader has welcomed.
type session struct {
	leader string
	end    context.CancelCauseFunc
	ended  chan struct{}
}

// converse carries messages until the stream ends.
func (l *Link) converse(ctx context.Context, s *session, stream Stream, welcome *wire.ServerMessage) error {
	defer close(s.ended)
	l.mu.Lock()
	closed := l.state.closed
	l.session, l.lastErr = s, nil
	l.mu.Unlock()
	if closed {
		return ErrClosed
	}

	var writer sync.WaitGroup
	defer writer.Wait()
	defer s.end(nil)
	writer.Go(func() { l.write(ctx, stream) })
	for m := welcome; ; {
		l.receive(m)
		var err error
		if m, err = stream.Recv(); err != nil {
			return err
		}
	}
}

func (l *Link) receive(m *wire.ServerMessage) {
	if m.GetRules() != nil || m.GetEven() != nil {
		l.applyRules(m.GetRules(), m.GetEven())
	}
	l.mu.Lock()
	now := l.clock()
	if !l.state.closed {
		l.wallet.Receive(now, m)
	}
	l.unlock(now)
}

// write sends whatever is waiting as one message. It has no timer: what arrives
// while one message is being sent makes the next.
func (l *Link) write(ctx context.Context, stream Stream) {
	for {
		select {
		case <-l.send:
		case <-ctx.Done():
			return
		}
		if l.asleep.Load() > 1 {
			// The scheduler runs a woken goroutine next, which would put each ask
			// in a message of its own. Callers that are ready to ask go first.
			runtime.Gosched()
		}
		l.mu.Lock()
		now := l.clock()
		m := l.wallet.Next(now)
		if m == nil && len(l.goodbye) > 0 {
			m, l.goodbye = l.goodbye[0], l.goodbye[1:]
			signal(l.send)
		}
		l.unlock(now)
		// If sending fails, the reader learns why.
		if m != nil && stream.Send(m) != nil {
			return
		}
	}
}
