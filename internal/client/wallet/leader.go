package wallet

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/internal/wire"
)

// handoverGrace is how long a client waits for a successor before it treats a
// planned hand-over as an outage.
const handoverGrace = 5 * second

func (w *Wallet) greetLeader(hello *wire.Hello, digest []byte) {
	w.seq++ // so that the leader can tell the later of two hellos
	hello.Protocol, hello.Name, hello.Node, hello.Door = wire.LeaderProtocol, w.config.Name, w.config.Node, w.config.Door
	hello.RulesDigest, hello.RulesFormat, hello.Even, hello.Seq = digest, wire.RulesFormat, w.even, w.seq
	hello.LacksStandIns, w.sealed = w.sharing && len(w.standIns) == 0, w.seq
	for _, r := range w.order {
		if s := r.shared; s != nil && s.share != nil {
			left := s.share.GetTokens()
			if r.Params.Long() {
				left -= s.since
			}
			hello.Shares = append(hello.Shares, &wire.Share{Rule: r.ID, Fraction: s.share.GetFraction(), Tokens: left})
		}
	}
	w.messages++
}

func (w *Wallet) welcomeLeader(m *wire.ServerMessage) {
	ch, epoch := w.leader(), m.GetWelcome().GetEpoch()
	ch.counted, ch.sameLedger = m.GetAcked(), epoch == w.epoch
	w.epoch, w.sharesVersion, w.owed = epoch, 0, w.log.Last()
	for _, r := range w.order {
		if r.shared != nil {
			r.shared.share = nil // the welcome lists those that still apply
		}
	}
	w.tickAt = min(w.tickAt, w.now+w.probeInterval())
}

func (w *Wallet) hearLeader(m *wire.ServerMessage) {
	w.commit(checkpoint{m.GetDurable(), cmp.Or(m.GetCheckpointAt(), m.GetNow())})
	w.takeShares(m)
	if ch := w.leader(); ch.backlog {
		w.tickAt = min(w.tickAt, ch.restsUntil())
	}
	w.keysPending = m.GetKeysPending()
	if m.GetStandIns() != nil {
		w.OfferStandIns(m.GetStandIns().GetAddresses(), true)
	}
	if ch := w.leader(); m.GetHandover() && !ch.closing {
		ch.closing, w.handoverUntil = true, w.now+handoverGrace
		w.fallBack(ReasonHandover)
		w.release(ch, false)
	} else if w.keysPending {
		w.unpark()
	}
}

func (w *Wallet) loseLeader() {
	reason := ReasonUnreachable
	if w.now < w.handoverUntil {
		reason = ReasonHandover
	}
	w.fallBack(reason)
	w.report, w.keysPending = nil, false
}

// recovers reports that the client can leave fallback with its next message.
func (w *Wallet) recovers() bool {
	ch := w.leader()
	if w.reason == "" || w.closing || !w.prompt(ch) || len(ch.unacked) > 0 {
		return false
	}
	// All clients move from the stand-in to a new leader together, once that has
	// heard what each of them spent. A client must not wait where the others do not,
	// as for a share that is too small: both nodes would then give the whole limit.
	waits := func(r *rule) bool {
		p := r.Params
		return r.shares() && (r.shared == nil || p.Long() || p.Slots() || p.Count < float64(w.even.GetSessions()))
	}
	return !w.keysPending || w.standIn() == nil || !slices.ContainsFunc(w.order, waits)
}

func (w *Wallet) leaderDue() bool {
	ch := w.leader()
	switch {
	case w.closing || ch.urgent || w.recovers() || w.awaited > max(ch.awaited, w.committed):
		return true
	case ch.backlog:
		return len(ch.unacked) == 0 && w.now >= ch.restsUntil()
	case ch.flights.pressing:
		return !ch.gathers()
	case w.reason == "":
		return ((ch.noted || ch.cursor < w.owed) && !w.unlisted) || w.now-ch.sentAt >= wire.Heartbeat
	}
	// A slow leader is sent one message at a time.
	return len(ch.unacked) == 0 && (w.now-ch.sentAt >= w.probeInterval() || (w.keysPending && ch.cursor < w.owed))
}

func (w *Wallet) tellLeader(m *wire.ClientMessage) {
	ch := w.leader()
	m.SharesVersion, m.Revision, m.Callers = w.sharesVersion, w.revision, uint32(w.callers)
	m.Report, w.report = w.report, nil
	if w.takeNotes(ch, m); ch.cursor < w.owed {
		ch.backlog = w.takeEntries(ch, m)
	} else {
		ch.cursor, ch.backlog = w.seq, false
	}
	m.Backlog, m.Commit, ch.awaited = ch.backlog, w.awaited > max(ch.awaited, w.committed), w.awaited
	if w.recovers() && !ch.backlog {
		// The message holds all that was spent in fallback, so the ledger has
		// counted it before it sees any ask that follows.
		w.recover()
	}
	if !ch.backlog {
		w.takeAsks(ch, m)
	}
	if m.Fallback = w.reason != ""; w.closing && !ch.backlog {
		m.Goodbye, m.Mirrored, ch.closing = true, w.mirrored, true
	}
	w.messages++
}

func (w *Wallet) recover() {
	w.reason, w.handoverUntil, w.keysPending = "", 0, false
	w.generation++
	w.adoptStandIns()
	w.unpark()
}

func (w *Wallet) unpark() {
	parked := w.parked
	w.parked = nil
	for _, waiter := range parked {
		w.retry(waiter)
	}
}

// Goodbye gives back every lease and decides every waiting call. The next messages
// are the client's last, and from now on it decides by itself.
func (w *Wallet) Goodbye(now int64) {
	w.advance(now)
	w.handoverUntil = 0
	if w.reason != "" && !w.leader().takesAsks() {
		w.confidant = w.standIn()
	}
	w.fallBack(ReasonUnreachable)
	w.closing = true
	waiters := slices.Clone(w.parked)
	for i := range w.channels {
		waiters = append(waiters, w.channels[i].waiters(func(*Waiter, bool) bool { return true })...)
	}
	for _, waiter := range waiters {
		w.detach(waiter)
		w.giveUp(waiter)
		waiter.finish()
	}
	w.endTwins(everyFlight)
}

// Gone reports that the goodbye has been heard, or that nobody can hear it.
func (w *Wallet) Gone() bool {
	ch := w.confidant
	if ch != nil {
		return !ch.welcomed || (len(ch.unacked) == 0 && ch.cursor >= w.log.Last())
	}
	return w.closing && !w.leader().welcomed
}
