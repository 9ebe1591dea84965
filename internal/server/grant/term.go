package grant

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/server/ledger"
)

const (
	// handoverTimeout is how long a node that was to step down waits before it
	// concludes that it still leads.
	handoverTimeout = 2 * time.Second
	probeInterval   = 200 * time.Millisecond
	retryInterval   = 100 * time.Millisecond
	longestRetry    = 5 * time.Second
)

// term is the life of one ledger.
type term struct {
	ledger *ledger.Ledger
	ctx    context.Context
	commit chan struct{} // wakes the committer

	// While leadership is being handed over: when that began, and a channel that
	// is closed once the last checkpoint is stored.
	frozenAt time.Time
	flushed  chan struct{}
}

// Lead grants tokens until ctx, which is a term of Raft leadership, ends. The
// state machine must have caught up.
func (s *Service) Lead(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	for pause := time.Duration(0); ; {
		began := time.Now()
		var err error
		if pause > 0 {
			err = s.proveCommits(ctx)
		}
		if err == nil {
			err = s.runLedger(ctx)
		}
		if pause = min(2*pause, longestRetry); pause == 0 || time.Since(began) > longestRetry {
			pause = retryInterval
		}
		// A commit fails when leadership is lost, and ctx ends soon after.
		select {
		case <-time.After(pause):
			s.config.Logger.Error("the leader stopped granting tokens, and begins again from its last checkpoint once it can commit", "error", err)
		case <-ctx.Done():
			return
		}
	}
}

// proveCommits commits an empty entry after a failure. Otherwise each new ledger
// would grant until its first checkpoint failed, and then forget that it had.
func (s *Service) proveCommits(ctx context.Context) error {
	entry, err := ledger.EmptyEntry()
	if err != nil {
		return err
	}
	return s.config.Commit(ctx, entry)
}

// runLedger runs a ledger until ctx ends or a checkpoint fails.
func (s *Service) runLedger(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer cancel()

	t := &term{ctx: ctx, commit: make(chan struct{}, 1)}
	s.mu.Lock()
	var err error
	t.ledger, err = ledger.New(ledger.Config{Epoch: rand.Uint64() | 1, Hold: int64(s.config.Hold)}, s.clock(), s.config.Store, s.sets)
	if err == nil {
		s.term = t
	}
	s.mu.Unlock()
	if err != nil {
		return err
	}
	defer func() {
		s.mu.Lock()
		s.term = nil
		s.mu.Unlock()
	}()

	workers.Go(func() { every(ctx, ledger.TickInterval, func() { s.tick(t) }) })
	workers.Go(func() { every(ctx, probeInterval, func() { s.probe(t) }) })
	for {
		select {
		case <-t.commit:
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := s.checkpoint(t); err != nil {
			return err
		}
	}
}

// every calls f at once, and then at an interval until ctx ends.
func every(ctx context.Context, interval time.Duration, f func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		f()
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

func (s *Service) tick(t *term) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.clock()
	if t.flushed != nil && time.Since(t.frozenAt) >= handoverTimeout {
		t.flushed = nil
		t.ledger.Resume(now)
	}
	t.ledger.Tick(now)
	signal(t.commit)
}

// checkpoint commits what is due, if anything is.
func (s *Service) checkpoint(t *term) error {
	s.mu.Lock()
	flushed := t.flushed
	var c *ledger.Checkpoint
	// Raft refuses entries during a transfer, so after the last there are no more.
	if flushed == nil || t.ledger.Urgent() {
		c = t.ledger.Checkpoint(s.clock())
	}
	s.mu.Unlock()
	if c == nil {
		return nil
	}
	entries, err := c.Entries()
	for i := 0; i < len(entries) && err == nil; i++ {
		err = s.config.Commit(t.ctx, entries[i])
	}
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	t.ledger.Committed(s.clock(), c)
	if flushed != nil {
		select {
		case <-flushed:
		default:
			close(flushed)
		}
	}
	return nil
}

// probe looks whether the nodes of silent clients are known to be dead.
func (s *Service) probe(t *term) {
	s.mu.Lock()
	nodes := t.ledger.AwayNodes()
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(t.ctx, probeInterval)
	defer cancel()
	var probes sync.WaitGroup
	for _, node := range nodes {
		probes.Go(func() {
			if s.config.Refuses(ctx, node) {
				s.mu.Lock()
				defer s.mu.Unlock()
				t.ledger.NodeDown(s.clock(), node)
			}
		})
	}
	probes.Wait()
}

// HandOver stops granting, tells clients so, and returns once the last checkpoint
// is stored. It does nothing on a node that does not lead. If the node still
// leads two seconds later, it grants again.
func (s *Service) HandOver(ctx context.Context) error {
	s.mu.Lock()
	t := s.term
	if t == nil {
		s.mu.Unlock()
		return nil
	}
	if t.frozenAt = time.Now(); t.flushed == nil {
		t.flushed = make(chan struct{})
		t.ledger.HandOver(s.clock())
		signal(t.commit)
	}
	flushed := t.flushed
	s.mu.Unlock()
	select {
	case <-flushed:
		return nil
	case <-t.ctx.Done():
		return ledger.ErrNotServing
	case <-ctx.Done():
		return ctx.Err()
	}
}
