package link

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/client/wallet"
	"github.com/sluice/sluice/internal/tokens"
)

// strictTimeout is how long a call with no deadline waits for a commit.
const strictTimeout = 2 * time.Second

// source is the link as its controller sees it.
type source struct{ *Link }

// waiter is a wallet's waiter and the channel its caller sleeps on.
type waiter struct {
	wallet.Waiter
	decided chan struct{}
}

func newWaiter() *waiter {
	w := &waiter{decided: make(chan struct{}, 1)}
	w.Notify = func() { w.decided <- struct{}{} }
	return w
}

func (s source) Bind(rules []tokens.Bound) {
	s.mu.Lock()
	now := s.clock()
	s.wallet.Bind(now, rules)
	s.unlock(now)
}

func (s source) Await(ctx context.Context) {
	if s.started.Load() {
		return
	}
	limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.config.Timeout)
	defer cancel()
	// Only cancelling ends it sooner. A short deadline would send the call to fallback.
	defer context.AfterFunc(ctx, func() {
		if errors.Is(ctx.Err(), context.Canceled) {
			cancel()
		}
	})()
	if s.await(limited, func(state) bool { return s.started.Load() }) != nil {
		s.started.Store(true) // later calls would only wait as long for nothing
	}
}

func (s source) Take(ctx context.Context, now int64, call *tokens.Call) {
	w, _ := s.waiters.Get().(*waiter)
	s.take(ctx, now, call, w)
	if call.Unavailable && w.Error != "" {
		s.refusal.Store(new(w.Error))
	}
	s.waiters.Put(w)
}

func (s source) take(ctx context.Context, now int64, call *tokens.Call, w *waiter) {
	if !s.started.Load() {
		s.Await(ctx)
		now = s.clock()
	}
	s.mu.Lock()
	if s.wallet.Decide(now, call, &w.Waiter) {
		s.unlock(now)
		return
	}
	strict := w.Strict()
	alone := s.asleep.Add(1) == 1
	defer s.asleep.Add(-1)
	if leader := s.sessions[wallet.Leader]; alone && leader != nil && s.wallet.Light() && leader.tryWriting() {
		s.writeAndUnlock(leader, now) // it saves the switch to the writer's goroutine
	} else {
		s.unlock(now)
	}
	if strict {
		s.awaitCommit(ctx, w)
	} else {
		s.awaitAnswer(ctx, w)
	}
}

func (s *session) tryWriting() bool {
	select {
	case s.writing <- struct{}{}:
		return true
	default:
		return false
	}
}

// awaitAnswer waits for the wallet's decision, which comes within its timeout. A
// deadline that passes meanwhile hurries it. One that had passed before does not: it
// says nothing of the leader, and fallback would admit beyond the limit.
func (s source) awaitAnswer(ctx context.Context, w *waiter) {
	done := ctx.Done()
	if done == nil || errors.Is(ctx.Err(), context.DeadlineExceeded) {
		<-w.decided
		return
	}
	select {
	case <-w.decided:
		return
	case <-done:
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		s.abandon(w, true)
		return
	}
	s.mu.Lock()
	now := s.clock()
	s.wallet.Hurry(now, &w.Waiter)
	s.unlock(now)
	<-w.decided
}

func (s source) awaitCommit(ctx context.Context, w *waiter) {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, strictTimeout)
		defer cancel()
	}
	select {
	case <-w.decided:
	case <-ctx.Done():
		s.abandon(w, errors.Is(ctx.Err(), context.Canceled))
	}
}

func (s source) abandon(w *waiter, cancelled bool) {
	s.mu.Lock()
	now := s.clock()
	abandoned := s.wallet.Abandon(now, &w.Waiter, cancelled)
	s.unlock(now)
	if !abandoned {
		<-w.decided
	}
}

func (s source) Give(claim tokens.Claim) {
	now := s.clock()
	s.mu.Lock()
	s.wallet.Give(now, &claim)
	s.unlock(now)
}

func (s source) Settle() tokens.Status {
	s.mu.Lock()
	now := s.clock()
	s.wallet.Settle(now)
	s.unlock(now)
	return s.status()
}
