package grant

import (
	"context"
	cryptorand "crypto/rand"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/server/ledger"
	"github.com/sluice/sluice/internal/server/replica"
)

const (
	// handoverTimeout is how long a node that was to step down waits before it
	// concludes that it still leads.
	handoverTimeout = 2 * time.Second
	probeInterval   = 200 * time.Millisecond
	retryInterval   = 100 * time.Millisecond
	longestRetry    = 5 * time.Second

	secretBytes = 32
)

// term is the life of one ledger.
type term struct {
	ledger *ledger.Ledger
	ctx    context.Context
	began  time.Time
	commit chan struct{} // wakes the committer

	// While leadership is being handed over: when that began, and a channel that
	// is closed once the last checkpoint is stored.
	mu       sync.Mutex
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

// proveCommits commits an empty checkpoint after a failure. Otherwise each new ledger
// would grant until its first checkpoint failed, and then forget that it had.
func (s *Service) proveCommits(ctx context.Context) error {
	return replica.NewWriter(0, 0, func(entry []byte) error { return s.config.Commit(ctx, entry) }).Close()
}

// runLedger runs a ledger until ctx ends or a checkpoint fails.
func (s *Service) runLedger(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer cancel()

	t := &term{ctx: ctx, began: time.Now(), commit: make(chan struct{}, 1)}
	config := ledger.Config{Epoch: rand.Uint64() | 1, Hold: int64(s.config.Hold), Secret: make([]byte, secretBytes), NewFormat: s.config.NewFormat}
	_, _ = cryptorand.Read(config.Secret) // it never fails
	s.watchClock()
	s.mu.Lock()
	config.Shift = s.shift.Load()
	t.ledger = ledger.New(config, s.clock(), s.config.Store, s.sets)
	t.ledger.SetStandIns(s.standIns(s.config.Address))
	s.term.Store(t)
	s.mu.Unlock()
	defer s.term.Store(nil)
	defer func() { s.standIn.Inherit(s.now(), t.ledger) }()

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
	t.mu.Lock()
	if t.flushed != nil && time.Since(t.frozenAt) >= handoverTimeout {
		t.flushed = nil
		t.ledger.Resume(s.clock())
	}
	t.mu.Unlock()
	t.ledger.Tick(s.clock())
	signal(t.commit)
}

// nudge wakes the committer if somebody waits for it.
func (t *term) nudge() {
	if t.ledger.Urgent() {
		signal(t.commit)
	}
}

// checkpoint commits what is due, if anything is.
func (s *Service) checkpoint(t *term) error {
	t.mu.Lock()
	flushed := t.flushed
	var c *ledger.Checkpoint
	// Raft refuses entries during a transfer, so after the last there are no more.
	if flushed == nil || t.ledger.Urgent() {
		c = t.ledger.Checkpoint(s.clock())
	}
	t.mu.Unlock()
	if c == nil {
		return nil
	}
	if err := c.Write(func(entry []byte) error { return s.config.Commit(t.ctx, entry) }); err != nil {
		return err
	}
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

// probe looks who the voters are, and whether the nodes of silent clients are known to be dead.
func (s *Service) probe(t *term) {
	t.ledger.SetStandIns(s.standIns(s.config.Address))
	ctx, cancel := context.WithTimeout(t.ctx, probeInterval)
	defer cancel()
	var probes sync.WaitGroup
	for _, node := range t.ledger.AwayNodes() {
		probes.Go(func() {
			if s.config.Refuses(ctx, node) {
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
	t := s.term.Load()
	if t == nil {
		return nil
	}
	t.mu.Lock()
	if t.frozenAt = time.Now(); t.flushed == nil {
		t.flushed = make(chan struct{})
		t.ledger.HandOver(s.clock())
		signal(t.commit)
	}
	flushed := t.flushed
	t.mu.Unlock()
	select {
	case <-flushed:
		return nil
	case <-t.ctx.Done():
		return ledger.ErrNotServing
	case <-ctx.Done():
		return ctx.Err()
	}
}
