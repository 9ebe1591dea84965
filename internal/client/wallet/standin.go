package wallet

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/internal/wire"
)

const (
	// standbys is how many followers a client stays connected to while it has a
	// leader, so that a call need not wait for a connection.
	standbys = 2
	// standbyHeartbeat is how often it makes sure of those connections.
	standbyHeartbeat = 3 * second
	// slotMemory is how long a stand-in that was asked is still told of the client's slots.
	slotMemory = 30 * second
)

// OfferStandIns takes a node's list of voters, whose last is the one that led. Only
// a leader's list replaces another, and only once that leader decides: until then
// all clients must keep to the stand-in that they have.
func (w *Wallet) OfferStandIns(addresses []string, fromLeader bool) {
	if !fromLeader && len(w.standIns) > 0 {
		return
	}
	w.offered = make([]string, 0, Peers-1)
	for _, address := range addresses[:min(len(addresses), Peers-1)] {
		w.offered = append(w.offered, strings.Clone(address))
	}
	if w.reason == "" || len(w.standIns) == 0 {
		w.awayAt = w.now
		w.adoptStandIns()
	}
}

// adoptStandIns gives each offered address a channel, keeping those that have one.
func (w *Wallet) adoptStandIns() {
	if w.offered == nil {
		return
	}
	offered, channels := w.offered, w.channels[Leader+1:]
	w.offered, w.standIns = nil, nil
	for _, address := range offered {
		i := slices.IndexFunc(channels, func(ch channel) bool { return ch.address == address })
		if i < 0 {
			i = slices.IndexFunc(channels, func(ch channel) bool { return !slices.Contains(offered, ch.address) })
			channels[i].address, channels[i].failed = address, false
			channels[i].closing = channels[i].helloAt != 0 // its stream is to another node
		}
		w.standIns = append(w.standIns, &channels[i])
	}
}

// wants reports whether the client should have a stream to a stand-in.
func (w *Wallet) wants(ch *channel) bool {
	i := slices.Index(w.standIns, ch)
	switch {
	case i < 0 || ch.closing || !w.sharing:
		return false
	case i < len(w.standIns)-1:
		return i < standbys || w.reason != ""
	case w.reason == "":
		return i > 0 // a leader that loses its followers stands in for itself
	}
	// The last leader is most likely dead, so it is not dialled while another answers.
	return ch.welcomed || (!w.leader().welcomed && !slices.ContainsFunc(w.standIns[:i], w.answers))
}

// leads reports the stand-in on the leader's own node, for as long as that node leads,
// as far as the client can tell.
func (w *Wallet) leads(ch *channel) bool {
	replaced := w.keysPending && w.askedStandIn == ch
	return ch == w.standIns[len(w.standIns)-1] && w.leader().welcomed && !replaced
}

func (w *Wallet) answers(ch *channel) bool {
	return ch.welcomed && ch.waited(w.now) < 2*w.config.Timeout
}

// Stagger is the time over which the fleet should spread each attempt to reach a leader.
// Many connections at once would keep a stand-in from answering calls in time.
func (w *Wallet) Stagger() int64 {
	if !slices.ContainsFunc(w.standIns, w.answers) {
		return 0
	}
	return min(int64(w.even.GetSessions())*2*millisecond, 400*millisecond)
}

// StandInAddress is the node to which a peer should have a stream, or "".
func (w *Wallet) StandInAddress(peer Peer) string {
	if ch := &w.channels[peer]; w.wants(ch) {
		return ch.address
	}
	return ""
}

// StandingIn is the address of the node that stands in for the leader, or "".
func (w *Wallet) StandingIn() string {
	if ch := w.standIn(); w.reason != "" && ch != nil && ch.welcomed {
		return ch.address
	}
	return ""
}

// standIn returns the first stand-in that can be reached, or nil.
//
// Each node that decides can give a key its whole limit, so a client passes one
// over only when calls are failing there, or it has not been heard at all since the
// leader went away. If all are that late, it keeps to the first for a while.
func (w *Wallet) standIn() *channel {
	if w.unlisted || w.closing {
		return nil
	}
	var late *channel
	timeout := w.config.Timeout
	for _, ch := range w.standIns {
		if ch.failed || !w.wants(ch) || w.leads(ch) {
			continue
		}
		waited := max(ch.waited(w.now), ch.delay)
		if !ch.welcomed && w.reason != "" {
			waited = w.now - w.awayAt
		}
		if w.now >= ch.backAt && (waited < timeout/2 || (waited < timeout && ch.heardAt > w.awayAt)) {
			return ch
		}
		if late == nil && waited < 4*timeout {
			late = ch
		}
	}
	return late
}

// needsNode reports a claim that the client's share cannot decide, or not exactly.
func (w *Wallet) needsNode(r *rule, c *tokens.Claim) bool {
	return r.shares() && (r.shared == nil || r.Params.Long() || r.Params.Slots() || !w.divisible(r, c))
}

// askStandIn sends to the stand-in those claims of a call that need a node. It
// reports whether it has decided the call instead.
func (w *Wallet) askStandIn(waiter *Waiter, parts []part) (decided bool) {
	ch, deadline := w.standIn(), waiter.askedAt+w.config.Timeout
	if ch != nil && !waiter.strict && w.now < deadline {
		for i, p := range parts {
			// One that has only just returned knows too little of what the others spent of their shares.
			useful := p.rule != nil && (p.rule.shared == nil || w.now >= ch.backAt) && w.needsNode(p.rule, &waiter.call.Claims[i])
			waiter.byNode = append(waiter.byNode, useful || (p.rule != nil && waiter.Usage != nil))
		}
	}
	if !slices.Contains(waiter.byNode, true) {
		w.decideAway(waiter, parts, true)
		return true
	}
	if waiter.Usage == nil && !w.decideAway(waiter, parts, false) {
		return true
	}
	for i, p := range parts {
		if waiter.byNode[i] {
			w.launch(ch, newFlight(waiter, i, p))
		}
	}
	waiter.call.Fallback, w.askedStandIn, w.askedStandInAt = true, ch, w.now
	w.awaitStandIn(ch, waiter)
	return false
}

// concludeStandIn decides the rest of a call whose asks a stand-in has answered.
func (w *Wallet) concludeStandIn(waiter *Waiter) {
	var buffer [4]part
	parts := w.open(waiter.call, false, buffer[:0])
	if !w.decideAway(waiter, parts, true) {
		w.undo(waiter)
	}
	w.armAll(parts)
	waiter.finish()
}

// informs reports a stand-in that must know what the client spends. Beside a slow
// leader that is the one it asks. With no leader it is each, since any may be next,
// and that lasts until the client follows a leader again.
func (w *Wallet) informs(ch *channel) bool {
	if w.closing && !w.mirrored {
		// The goodbye lets the leader forget the client, so it would count a stand-in's report again.
		return ch == w.confidant
	}
	// A leader that is slow now and then sends clients to the stand-in by turns, so
	// their slots must stay counted there between two turns.
	holding := ch == w.askedStandIn && len(w.slots) > 0 && w.now < w.askedStandInAt+slotMemory
	return holding || w.owesEcho(ch) || ch == w.confidant || !ch.flights.empty() || (w.reason != "" && (!w.leader().welcomed || w.keysPending || ch.listed || ch == w.standIn()))
}

// owesEcho reports a stand-in whose grants the leader hears of before they are sent back.
// It would count them again on top of the checkpoint that has them.
func (w *Wallet) owesEcho(ch *channel) bool {
	return ch.cursor < ch.granted && (w.reason == "" || (w.reason == ReasonSlow && w.leader().cursor > ch.cursor))
}

func (w *Wallet) standInDue(ch *channel) bool {
	idle, informed := w.now-ch.sentAt, w.informs(ch)
	switch {
	case ch.urgent || w.owesEcho(ch) || (informed && ch.flights.pressing):
		return true
	case informed && (ch.noted || !ch.listed):
		return true
	case len(ch.unacked) > 0:
		return false
	case informed && ch.cursor < w.log.Last():
		// A long log goes slowly to those that decide nothing for the client, or it would keep
		// every node busy at once.
		return (ch.backlog && ch == w.askedStandIn) || w.closing || idle >= w.probeInterval()
	case !informed && ch.listed:
		return true
	case w.reason != "" && ch.delay >= w.config.Timeout/2:
		return idle >= w.probeInterval()
	case w.reason != "":
		return idle >= wire.Heartbeat
	}
	return idle >= standbyHeartbeat
}

func (w *Wallet) tellStandIn(ch *channel, m *wire.ClientMessage) {
	m.Durable, m.Needs = w.forgotten.seq, w.forgotten.at
	if !w.informs(ch) {
		m.ResetSlots, ch.listed, ch.notes = ch.listed, false, nil
		return
	}
	w.takeNotes(ch, m)
	ch.backlog = w.takeEntries(ch, m)
	w.mirrored = w.mirrored || len(m.Entries) > 0
	w.takeAsks(ch, m)
}

// KnowsVoter reports an address that is among the stand-ins.
func (w *Wallet) KnowsVoter(address string) bool {
	return slices.ContainsFunc(w.standIns, func(ch *channel) bool { return ch.address == address })
}

// Voters returns the addresses of the voters that may stand in.
func (w *Wallet) Voters() (addresses []string) {
	for _, ch := range w.standIns {
		addresses = append(addresses, ch.address)
	}
	return addresses
}
