// Package wallet is the deciding half of a token client: its leases, the
// refusals that it repeats, its shares, and the log of what it spent.
//
// A Wallet is told the time and the nodes' messages, and hands out its own. It
// has no goroutine, socket or lock, so the simulator runs the same code as a
// client does. Its owner serialises all calls.
package wallet

import (
	"math"
	"slices"

	"github.com/sluice/sluice/internal/keys"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/internal/wire"
)

const (
	millisecond = wire.Millisecond
	second      = wire.Second
	unset       = math.MaxInt64

	// A client in fallback tests whether the leader is prompt again every
	// shortestProbe, or more rarely if the fleet would pass probesPerSecond.
	shortestProbe   = 20 * millisecond
	probesPerSecond = 2000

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
	Timeout                   int64 // the longest a call waits for a node
	ExpectedNodes             int   // a client with no share takes one part in this many
}

// Wallet is one client's state.
type Wallet struct {
	config Config
	now    int64
	offset int64 // the ledger's clock minus ours, erring late

	rules  map[uint64]*rule
	order  []*rule   // as in the rule set
	active []*rule   // without `per`, with a gate armed or demand to report
	leased []*budget // those that have leases
	cache  cache
	even   *wire.Even // nil until a leader has said
	txn    keys.Txn

	// reason is empty while the leader decides. generation changes with it and with
	// the rules, which ends every local refusal and fallback limiter at once.
	reason        string
	generation    uint32
	awayAt        int64 // when the reason began
	unlisted      bool  // the leader does not have the rules in force here
	keysPending   bool  // the leader wants keys to stay with the stand-in
	closing       bool
	handoverUntil int64
	parked        []*Waiter // wait for the next leader
	dueAt         int64     // no waiter has to move on before this
	graced        bool      // dueAt has been put off
	pending       int       // claims of shadow rules that await their verdicts

	channels [Peers]channel
	streams  uint16 // begun so far
	epoch    uint64 // of the last ledger
	outbound

	standIns       []*channel // in the order in which every client tries them
	offered        []string   // a new leader's, for when it decides
	sharing        bool       // some rule may use them
	askedStandIn   *channel   // the last that was asked
	askedStandInAt int64
	confidant      *channel // gets the log of a client that closes without a leader

	revision, sharesVersion uint64
	callers                 int
	report                  *wire.Report
	messages                uint64
	demandAt, tickAt        int64
}

// New returns a wallet with no rules and no leader.
func New(config Config, now int64) *Wallet {
	return &Wallet{config: config, now: now, reason: ReasonStarting, awayAt: now, generation: 1, tickAt: now, dueAt: unset}
}

// advance moves the clock on. Callers read it before they get their turn.
func (w *Wallet) advance(now int64) { w.now = max(w.now, now) }

func (w *Wallet) live() bool { return w.reason == "" && !w.unlisted }

// probeInterval grows with the fleet, whose probes would keep a slow leader slow.
func (w *Wallet) probeInterval() int64 {
	return min(max(shortestProbe, int64(w.even.GetSessions())*second/probesPerSecond), wire.Heartbeat)
}

// Reason says why cluster rules are decided without the leader, or is empty.
func (w *Wallet) Reason() string {
	if w.reason == "" && w.unlisted {
		return ReasonNoRules
	}
	return w.reason
}

// Ready reports that a leader has welcomed the client and given it its shares.
func (w *Wallet) Ready() bool { return w.leader().acked && (w.reason == "" || !w.prompt(w.leader())) }

// Messages is the number of messages sent to leaders so far.
func (w *Wallet) Messages() uint64 { return w.messages }

// Bind replaces the cluster rules. Leases and local refusals end, and a rule with
// the same ID keeps its history and its share.
func (w *Wallet) Bind(now int64, rules []tokens.Bound) {
	w.advance(now)
	w.revoke()
	w.cache = cache{}
	before := w.rules
	w.rules, w.order = make(map[uint64]*rule, len(rules)), make([]*rule, len(rules))
	for i, b := range rules {
		r := before[b.Rule.ID]
		if r == nil || r.meter != b.Meter {
			r = newRule(b)
		}
		r.retune(b.Rule)
		w.rules[r.ID], w.order[i] = r, r
	}
	w.sharing = slices.ContainsFunc(w.order, (*rule).shares)
}

// SetRevision records which of the cluster's revisions is in force. Unlisted
// means that the rules in force are the client's own, which the leader lacks.
func (w *Wallet) SetRevision(revision uint64, unlisted bool) {
	w.revision, w.unlisted, w.leader().urgent = revision, unlisted, true
}

// SetCallers sets the connections behind a door that count for per_node.
func (w *Wallet) SetCallers(n int) { w.callers, w.leader().urgent = n, true }

// SetReport sends statistics with the next message, and reports whether the last
// ones had gone.
func (w *Wallet) SetReport(report *wire.Report) bool {
	if w.report != nil || !w.leader().welcomed {
		return false
	}
	w.report = report
	return true
}

// Settle brings every meter up to date.
func (w *Wallet) Settle(now int64) {
	w.advance(now)
	for _, r := range w.active {
		w.settle(r)
		w.arm(r)
	}
	for _, r := range w.order {
		r.meter.Keys.Store(int64(r.cached))
	}
}

// fallBack stops relying on the leader.
func (w *Wallet) fallBack(reason string) {
	if w.reason == "" {
		w.revoke()
		w.awayAt = w.now
		// The leader should put the shares in reserve at once, and the stand-ins show
		// which of them can be reached.
		for i := range w.channels {
			w.channels[i].urgent = true
		}
		w.tickAt = min(w.tickAt, w.now+w.probeInterval())
	}
	w.reason = reason
}

// revoke gives back every lease and ends every local refusal.
func (w *Wallet) revoke() {
	for _, r := range w.active {
		w.settle(r)
	}
	for _, b := range w.leased {
		w.surrender(b)
		b.listed = false
	}
	w.leased = nil
	w.generation++
}

// WakeAt is the latest instant at which Tick should be called.
func (w *Wallet) WakeAt() int64 { return min(w.tickAt, w.dueAt, w.silentAt()) }

// Tick does what is due: timeouts, expiry of leases, reports of demand, forgetting.
func (w *Wallet) Tick(now int64) {
	w.advance(now)
	w.timeOut()
	if w.now < w.tickAt {
		return
	}
	w.tickAt = w.now + wire.Heartbeat/2
	if w.reason != "" && (w.leader().welcomed || w.standIn() != nil) {
		w.tickAt = w.now + w.probeInterval()
	}
	periodic := w.now-w.demandAt >= wire.Heartbeat/2
	for _, r := range w.active {
		w.settle(r)
	}
	w.expireLeases()
	w.tendRules(periodic)
	if periodic {
		w.demandAt = w.now
		w.log.Trim(w.now+w.offset, w.forgotten.seq)
		w.cache.sweep(w.now)
		w.sweepAlone()
	}
}
