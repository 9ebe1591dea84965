// Package wallet is the deciding half of a token client: its leases, the
// refusals that hold locally, its shares, and the record of what it spent.
//
// A Wallet is told the time and the leader's messages, and hands out its own. It
// has no goroutine, socket or lock, so the simulator runs the same code as a
// client does. Its owner serialises all calls.
package wallet

import (
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/internal/wire"
)

const (
	millisecond = 1e6
	second      = 1e9

	// heartbeat is the longest a client with a stream stays silent.
	heartbeat = 250 * millisecond
	// A client in fallback tests whether the leader is prompt again every
	// shortestProbe, or more rarely if the fleet would pass probesPerSecond.
	shortestProbe   = 20 * millisecond
	probesPerSecond = 5000
	// A message that nobody waits for may go unanswered this long before the
	// client falls back, and any message twice as long before it gives up the stream.
	patience = 500 * millisecond
	// handoverGrace is how long a client waits for a successor before it treats a
	// planned hand-over as an outage.
	handoverGrace = 5 * second

	busyTick = 10 * millisecond // while leases are out
)

// Why a wallet is in fallback.
const (
	ReasonStarting    = "starting"
	ReasonUnreachable = "no leader reachable"
	ReasonSlow        = "leader too slow"
	ReasonHandover    = "leader handing over"
	ReasonNoRules     = "leader lacks these rules"
)

// Config describes a client.
type Config struct {
	ID, Name, Namespace, Node string
	Door                      bool
	Timeout                   int64 // the longest a call waits for the leader
	ExpectedNodes             int   // a client with no share takes one part in this many
}

// Wallet is one client's state.
type Wallet struct {
	config Config
	now    int64

	accounts map[uint64]*account
	order    []*account // as in the rule set
	active   []*account // those with a gate armed, leases out or demand to report
	even     *wire.Even // nil until a leader has said

	// reason is empty while the leader decides. generation changes with it and with
	// the rules, which ends every local refusal and fallback limiter at once.
	reason        string
	generation    uint32
	unlisted      bool // the leader does not have the rules in force here
	handoverUntil int64
	parked        []*Waiter // wait for the next leader

	stream  stream
	journal journal
	flights flights
	pending int // claims of shadow rules that await their verdicts

	revision, sharesVersion uint64
	callers                 int
	report                  *wire.Report
	messages                uint64
	demandAt, sweptAt       int64
	tickAt                  int64
}

// New returns a wallet with no rules and no leader.
func New(config Config, now int64) *Wallet {
	return &Wallet{config: config, now: now, reason: ReasonStarting, generation: 1, tickAt: now}
}

// advance moves the clock on. Callers read it before they get their turn.
func (w *Wallet) advance(now int64) { w.now = max(w.now, now) }

func (w *Wallet) live() bool { return w.reason == "" && !w.unlisted }

// probeInterval grows with the fleet, whose probes would keep a slow leader slow.
func (w *Wallet) probeInterval() int64 {
	return min(max(shortestProbe, int64(w.even.GetSessions())*second/probesPerSecond), heartbeat)
}

// Reason says why cluster rules are decided without the leader, or is empty.
func (w *Wallet) Reason() string {
	if w.reason == "" && w.unlisted {
		return ReasonNoRules
	}
	return w.reason
}

// Ready reports that a leader has welcomed the client and given it its shares.
func (w *Wallet) Ready() bool { return w.stream.acked && (w.reason == "" || !w.stream.prompt) }

// Messages is the number of messages sent so far.
func (w *Wallet) Messages() uint64 { return w.messages }

// Bind replaces the cluster rules. Leases and local refusals end, and a rule of
// the same lineage keeps its history and its share.
func (w *Wallet) Bind(now int64, rules []tokens.Bound) {
	w.advance(now)
	w.revoke()
	before := w.accounts
	w.accounts, w.order = make(map[uint64]*account, len(rules)), make([]*account, len(rules))
	for i, b := range rules {
		a := before[b.Rule.ID]
		if a == nil || a.meter != b.Meter {
			a = newAccount(b)
		}
		a.rule = b.Rule
		w.accounts[b.Rule.ID], w.order[i] = a, a
	}
}

// SetRevision records which of the cluster's revisions is in force. Unlisted
// means that the rules in force are the client's own, which the leader lacks.
func (w *Wallet) SetRevision(revision uint64, unlisted bool) {
	w.revision, w.unlisted, w.stream.urgent = revision, unlisted, true
}

// SetCallers sets the connections behind a door that count for per_node.
func (w *Wallet) SetCallers(n int) { w.callers, w.stream.urgent = n, true }

// SetReport sends statistics with the next message, and reports whether the last
// ones had gone.
func (w *Wallet) SetReport(report *wire.Report) bool {
	if w.report != nil || !w.stream.welcomed {
		return false
	}
	w.report = report
	return true
}

// Settle brings every meter up to date.
func (w *Wallet) Settle(now int64) {
	w.advance(now)
	for _, a := range w.active {
		w.settle(a)
		w.arm(a)
	}
	for _, a := range w.order {
		a.meter.Keys.Store(int64(a.lines.Len()))
	}
}

// fallBack stops relying on the leader.
func (w *Wallet) fallBack(reason string) {
	if w.reason == "" {
		w.revoke()
		w.stream.urgent = true // the leader should set the shares aside at once
	}
	w.reason = reason
}

// revoke gives back every lease and ends every local refusal.
func (w *Wallet) revoke() {
	for _, a := range w.active {
		w.settle(a)
		for _, l := range a.leased {
			w.expire(l, limit.Forever*3)
			l.listed = false
		}
		a.leased = nil
	}
	w.generation++
}

// WakeAt is the latest instant at which Tick should be called.
func (w *Wallet) WakeAt() int64 { return min(w.tickAt, w.deadline()) }

// Tick does what is due: timeouts, expiry of leases, reports of demand, sweeping.
func (w *Wallet) Tick(now int64) {
	w.advance(now)
	w.timeOut()
	if w.now < w.tickAt {
		return
	}
	w.tickAt = w.now + heartbeat/2
	if w.stream.welcomed && w.reason != "" {
		w.tickAt = w.now + w.probeInterval()
	}
	tell := w.now-w.demandAt >= heartbeat/2
	if tell {
		w.demandAt = w.now
	}
	kept := w.active[:0]
	for _, a := range w.active {
		if a.active = w.tend(a, tell); a.active {
			kept = append(kept, a)
		}
	}
	clear(w.active[len(kept):])
	w.active = kept
	if w.now-w.sweptAt >= second {
		w.sweptAt = w.now
		for _, a := range w.order {
			a.lines.Sweep(sweepKeys, a.idle(w.now))
		}
	}
}

// tend looks after an active account, and reports whether it still is one.
func (w *Wallet) tend(a *account, tellDemand bool) bool {
	w.settle(a)
	kept := a.leased[:0]
	for _, l := range a.leased {
		w.expire(l, w.now)
		if l.listed = len(l.leases) > 0; l.listed {
			kept = append(kept, l)
		}
	}
	clear(a.leased[len(kept):])
	if a.leased = kept; len(kept) > 0 {
		w.tickAt = min(w.tickAt, w.now+busyTick)
	}
	if tellDemand && a.offered > 0 {
		if w.stream.welcomed {
			w.journal.demand(a)
		}
		a.offered = 0
	}
	return w.arm(a) || len(kept) > 0 || a.offered > 0
}
