package wallet

import (
	"slices"

	"github.com/sluice/sluice/internal/wire"
)

// Peer names one of a client's streams: that to the leader, or one to a stand-in.
type Peer int

const (
	// Leader is the stream to the leader.
	Leader Peer = 0
	// Peers is one more than the most voters that a cluster has.
	Peers = 6

	// A message that nobody waits for may go unanswered this long before the
	// client falls back, and any message twice as long before it gives up the stream.
	patience = 500 * millisecond
	// maxNotes bounds the reports of demand that wait for a slow leader.
	maxNotes = 8192
)

// channel is the conversation with one peer, across its streams.
type channel struct {
	address string // of a stand-in
	failed  bool   // the last stream to the stand-in ended, or could not be begun
	flights flights
	conversation
}

// conversation is the state of one stream.
type conversation struct {
	stream   uint16 // its number
	helloAt  int64
	backAt   int64 // until then it is a stand-in that has only just returned
	welcomed bool
	acked    bool // a message after the hello has been answered
	closing  bool // nothing more is to be sent
	urgent   bool // the node should hear from the client without delay

	sentAt, heardAt int64
	unacked         []sent
	delay, quickest int64 // of the last answer, and the least of any

	cursor     uint64 // the node has been sent the log up to here
	counted    uint64 // and said that it has the durable rules up to here
	sameLedger bool   // and all the others too
	backlog    bool
	awaited    uint64 // it has been asked to commit up to here
	granted    uint64 // the log has a stand-in's grants up to here
	returned   uint64 // the last record that gave back a grant which came too late
	text       wire.Text

	listed bool // the node keeps count of the client's slots
	noted  bool // notes has a change of them
	notes  []note
}

type sent struct {
	seq uint64
	at  int64
}

// note is a change of slots or a report of demand, which only the present stream needs.
type note struct {
	rule           uint64
	key            string
	slots, offered int64
}

func (w *Wallet) leader() *channel { return &w.channels[Leader] }

func (ch *channel) takesAsks() bool { return ch.welcomed && !ch.closing }

// waited is how long the oldest message has been unanswered.
func (ch *channel) waited(now int64) int64 {
	if len(ch.unacked) == 0 {
		return 0
	}
	return now - ch.unacked[0].at
}

// gathers reports that asks should wait for more to join them, or for the next answer.
// A message costs both ends as much as a dozen asks do, so a busy client sends one only
// when it would be as large as all that are on their way. That keeps both ends at work,
// and near the leader it delays a call by less than a millisecond.
func (ch *channel) gathers() bool {
	flying, unsent := ch.flights.sent-ch.flights.head, len(ch.flights.list)-ch.flights.sent
	return len(ch.unacked) > 0 && ch.quickest < millisecond/2 && flying >= 4 && unsent < min(flying, 128)
}

// restsUntil is when the next part of a long log may go. The leader gets twice as long
// for other clients as it took over the last part.
func (ch *channel) restsUntil() int64 { return ch.heardAt + min(2*ch.delay, shortestProbe) }

// prompt reports that the last answer came in time for a call.
func (w *Wallet) prompt(ch *channel) bool { return ch.welcomed && ch.delay < w.config.Timeout }

func (ch *channel) note(n note) {
	if ch.welcomed && (n.slots != 0 || len(ch.notes) < maxNotes) {
		ch.notes = append(ch.notes, n)
	}
}

// Hello begins a new stream. Digest identifies the rule set that the client has.
func (w *Wallet) Hello(now int64, peer Peer, digest []byte) *wire.ClientMessage {
	w.advance(now)
	ch := &w.channels[peer]
	ch.helloAt = w.now
	hello := &wire.Hello{ClientId: w.config.ID, Namespace: w.config.Namespace}
	if peer == Leader {
		w.greetLeader(hello, digest)
	} else {
		hello.Protocol, hello.StandIn, hello.Needs = wire.StandInProtocol, ch.address, w.forgotten.at
	}
	return &wire.ClientMessage{Hello: hello}
}

// Disconnect notes that a stream has ended, or that none could be begun.
func (w *Wallet) Disconnect(now int64, peer Peer) {
	w.advance(now)
	ch := &w.channels[peer]
	if peer == Leader {
		w.loseLeader()
	} else {
		ch.failed = w.wants(ch)
	}
	ch.conversation = conversation{}
	w.release(ch, true)
}

// Receive applies a node's message, of which it keeps nothing. The owner has
// already put in force any rules that came with it.
func (w *Wallet) Receive(now int64, peer Peer, m *wire.ServerMessage) {
	w.advance(now)
	ch := &w.channels[peer]
	if welcome := m.GetWelcome(); welcome != nil {
		if w.streams = max(w.streams+1, 1); ch.failed && w.reason != "" {
			ch.backAt = w.now + wire.Comeback
		}
		ch.stream, ch.welcomed, ch.urgent, ch.failed, ch.quickest = w.streams, true, true, false, unset
		w.timeAnswer(ch, m, min(ch.helloAt+welcome.GetHeld(), w.now))
		if peer == Leader {
			w.welcomeLeader(m)
		} else {
			ch.cursor = m.GetAcked()
		}
	}
	if !ch.welcomed {
		return
	}
	ch.heardAt = w.now
	for _, answer := range m.GetAnswers() {
		w.answer(ch, answer)
	}
	ch.flights.trim()
	n := 0
	for n < len(ch.unacked) && ch.unacked[n].seq <= m.GetAcked() && m.GetWelcome() == nil {
		n++
	}
	if n > 0 {
		ch.acked = true
		w.timeAnswer(ch, m, ch.unacked[n-1].at)
		ch.unacked = slices.Delete(ch.unacked, 0, n)
	}
	if peer == Leader {
		w.hearLeader(m)
	} else if ch.counted = m.GetDurable(); ch.counted > w.committed {
		w.commit(checkpoint{ch.counted, m.GetCheckpointAt()})
	}
}

// timeAnswer notes how long a node took, and sets the client's clock by a prompt one.
func (w *Wallet) timeAnswer(ch *channel, m *wire.ServerMessage, sentAt int64) {
	ch.delay = w.now - sentAt
	ch.quickest = min(ch.quickest, ch.delay)
	if (w.prompt(ch) || w.epoch == 0) && (ch == w.leader() || !w.leader().welcomed) {
		w.offset = m.GetNow() - sentAt
	}
}

// Due reports whether Next has a message for a peer.
func (w *Wallet) Due(peer Peer) bool {
	ch := &w.channels[peer]
	switch {
	case !ch.takesAsks():
		return false
	case peer == Leader:
		return w.leaderDue()
	}
	return w.standInDue(ch)
}

// Next overwrites m with all that is waiting for a peer, and reports whether anything
// was. It uses the memory of m again, and m holds until the peer's next.
func (w *Wallet) Next(now int64, peer Peer, m *wire.ClientMessage) bool {
	w.advance(now)
	if !w.Due(peer) {
		return false
	}
	ch := &w.channels[peer]
	w.seq++
	w.sealed = w.seq
	*m = wire.ClientMessage{Seq: w.seq, Entries: m.Entries[:0], Asks: m.Asks[:0]}
	if peer == Leader {
		w.tellLeader(m)
	} else {
		w.tellStandIn(ch, m)
	}
	ch.unacked = append(ch.unacked, sent{seq: m.GetSeq(), at: w.now})
	ch.sentAt, ch.urgent = w.now, false
	return true
}

// takeNotes adds the notes to a message. A node that does not count the client's
// slots yet is told all of them.
func (w *Wallet) takeNotes(ch *channel, m *wire.ClientMessage) {
	if !ch.listed {
		m.ResetSlots, ch.listed = true, true
		for name, n := range w.slots {
			ch.notes = append(ch.notes, note{rule: name.rule, key: name.key, slots: n})
		}
	}
	for _, n := range ch.notes {
		e := wire.Add(&m.Entries)
		e.Rule, e.Key, e.Count, e.Offered = n.rule, n.key, n.slots, n.offered
	}
	clear(ch.notes)
	ch.notes, ch.noted = ch.notes[:0], false
}

// Stalled reports that a stream has been silent so long that another should be
// tried, or that it is no longer wanted.
func (w *Wallet) Stalled(peer Peer) bool {
	ch, longest := &w.channels[peer], 2*max(patience, w.config.Timeout)
	switch {
	case peer != Leader && !w.wants(ch) && ch.flights.empty():
		return true
	case peer == Leader && ch.closing && !w.closing:
		return w.now-(w.handoverUntil-handoverGrace) >= longest
	}
	return ch.waited(w.now) >= longest
}

// Calm reports that the stand-ins need nothing before the next tick.
func (w *Wallet) Calm() bool {
	return w.reason == "" && (w.askedStandIn == nil || !w.askedStandIn.listed)
}

// Light reports that the next message to the leader is small and the only one on
// its way, so that sending it cannot block.
func (w *Wallet) Light() bool {
	ch := w.leader()
	return w.reason == "" && len(ch.unacked) == 0 && ch.listed && w.report == nil && ch.cursor >= w.owed && len(ch.notes)+len(ch.flights.list) <= 16
}
