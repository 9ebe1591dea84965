// Package link is the shell of a token client: it finds the leader, carries
// messages between it and a wallet, and feeds a flow controller.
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

// Stream is a conversation with the leader. It ends with the context that began it.
type Stream interface {
	Send(*wire.ClientMessage) error
	Recv() (*wire.ServerMessage, error)
}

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
	Node   string                                   // the node's address
	Door   bool                                     // it serves only the front doors
	Local  func(ctx context.Context) (Stream, bool) // a stream to the node itself, while it leads
	Leader func() string                            // the leader's address, as the node knows it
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

	stop    context.CancelFunc
	workers sync.WaitGroup
	close   func() error
	send    chan struct{} // wakes the writer
	chores  chan struct{}
	waiters sync.Pool
	asleep  atomic.Int32 // callers that wait for the leader, or were woken and have not run
	started atomic.Bool  // calls no longer wait for the first connection

	mu      sync.Mutex
	wallet  *wallet.Wallet
	timer   *time.Timer
	timerAt int64
	state   state
	changed chan struct{} // closed and replaced when state changes
	session *session      // nil without a leader
	goodbye []*wire.ClientMessage
	lastErr error // why the last attempt to reach the leader failed
}

// state is what callers can wait for.
type state struct {
	ready    bool
	closed   bool
	reason   string
	revision uint64
	clients  int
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
		send: make(chan struct{}, 1), chores: make(chan struct{}, 1), changed: make(chan struct{}),
		timer: time.NewTimer(0), state: state{reason: wallet.ReasonStarting},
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

	var ctx context.Context
	ctx, l.stop = context.WithCancel(context.Background())
	l.close = sync.OnceValue(l.shutDown)
	l.workers.Go(func() { l.follow(ctx) })
	l.workers.Go(func() { l.keepTime(ctx) })
	l.workers.Go(func() { l.doChores(ctx) })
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
	if at := l.wallet.WakeAt(); at < l.timerAt {
		l.timerAt = at
		l.timer.Reset(time.Duration(at - now))
	}
	if ready, reason := l.wallet.Ready(), l.wallet.Reason(); ready != l.state.ready || reason != l.state.reason {
		l.state.ready, l.state.reason = ready, reason
		l.announceLocked()
	}
	due := l.wallet.Due()
	l.mu.Unlock()
	if due {
		signal(l.send)
	}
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
		if l.session != nil && l.wallet.Stalled() {
			l.session.end(errSilent)
		}
		l.timerAt = now + int64(time.Hour)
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
		OverrideLeft: left, Clients: l.state.clients, Messages: l.wallet.Messages(),
	}
	if l.session != nil {
		status.Leader = l.session.leader
	}
	return status
}

// Close says goodbye and stops every goroutine. The controller goes on deciding
// by fallback.
func (l *Link) Close() error { return l.close() }

func (l *Link) shutDown() error {
	l.mu.Lock()
	now, session := l.clock(), l.session
	l.goodbye, l.state.closed = l.wallet.Goodbye(now), true
	saying := len(l.goodbye) > 0
	l.announceLocked()
	l.unlock(now)
	if saying && session != nil {
		signal(l.send)
		timer := time.NewTimer(goodbyeTimeout)
		defer timer.Stop()
		select {
		case <-session.ended:
		case <-timer.C:
		}
	}
	l.stop()
	l.workers.Wait()
	return l.Override(nil, 0)
}
