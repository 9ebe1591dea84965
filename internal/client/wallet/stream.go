package wallet

import (
	"math"
	"slices"

	"github.com/sluice/sluice/internal/wire"
)

// Protocol is the version of the token protocol that a wallet speaks.
const Protocol = 1

const unset = math.MaxInt64

// smallFleet is the size up to which a client confirms new shares at once.
const smallFleet = 64

// stream is the state of the conversation with the leader.
type stream struct {
	seq    uint64 // of the last message, on any stream
	epoch  uint64 // of the last ledger
	offset int64  // the ledger's clock minus ours, erring late

	helloAt  int64
	welcomed bool
	acked    bool // a message after the hello has been answered
	prompt   bool // the last answer came within the timeout
	closing  bool // the leader is handing over
	urgent   bool // the leader should hear from the client without delay
	fresh    bool // nothing has been sent since the welcome
	sentAt   int64
	unacked  []sent
}

type sent struct {
	seq     uint64
	at      int64
	askedAt int64 // when its first caller began to wait, or unset
}

func (s *stream) takesAsks() bool { return s.welcomed && !s.closing }

// Hello begins a new stream. Digest identifies the rule set that the client has.
func (w *Wallet) Hello(now int64, digest []byte) *wire.ClientMessage {
	w.advance(now)
	w.stream.helloAt = w.now
	hello := &wire.Hello{
		Protocol: Protocol, ClientId: w.config.ID, Name: w.config.Name, Namespace: w.config.Namespace,
		Node: w.config.Node, Door: w.config.Door, RulesDigest: digest, Even: w.even,
	}
	for _, a := range w.order {
		if a.share == nil {
			continue
		}
		share := &wire.Share{Rule: a.rule.ID, Fraction: a.share.GetFraction(), Allowance: a.share.GetAllowance()}
		if a.only != nil && a.rule.Params.Long() {
			// What the new leader has yet to hear of, it will take off itself.
			share.Allowance = a.only.heard - a.only.since + a.only.unreported.Sum()
		}
		hello.Shares = append(hello.Shares, share)
	}
	w.messages++
	return &wire.ClientMessage{Hello: hello}
}

// Disconnect notes that the stream has ended, or that none could be begun.
func (w *Wallet) Disconnect(now int64) {
	w.advance(now)
	reason := ReasonUnreachable
	if w.now < w.handoverUntil {
		reason = ReasonHandover
	}
	w.fallBack(reason)
	w.stream = stream{seq: w.stream.seq, epoch: w.stream.epoch, offset: w.stream.offset}
	w.report = nil
	w.release(true)
}

// Receive applies a message from the leader. The owner has already put in force
// any rules that came with it.
func (w *Wallet) Receive(now int64, m *wire.ServerMessage) {
	w.advance(now)
	s := &w.stream
	if welcome := m.GetWelcome(); welcome != nil {
		s.welcomed, s.fresh, s.urgent = true, true, true
		sentAt := min(s.helloAt+welcome.GetHeld(), w.now)
		s.offset, s.prompt = m.GetNow()-sentAt, w.now-sentAt < w.config.Timeout
		w.resume(m.GetAcked(), welcome.GetEpoch() == s.epoch)
		s.epoch, w.sharesVersion = welcome.GetEpoch(), 0
		for _, a := range w.order {
			a.share = nil // the welcome lists those that still apply
		}
		w.tickAt = min(w.tickAt, w.now+w.probeInterval())
	}
	if !s.welcomed {
		return
	}
	for _, answer := range m.GetAnswers() {
		w.answer(answer)
	}
	w.flights.trim()
	w.acknowledge(m)
	w.takeShares(m)
	if m.GetHandover() {
		s.closing, w.handoverUntil = true, w.now+handoverGrace
		w.fallBack(ReasonHandover)
		w.release(false)
	}
}

func (w *Wallet) acknowledge(m *wire.ServerMessage) {
	s := &w.stream
	n := 0
	for n < len(s.unacked) && s.unacked[n].seq <= m.GetAcked() {
		n++
	}
	if n > 0 {
		last := s.unacked[n-1]
		s.acked, s.prompt = true, w.now-last.at < w.config.Timeout
		if s.prompt {
			s.offset = m.GetNow() - last.at
		}
		s.unacked = slices.Delete(s.unacked, 0, n)
	}
	w.journal.confirm(m.GetAcked(), m.GetDurable())
}

func (w *Wallet) takeShares(m *wire.ServerMessage) {
	if m.GetEven() != nil {
		w.even = m.GetEven()
	}
	for _, share := range m.GetShares() {
		a := w.accounts[share.GetRule()]
		if a == nil {
			continue
		}
		if a.share = share; share.GetQuiet() {
			a.share = nil
		}
		if l := a.only; l != nil {
			l.heardAt, l.heard, l.warmth, l.since = w.now, share.GetAllowance(), share.GetWarmth(), 0
			if a.rule.Params.Long() {
				l.since = w.journal.unheard(l, m.GetAcked())
				l.fallback = nil
			}
		}
	}
	if m.GetSharesVersion() > w.sharesVersion {
		// Others' shares are raised only once this client says it has lowered its own.
		// In a large fleet that can wait for the next heartbeat.
		w.sharesVersion = m.GetSharesVersion()
		w.stream.urgent = w.stream.urgent || w.even.GetSessions() <= smallFleet
	}
}

// recovers reports that the client can leave fallback with its next message.
func (w *Wallet) recovers() bool {
	return w.reason != "" && w.stream.prompt && len(w.stream.unacked) == 0
}

// Due reports whether Next has a message.
func (w *Wallet) Due() bool {
	s := &w.stream
	switch {
	case !s.takesAsks():
		return false
	case s.urgent || w.flights.pressing || w.recovers():
		return true
	case w.reason == "":
		return (w.journal.pending() && !w.unlisted) || w.now-s.sentAt >= heartbeat
	}
	// A slow leader is sent one message at a time.
	return len(s.unacked) == 0 && w.now-s.sentAt >= w.probeInterval()
}

// Next returns the next message for the leader, with all that is waiting, or nil.
func (w *Wallet) Next(now int64) *wire.ClientMessage {
	w.advance(now)
	if !w.Due() {
		return nil
	}
	s := &w.stream
	s.seq++
	m := &wire.ClientMessage{
		Seq: s.seq, SharesVersion: w.sharesVersion, Revision: w.revision, Callers: uint32(w.callers),
		ResetSlots: s.fresh, Report: w.report, Entries: w.takeEntries(s.seq),
	}
	if w.recovers() && !w.journal.pending() {
		// The message holds all that was spent in fallback, so the ledger has
		// counted it before it sees any ask that follows.
		w.reason, w.handoverUntil = "", 0
		w.generation++
		parked := w.parked
		w.parked = nil
		for _, waiter := range parked {
			w.retry(waiter)
		}
	}
	var askedAt int64
	m.Asks, askedAt = w.takeAsks(s.seq)
	m.Fallback = w.reason != ""
	s.unacked = append(s.unacked, sent{seq: s.seq, at: w.now, askedAt: askedAt})
	s.sentAt, s.urgent, s.fresh, w.report = w.now, false, false, nil
	w.messages++
	return m
}

// Goodbye gives back every lease and returns the last messages of a client that
// is closing. From then on it decides by fallback.
func (w *Wallet) Goodbye(now int64) []*wire.ClientMessage {
	w.advance(now)
	w.handoverUntil = 0
	w.fallBack(ReasonUnreachable)
	w.timeOut()
	var last []*wire.ClientMessage
	for done := !w.stream.welcomed; !done; {
		w.stream.seq++
		m := &wire.ClientMessage{Seq: w.stream.seq, Entries: w.takeEntries(w.stream.seq), Fallback: true}
		done = !w.journal.pending()
		m.Goodbye = done
		last = append(last, m)
	}
	w.Disconnect(now)
	return last
}

// deadline is when the leader will have kept somebody waiting too long.
func (w *Wallet) deadline() int64 {
	at := int64(unset)
	for _, waiter := range w.parked {
		if !waiter.strict {
			at = waiter.deadline
			break
		}
	}
	if w.reason != "" {
		return at
	}
	for i, m := range w.stream.unacked {
		if i == 0 {
			at = min(at, m.at+max(patience, w.config.Timeout))
		}
		if m.askedAt != unset {
			return min(at, m.askedAt+w.config.Timeout)
		}
	}
	for _, f := range w.flights.queued() {
		if f.waiter != nil {
			return min(at, f.askedAt+w.config.Timeout)
		}
	}
	return at
}

func (w *Wallet) timeOut() {
	if w.reason == "" && w.now >= w.deadline() {
		w.fallBack(ReasonSlow)
		w.stream.prompt = false
		w.release(false)
		w.tickAt = min(w.tickAt, w.now+w.probeInterval())
	}
	over := w.now >= w.handoverUntil
	if over && w.reason == ReasonHandover {
		w.reason = ReasonUnreachable
	}
	w.parked = slices.DeleteFunc(w.parked, func(waiter *Waiter) bool {
		if !over && (waiter.strict || w.now < waiter.deadline) {
			return false
		}
		w.giveUp(waiter)
		waiter.Notify()
		return true
	})
}

// Stalled reports that the stream has been silent so long that another should be tried.
func (w *Wallet) Stalled() bool {
	s, longest := &w.stream, 2*max(patience, w.config.Timeout)
	if s.closing {
		return w.now-(w.handoverUntil-handoverGrace) >= longest
	}
	return len(s.unacked) > 0 && w.now-s.unacked[0].at >= longest
}
