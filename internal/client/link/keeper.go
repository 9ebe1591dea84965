package link

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/internal/wire"
)

// commitTimeout is how long a change with no deadline waits to be committed, and to
// outlast the refusals that clients hold.
const commitTimeout = 3 * time.Second

func (s source) Record(changes []tokens.Change, once string) (wait func(context.Context) error) {
	now := s.clock()
	s.mu.Lock()
	seq := s.wallet.Record(now, changes, hex.EncodeToString([]byte(once)))
	s.unlock(now)
	return func(ctx context.Context) error { return s.awaitRecord(ctx, seq) }
}

func (s source) awaitRecord(ctx context.Context, seq uint64) error {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	s.Await(ctx)
	s.mu.Lock()
	s.wallet.AwaitCommit(seq)
	s.unlock(s.clock())
	committed := false
	err := s.await(ctx, func(current state) bool {
		committed = current.committed >= seq
		return committed || !current.hasLeader
	})
	switch {
	case committed:
		return nil
	case err != nil:
		return fmt.Errorf("%w: %w", tokens.ErrNoLeader, err)
	}
	return tokens.ErrNoLeader
}

func (s source) Usage(ctx context.Context, claims []tokens.Claim) (usage []limit.Usage, fallback bool, err error) {
	call, w := s.question(claims)
	s.take(ctx, s.clock(), call, w)
	if w.Error != "" {
		return nil, false, fmt.Errorf("%w: %s", tokens.ErrNoLeader, w.Error)
	}
	return w.Usage, call.Fallback, nil
}

func (s source) Adjust(ctx context.Context, claims []tokens.Claim, a limit.Adjustment, once string) error {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, commitTimeout)
		defer cancel()
	}
	call, w := s.question(claims)
	w.Adjustment = &wire.Adjustment{Kind: uint32(a.Kind), Amount: a.Amount, Once: hex.EncodeToString([]byte(once))}
	switch s.take(ctx, s.clock(), call, w); {
	case w.Error != "":
		return errors.New(w.Error)
	case call.Cancelled:
		return ctx.Err()
	case call.Unavailable && w.Sent():
		return fmt.Errorf("%w: the change was sent and not confirmed, so it may have been made", tokens.ErrNoLeader)
	case call.Unavailable:
		return tokens.ErrNoLeader
	}
	return nil
}

// question makes a call that spends nothing and gets the usage of its budgets.
func (s source) question(claims []tokens.Claim) (*tokens.Call, *waiter) {
	w := newWaiter()
	w.Usage = make([]limit.Usage, len(claims))
	return &tokens.Call{Claims: claims, Patience: limit.Forever, Peek: true}, w
}
