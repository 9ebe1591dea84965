// Package link is the shell of a token client: it finds the leader and the
// stand-ins, carries messages between them and a wallet, and feeds a flow controller.
package link

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/client/wallet"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/rules"
)

const (
	defaultTimeout       = 50 * time.Millisecond
	defaultExpectedNodes = 10
	goodbyeTimeout       = 500 * time.Millisecond
	longestName          = 256
)

// ErrClosed is returned by a link that has been closed.
var ErrClosed = errors.New("the token client is closed")

// Config describes a link. Only Namespace, Servers and Dial are required.
type Config struct {
	Servers   []string
	Dial      wire.Dial
	Namespace string
	Name      string // for people; default host/pid

	Rules         *rules.Set // until rules come from the cache or the cluster
	Timeout       time.Duration
	ExpectedNodes int
	CacheFile     string
	Logger        *slog.Logger

	// The rest is for a link that lives in a node.
	Node string // the node's address
	Door bool   // it serves only the front doors
	// Local returns a stream to the node itself: as a stand-in, or else if it leads.
	Local  func(ctx context.Context, standIn bool) (wire.ClientStream, bool)
	Leader func() string // the leader's address, as the node knows it
	// Parse, if set, reads a revision's JSON in the link's place, so that the node
	// does that once. The link does not change the set.
	Parse func(namespace string, revision uint64, json []byte) (*rules.Set, error)
	// Annotate adds what the node has to tell the leader to a report.
	Annotate func(namespace string, r *wire.Report)
}

// Link is a running token client.
type Link struct {
	config     Config
	log        *slog.Logger
	clock      func() int64
	controller *flow.Controller
	rules      ruleFeed

	life    context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	close   func() error
	chores  chan struct{}
	waiters sync.Pool
	asleep  atomic.Int32           // callers that wait for a node, or were woken and have not run
	started atomic.Bool            // calls no longer wait for the first connection
	refusal atomic.Pointer[string] // why the leader would not decide a request, until it is logged

	mu        sync.Mutex
	wallet    *wallet.Wallet
	timer     *time.Timer
	timerAt   int64
	state     state
	changed   chan struct{}          // closed and replaced when state changes
	sessions  [wallet.Peers]*session // nil where there is no stream
	attending [wallet.Peers]bool     // a goroutine keeps up the stream to that stand-in
	news      news
	lastErr   error // why the last attempt to reach the leader failed
}

// state is what callers can wait for.
type state struct {
	standing
	closed   bool
	revision uint64
	clients  int
}

// standing is the part of the state that the wallet knows.
type standing struct {
	ready, hasLeader, gone bool
	reason                 string
	committed              uint64
}

// New starts a link. It does not wait for a server.
func New(config Config) (*Link, error) {
	config.Timeout = cmp.Or(config.Timeout, defaultTimeout)
	config.Name = cmp.Or(config.Name, processName())
	if len(config.Name) > longestName || !utf8.ValidString(config.Name) {
		return nil, fmt.Errorf("a client's name may have at most %d bytes, of valid UTF-8", longestName)
	}
	l := &Link{
		config: config, clock: tokens.NewClock(), log: cmp.Or(config.Logger, slog.Default()).With("namespace", config.Namespace),
		chores: make(chan struct{}, 1), changed: make(chan struct{}),
		timer: time.NewTimer(0), state: state{standing: standing{reason: wallet.ReasonStarting}},
	}
	l.waiters.New = func() any { return newWaiter() }

	cached := l.readCache()
	expected := cmp.Or(config.ExpectedNodes, cached.ExpectedNodes, defaultExpectedNodes)
	l.wallet = wallet.New(wallet.Config{
		ID: rand.Text(), Name: config.Name, Namespace: config.Namespace, Node: config.Node, Door: config.Door,
		Timeout: int64(config.Timeout), ExpectedNodes: expected,
	}, l.clock())
	var err error
	if l.controller, err = flow.New(nil); err == nil {
		tokens.Inside(l.controller).Wire(tokens.Wiring{Clock: l.clock, Source: source{l}})
		l.rules.feed = tokens.Inside(l.controller)
		err = l.startRules(cached, expected)
	}
	if err != nil {
		l.timer.Stop()
		return nil, err
	}

	l.life, l.stop = context.WithCancel(context.Background())
	l.close = sync.OnceValue(l.shutDown)
	l.workers.Go(func() { l.follow(l.life) })
	l.workers.Go(func() { l.keepTime(l.life) })
	reporter := l.newReporter() // before New returns, or the first requests would not be counted
	l.workers.Go(func() { l.doChores(l.life, reporter) })
	return l, nil
}

func processName() string {
	host, _ := os.Hostname() // the pid alone is still of use
	return fmt.Sprintf("%s/%d", host, os.Getpid())
}

// Controller returns the controller that the link feeds.
func (l *Link) Controller() *flow.Controller { return l.controller }

// unlock ends a use of the wallet, and wakes whoever has to act on it.
func (l *Link) unlock(now int64) {
	s := l.sessions[wallet.Leader]
	due := s != nil && l.wallet.Due(wallet.Leader)
	l.unlockQuietly(now)
	if due {
		signal(s.wake)
	}
}

// unlockQuietly is unlock for a caller that writes to the leader itself.
func (l *Link) unlockQuietly(now int64) {
	w := l.wallet
	if at := w.WakeAt(); at < l.timerAt {
		l.timerAt = at
		l.timer.Reset(time.Duration(max(at-now, 1)))
	}
	current := standing{ready: w.Ready(), hasLeader: w.HasLeader(), gone: w.Gone(), reason: w.Reason(), committed: w.Committed()}
	changed := current != l.state.standing
	if changed {
		l.state.standing = current
		l.announceLocked()
	}
	if changed || !w.Calm() {
		l.tendStandInsLocked()
	}
	l.mu.Unlock()
}

func (l *Link) announceLocked() {
	if l.state.reason != wallet.ReasonStarting {
		l.started.Store(true)
	}
	close(l.changed)
	l.changed = make(chan struct{})
	signal(l.chores)
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// keepTime gives the wallet its ticks, and ends a stream that has stalled.
func (l *Link) keepTime(ctx context.Context) {
	defer l.timer.Stop()
	for {
		select {
		case <-l.timer.C:
		case <-ctx.Done():
			return
		}
		l.mu.Lock()
		now := l.clock()
		l.wallet.Tick(now)
		for peer, s := range l.sessions {
			if s != nil && l.wallet.Stalled(wallet.Peer(peer)) {
				s.end(errSilent)
			}
		}
		l.timerAt = now + int64(time.Hour)
		l.tendStandInsLocked()
		l.unlock(now)
	}
}

// await waits until the state satisfies done.
func (l *Link) await(ctx context.Context, done func(state) bool) error {
	for {
		l.mu.Lock()
		current, changed := l.state, l.changed
		l.mu.Unlock()
		switch {
		case current.closed:
			return ErrClosed
		case done(current):
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			l.mu.Lock()
			cause := l.lastErr
			l.mu.Unlock()
			if cause == nil {
				return ctx.Err()
			}
			return fmt.Errorf("%w; the last attempt to reach the leader: %w", ctx.Err(), cause)
		}
	}
}

// WaitReady waits until the link is connected and has the cluster's rules.
func (l *Link) WaitReady(ctx context.Context) error {
	return l.await(ctx, func(s state) bool { return s.ready })
}

// AwaitRevision waits until a revision, or a later one, is in force.
func (l *Link) AwaitRevision(ctx context.Context, revision uint64) error {
	return l.await(ctx, func(s state) bool { return s.ready && s.revision >= revision })
}

// SetCallers sets the connections behind the node's doors that count for per_node.
func (l *Link) SetCallers(n int) {
	l.mu.Lock()
	l.wallet.SetCallers(n)
	l.unlock(l.clock())
}

// Status describes the connection.
func (l *Link) Status() flow.ClusterStats { return flow.ClusterStats(l.status()) }

func (l *Link) status() tokens.Status {
	left := l.overrideLeft()
	l.mu.Lock()
	defer l.mu.Unlock()
	status := tokens.Status{
		Revision: l.state.revision, Fallback: l.state.reason != "", FallbackReason: l.state.reason,
		OverrideLeft: left, Clients: l.state.clients, Messages: l.wallet.Messages(), StandIn: l.wallet.StandingIn(),
		LostRecords: l.wallet.Lost(),
	}
	if s := l.sessions[wallet.Leader]; s != nil {
		status.Leader = s.leader
	}
	return status
}

// Close says goodbye and stops every goroutine. The controller goes on deciding
// by fallback.
func (l *Link) Close() error { return l.close() }

func (l *Link) shutDown() error {
	l.mu.Lock()
	now := l.clock()
	l.wallet.Goodbye(now)
	l.state.closed = true
	l.announceLocked()
	l.unlock(now)
	l.awaitGoodbye()
	l.stop()
	l.workers.Wait()
	return l.Override(nil, 0)
}

func (l *Link) awaitGoodbye() {
	timer := time.NewTimer(goodbyeTimeout)
	defer timer.Stop()
	for {
		l.mu.Lock()
		gone, changed := l.state.gone, l.changed
		l.mu.Unlock()
		if gone {
			return
		}
		select {
		case <-changed:
		case <-timer.C:
			return
		}
	}
}
