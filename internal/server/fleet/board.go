package fleet

import (
	"strings"

	"github.com/sluice/sluice/internal/guard/breaker"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/rules"
)

const (
	// A second has settled once every client has had time to report it.
	settleTime = second + second/4

	rateSeconds     = 5
	refusingSeconds = 10
	keySeconds      = 5

	maxSeries         = 20_000 // rules with a history, over all namespaces
	maxClientBreakers = 100
	reportLife        = 3 * second
)

// A board adds up the reports of one term of leadership. It does no I/O and no
// locking, and is told the time: nanoseconds since the term began.
type board struct {
	startMS    int64 // the term's start in Unix milliseconds
	settled    int64 // the seconds before this one are complete
	keysSince  int64 // when the present period of top keys began
	series     int
	keys       int         // candidates for top keys, over all rules
	strays     int         // namespaces that have clients and no rules
	asked      recentNames // requests for namespaces without rules
	namespaces map[string]*namespace
}

// A revision is a namespace's resolved rules.
type revision struct {
	number uint64
	rules  []rules.Rule
}

type namespace struct {
	revision
	revisedAt int64
	heads     headcount
	tracks    map[string]*track
	reports   map[string]*lastReport // by client ID

	lostRecords uint64 // that clients' full logs dropped
	lostUntil   int64  // the instant until which that counts as recent

	stray          bool // it was made by a report, and not by a revision
	uncovered      recentNames
	uncoveredTotal uint64
	covers         func(resource string) bool // made when it is first needed
}

// A track follows one rule.
type track struct {
	rule       *rules.Rule
	allowances allowances
	totals     Totals
	since      int64 // when the rule was added or switched on, or the term began
	lastSeen   int64
	series     *series // nil while the rule is idle
	keys       topKeys

	// Each of these is the instant until which something counts as recent.
	missingUntil  int64 // a client has only seen requests without the rule's label
	labelledUntil int64 // a client has seen one with it
	overflowUntil int64 // keys were past max_keys
	noticeUntil   int64
	notice        string // why a door cannot enforce the rule

	leaderKeys KeyState // of a cluster rule

	// Set by settle.
	recent             counts // over the last rateSeconds
	refusing           counts // over the last refusingSeconds
	load               float64
	top, topRefused    []keyCount
	localKeys          uint64
	idle, labelMissing bool
}

// Totals count one rule's tokens since this node began to lead.
type Totals struct {
	Admitted, Refused, Queued, ShadowRefused, Fallback, Overflow uint64
	// Completed counts calls, and ResponseSeconds adds up their durations.
	Completed       uint64
	ResponseSeconds float64
}

type lastReport struct {
	at               int64
	offered, refused float64 // tokens a second
	fallbackReason   string
	overrideLeft     int64
	standIn          string
	skew             int64
	keys             map[string]uint64 // by the name of each local rule
	breakers         []breakerState
}

type breakerState struct {
	name, resource, state string
}

func newBoard(startMS int64) *board {
	return &board{startMS: startMS, namespaces: map[string]*namespace{}}
}

// setRules keeps the history of the rules whose names stay.
func (b *board) setRules(now int64, name string, rev revision) {
	ns := b.namespaces[name]
	if ns == nil {
		ns = &namespace{reports: map[string]*lastReport{}}
		b.namespaces[name] = ns
	}
	if ns.stray {
		ns.stray = false
		b.strays--
	}
	old := ns.tracks
	ns.revision, ns.revisedAt, ns.covers = rev, now, nil
	ns.tracks = make(map[string]*track, len(rev.rules))
	for i := range rev.rules {
		rule := &rev.rules[i]
		t := old[rule.Name]
		if t == nil {
			t = &track{since: now}
		} else if t.rule.Disabled {
			t.since = now
		}
		t.labelledUntil = 0 // clients, too, judge each revision afresh
		delete(old, rule.Name)
		t.rule = rule
		t.allowances.record(now, allowanceOf(rule, ns.heads))
		ns.tracks[rule.Name] = t
	}
	for _, t := range old {
		b.dropSeries(t)
	}
}

func (b *board) dropSeries(t *track) {
	if t.series != nil {
		t.series = nil
		b.series--
	}
}

// report adds what a client counted in the interval that ends now. Names that
// are not in the rules are ignored, so clients cannot grow the board.
func (b *board) report(now int64, name, clientID string, r *wire.Report) {
	interval := min(r.GetIntervalNs(), 2*historySpan)
	if interval <= 0 {
		interval = second
	}
	b.countUnknown(now-interval, now, name, r)
	ns := b.reporting(name)
	if ns == nil {
		return
	}
	ns.countCoverage(now-interval, now, r)
	if lost := r.GetLostRecords(); lost > 0 {
		ns.lostRecords, ns.lostUntil = ns.lostRecords+lost, now+historySpan
	}
	last := &lastReport{
		at:             now,
		fallbackReason: clip(r.GetFallbackReason()),
		overrideLeft:   r.GetOverrideLeftNs(),
		standIn:        clip(r.GetStandIn()),
		skew:           r.GetClockSkewNs(),
		keys:           map[string]uint64{},
		breakers:       breakerStates(r.GetBreakers()),
	}
	ns.reports[strings.Clone(clientID)] = last

	perSecond := float64(second) / float64(interval)
	for _, rr := range r.GetRules() {
		last.offered += (float64(admitted(rr)) + float64(rr.GetRefused())) * perSecond
		last.refused += float64(rr.GetRefused()) * perSecond
		if t := ns.tracks[rr.GetName()]; t != nil {
			b.count(t, now-interval, now, rr)
			if t.rule.Scope == rules.ScopeLocal && rr.GetKeys() > 0 {
				last.keys[t.rule.Name] = uint64(rr.GetKeys())
			}
		}
	}
}

// admitted includes what a shadow rule let pass, which a report counts apart.
func admitted(r *wire.RuleReport) uint64 { return r.GetAdmitted() + r.GetShadowRefused() }

func (b *board) count(t *track, from, to int64, r *wire.RuleReport) {
	c := counts{
		admitted: float32(admitted(r)), refused: float32(r.GetRefused()), queued: float32(r.GetQueued()),
		shadowRefused: float32(r.GetShadowRefused()), fallback: float32(r.GetFallback()),
		completed: float32(r.GetCompleted()), responseMS: float32(r.GetResponseNs()) / 1e6,
	}
	if r.GetLabelMissing() {
		t.missingUntil = to + 2*reportLife
	}
	if c == (counts{}) {
		return
	}
	if !r.GetLabelMissing() {
		t.labelledUntil = to + historySpan
	}
	t.totals.Admitted += admitted(r)
	t.totals.Refused += r.GetRefused()
	t.totals.Queued += r.GetQueued()
	t.totals.ShadowRefused += r.GetShadowRefused()
	t.totals.Fallback += r.GetFallback()
	t.overflowed(to, r.GetOverflow())
	t.totals.Completed += r.GetCompleted()
	t.totals.ResponseSeconds += float64(r.GetResponseNs()) / 1e9
	t.lastSeen = to

	if t.series == nil {
		if b.series == maxSeries {
			return
		}
		t.series = newSeries()
		b.series++
	}
	t.series.minute.spread(from, to, &c)
	t.series.history.spread(from, to, &c)
	for _, k := range first(r.GetTopKeys(), reportedKeys) {
		room := manyKeys
		if b.keys >= boardKeys {
			room = fewKeys
		}
		b.keys += t.keys.add(k.GetKey(), k.GetOffered(), k.GetRefused(), room)
	}
}

func (t *track) overflowed(now int64, tokens uint64) {
	if tokens > 0 {
		t.totals.Overflow += tokens
		t.overflowUntil = now + noticeLife
	}
}

// setKeys takes in what the leader's key table says of a namespace's cluster rules.
func (b *board) setKeys(now int64, name string, states []KeyState) {
	for _, state := range states {
		if t := b.namespaces[name].tracks[state.Rule]; t != nil {
			if state.Overflow < t.leaderKeys.Overflow { // the rule has started afresh
				t.leaderKeys.Overflow = 0
			}
			t.overflowed(now, state.Overflow-t.leaderKeys.Overflow)
			t.leaderKeys = state
		}
	}
}

func (t *track) keyCount() uint64 {
	switch {
	case len(t.rule.Per) == 0:
		return 0
	case t.rule.Scope == rules.ScopeLocal:
		return t.localKeys
	}
	return uint64(t.leaderKeys.Keys)
}

// breakerStates keeps a bounded copy, in which closed breakers come last.
func breakerStates(reported []*wire.BreakerReport) []breakerState {
	var kept []breakerState
	for _, closed := range []bool{false, true} {
		for _, r := range reported {
			if (r.GetState() == breaker.Closed) == closed && len(kept) < maxClientBreakers {
				kept = append(kept, breakerState{clip(r.GetName()), clip(r.GetResource()), clip(r.GetState())})
			}
		}
	}
	return kept
}

// due reports whether another second has settled.
func (b *board) due(now int64) bool { return (now-settleTime)/second > b.settled }

// settle brings every rule's figures up to the last complete second. clients
// has the clients of each namespace.
func (b *board) settle(now int64, clients map[string][]Client) {
	b.settled = max(b.settled, (now-settleTime)/second)
	keyPeriod := float64(now-b.keysSince) / float64(second)
	newKeys := keyPeriod > keySeconds-0.5
	if newKeys {
		b.keysSince, b.keys = now, 0
	}
	for name, ns := range b.namespaces {
		ns.heads = ns.headcount(clients[name])
		for id, r := range ns.reports {
			if now-r.at > reportLife {
				delete(ns.reports, id)
			}
		}
		for _, t := range ns.tracks {
			t.allowances.record(now, allowanceOf(t.rule, ns.heads))
			if newKeys {
				t.top, t.topRefused = t.keys.drain(keyPeriod)
			}
			b.settleTrack(now, t)
			t.settleCoverage(now)
		}
		for _, r := range ns.reports {
			for rule, keys := range r.keys {
				if t := ns.tracks[rule]; t != nil {
					t.localKeys += keys
				}
			}
		}
		b.dropIfQuiet(now, name, ns)
	}
}

func (b *board) settleTrack(now int64, t *track) {
	if now-t.lastSeen > historySpan+2*historyStep {
		b.dropSeries(t)
	}
	t.recent, t.refusing, t.load, t.localKeys = counts{}, counts{}, 0, 0
	if t.series == nil {
		return
	}
	minute := &t.series.minute
	t.recent = minute.sum(b.settled-rateSeconds, b.settled)
	t.refusing = minute.sum(b.settled-refusingSeconds, b.settled)

	from := max(b.settled-minuteSteps, 0)
	// One token of grace keeps the ratio finite under a limit of 0.
	ceiling := max(t.allowances.ceiling(from*second, float64(b.settled-from)), 1)
	t.load = float64(minute.sum(from, b.settled).admitted) / ceiling
}

// seconds is how much of a span of n seconds the term has covered.
func (b *board) seconds(n int64) float64 { return float64(max(min(n, b.settled), 1)) }
