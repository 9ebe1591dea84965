package wallet

import (
	"slices"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/wire"
)

// asksPerMessage keeps a message small enough for a node to answer promptly.
const asksPerMessage = 4096

// flight is one ask, from when it is made until it is answered.
type flight struct {
	rule   *rule // nil once answered
	key    string
	terms  limit.Terms
	budget *budget // nil if the client has none
	waiter *Waiter // nil for a refill, or once the caller has gone
	claim  int     // in the waiter's call

	count, want int64
	askedAt     int64
	seq         uint64 // of the message that carried it
	generation  uint32
	// queued: a lease is on its way and will likely serve this caller, so the ask is
	// no reason for a message.
	queued bool
	// overtaken: its call did not wait for the answer, and was granted in another way, or
	// found its tokens taken. That is assumed of a call that left a stand-in.
	overtaken bool
	twinAt    int64 // the instant of the record that is its twin, or 0
}

func newFlight(waiter *Waiter, claim int, p part) flight {
	c := &waiter.call.Claims[claim]
	return flight{rule: p.rule, key: c.Key, terms: c.Terms, budget: p.budget, waiter: waiter, claim: claim, count: c.Count}
}

// flights are the asks on one stream, in the order of their ids.
type flights struct {
	list []flight
	head int    // those before it are answered
	sent int    // those from it on are not sent yet
	base uint64 // the id of list[0]

	pressing bool // one that is not sent is not queued either
}

func (f *flights) nextID() uint64 { return f.base + uint64(len(f.list)) }

func (f *flights) empty() bool { return f.head == len(f.list) }

// find returns the flight that an answer is for, or nil.
func (f *flights) find(id uint64) *flight {
	if i := id - f.base; id >= f.base && i < uint64(f.sent) && f.list[i].rule != nil {
		return &f.list[i]
	}
	return nil
}

// land ends a flight.
func (f *flight) land() {
	if f.want > 0 {
		f.budget.refilling = false
	}
	*f = flight{}
}

// trim forgets the answered flights at the front.
func (f *flights) trim() {
	for f.head < f.sent && f.list[f.head].rule == nil {
		f.head++
	}
	if f.head > len(f.list)/2 {
		n := copy(f.list, f.list[f.head:])
		clear(f.list[n:])
		f.list, f.base, f.sent, f.head = f.list[:n], f.base+uint64(f.head), f.sent-f.head, 0
	}
}

func (w *Wallet) launch(ch *channel, f flight) {
	f.askedAt, f.generation = w.now, w.generation
	if f.want > 0 {
		f.budget.refilling = true
	}
	if waiter := f.waiter; waiter != nil {
		if waiter.open++; waiter.open == 1 {
			waiter.first = ch.flights.nextID()
		}
	}
	ch.flights.list = append(ch.flights.list, f)
	ch.flights.pressing = ch.flights.pressing || !f.queued
}

// detach lets the asks of a call go on without it.
func (w *Wallet) detach(waiter *Waiter) {
	for i := 0; i < Peers && waiter.open > 0; i++ {
		f := &w.channels[i].flights
		last := min(f.nextID(), waiter.first+uint64(len(waiter.call.Claims)))
		for id := max(waiter.first, f.base); id < last; id++ {
			if at := &f.list[id-f.base]; at.waiter == waiter {
				at.waiter = nil
				if waiter.open--; Peer(i) == Leader {
					waiter.leave(at.claim, id)
				} else {
					at.overtaken = !waiter.call.Cancelled
				}
			}
		}
	}
	if i := slices.Index(w.parked, waiter); i >= 0 {
		w.parked = slices.Delete(w.parked, i, i+1)
	}
}

// leave notes an ask whose answer from the leader the call does not wait for.
func (t *Waiter) leave(claim int, id uint64) {
	if t.repeats == nil {
		t.repeats = make([]uint64, len(t.call.Claims))
	}
	t.repeats[claim] = id + 1
}

// waiters lists the calls that wait on a channel and that match.
func (ch *channel) waiters(match func(waiter *Waiter, sent bool) bool) (waiters []*Waiter) {
	var last *Waiter
	for i := ch.flights.head; i < len(ch.flights.list); i++ {
		if waiter := ch.flights.list[i].waiter; waiter != nil && waiter != last {
			if last = waiter; match(waiter, i < ch.flights.sent) {
				waiters = append(waiters, waiter)
			}
		}
	}
	return waiters
}

// release takes the waiting calls off a channel and decides them anew. Calls that
// wait for a commit stay as long as their answers can come.
func (w *Wallet) release(ch *channel, lost bool) {
	// One that was sent may have been charged, so asking again could charge it twice.
	unknown := ch.waiters(func(t *Waiter, sent bool) bool { return lost && sent && t.strict })
	again := ch.waiters(func(t *Waiter, sent bool) bool { return !t.strict || (!sent && !ch.takesAsks()) })
	for _, waiter := range slices.Concat(unknown, again) {
		w.detach(waiter)
	}
	if lost {
		if ch == w.leader() {
			w.endTwins(everyFlight)
		}
		for i := range ch.flights.list {
			ch.flights.list[i].land()
		}
		ch.flights = flights{base: ch.flights.nextID()}
	}
	for _, waiter := range unknown {
		w.giveUp(waiter)
		waiter.finish()
	}
	for _, waiter := range again {
		w.retry(waiter)
	}
}

// takeAsks adds the flights that are not sent yet to a message.
func (w *Wallet) takeAsks(ch *channel, m *wire.ClientMessage) {
	flights := &ch.flights
	unsent := flights.list[flights.sent:]
	n := min(len(unsent), asksPerMessage)
	for n < len(unsent) && unsent[n].waiter != nil && unsent[n].waiter == unsent[n-1].waiter {
		n++ // a call goes in one message
	}
	for i := range n {
		f := &unsent[i]
		refill := f.count == 0 && f.want > 0 && f.generation == w.generation
		if f.waiter == nil && !refill {
			f.land() // its caller has gone
			continue
		}
		f.seq = m.GetSeq()
		ask := wire.Add(&m.Asks)
		ask.Id, ask.More = flights.base+uint64(flights.sent+i), f.waiter != nil && i+1 < n && unsent[i+1].waiter == f.waiter
		f.fill(ask)
		if s := f.rule.shared; s != nil && ch == w.leader() {
			ask.Offered, s.offered = s.offered, 0
		}
	}
	flights.sent += n
	flights.pressing = n < len(unsent)
	flights.trim()
}

func (f *flight) fill(ask *wire.Ask) {
	ask.Rule, ask.Key, ask.Terms, ask.Count, ask.Want = f.rule.ID, f.key, string(f.terms), f.count, f.want
	if f.budget != nil {
		ask.Holding = f.budget.holding()
	}
	if waiter := f.waiter; waiter != nil {
		call := waiter.call
		waiter.sent = true
		ask.Priority, ask.Peek, ask.Usage, ask.Adjustment = call.Priority, call.Peek, waiter.Usage != nil, waiter.Adjustment
		if waiter.repeats != nil {
			ask.Repeats = waiter.repeats[f.claim]
		}
		if call.Patience < limit.Forever && (call.Priority || f.rule.For(f.key, f.terms).MaxWait > 0) {
			ask.Patience = new(call.Patience)
		}
	}
}
