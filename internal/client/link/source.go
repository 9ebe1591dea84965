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
	limited, cancel := context.WithTimeout(ctx, s.config.Timeout)
	defer cancel()
	if s.await(limited, func(state) bool { return s.started.Load() }) != nil {
		s.started.Store(true) // later calls would only wait as long for nothing
	}
}

func (s source) Take(ctx context.Context, now int64, call *tokens.Call) {
	if !s.started.Load() {
		s.Await(ctx)
		now = s.clock()
	}
	s.mu.Lock()
	if s.wallet.Decide(now, call) {
		s.unlock(now)
		return
	}
	w, _ := s.waiters.Get().(*waiter)
	defer s.waiters.Put(w)
	s.wallet.Enqueue(call, &w.Waiter)
	strict := w.Strict()
	s.asleep.Add(1)
	defer s.asleep.Add(-1)
	s.unlock(now)

	if strict {
		if _, ok := ctx.Deadline(); !ok {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, strictTimeout)
			defer cancel()
		}
	}
	done := ctx.Done()
	if done == nil {
		<-w.decided
		return
	}
	select {
	case <-w.decided:
	case <-done:
		s.mu.Lock()
		now = s.clock()
		abandoned := s.wallet.Abandon(now, &w.Waiter, errors.Is(ctx.Err(), context.Canceled))
		s.unlock(now)
		if !abandoned {
			<-w.decided
		}
	}
}

func (s source) Give(claim tokens.Claim) {
	now := s.clock()
	s.mu.Lock()
	s.wallet.Give(now, &claim, claim.Count)
	s.unlock(now)
}

func (s source) Settle() tokens.Status {
	s.mu.Lock()
	now := s.clock()
	s.wallet.Settle(now)
	s.unlock(now)
	return s.status()
}
