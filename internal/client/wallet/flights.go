package wallet

import (
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/wire"
)

// asksPerMessage keeps a message small enough for the leader to answer promptly.
const asksPerMessage = 4096

// flight is one ask, from when it is queued until it is answered.
type flight struct {
	line       *line // nil once answered
	waiter     *Waiter
	claim      int // in the waiter's call
	count      int64
	want       int64
	askedAt    int64
	seq        uint64 // of the message that carried it
	generation uint32
	// riding: a lease is on its way and will likely serve this caller, so the ask
	// is no reason for a message.
	riding bool
}

// flights are the asks of the present stream, in the order of their ids.
type flights struct {
	list []flight
	head int    // those before it are answered
	sent int    // those from it on are still queued
	base uint64 // the id of list[0]

	pressing bool // a queued ask is not riding
}

func (f *flights) nextID() uint64 { return f.base + uint64(len(f.list)) }

func (f *flights) queued() []flight { return f.list[f.sent:] }

// find returns the flight that an answer is for, or nil.
func (f *flights) find(id uint64) *flight {
	if i := id - f.base; id >= f.base && i < uint64(f.sent) && f.list[i].line != nil {
		return &f.list[i]
	}
	return nil
}

// detach lets the asks of a call go on without it.
func (f *flights) detach(waiter *Waiter) {
	for id := max(waiter.first, f.base); waiter.open > 0 && id < f.nextID(); id++ {
		if at := &f.list[id-f.base]; at.waiter == waiter {
			at.waiter = nil
			waiter.open--
		}
	}
}

// land ends a flight.
func (f *flight) land() {
	f.line.flights--
	if f.want > 0 {
		f.line.refilling = false
	}
	*f = flight{}
}

// trim forgets the answered flights at the front.
func (f *flights) trim() {
	for f.head < f.sent && f.list[f.head].line == nil {
		f.head++
	}
	if f.head > len(f.list)/2 {
		n := copy(f.list, f.list[f.head:])
		clear(f.list[n:])
		f.list, f.base, f.sent, f.head = f.list[:n], f.base+uint64(f.head), f.sent-f.head, 0
	}
}

func (w *Wallet) launch(f flight) {
	if f.askedAt, f.generation = w.now, w.generation; f.waiter != nil && !f.waiter.strict {
		f.askedAt = f.waiter.deadline - w.config.Timeout // it may have been parked first
	}
	f.line.flights++
	f.line.refilling = f.line.refilling || f.want > 0
	w.flights.list = append(w.flights.list, f)
	w.flights.pressing = w.flights.pressing || !f.riding
}

// dismount decides the callers that were riding on a lease that has now been
// answered. Those it does not serve ask for themselves.
func (w *Wallet) dismount(l *line) {
	for i := w.flights.sent; i < len(w.flights.list); i++ {
		f := &w.flights.list[i]
		if f.line != l || !f.riding || f.waiter == nil {
			continue
		}
		waiter := f.waiter
		var buffer [1]*line
		if lines := w.open(waiter.call, buffer[:0]); w.decideLeased(waiter.call, lines) {
			w.flights.list[i].land() // deciding may have moved the list
			waiter.call = nil
			waiter.Notify()
			continue
		}
		f.riding, w.flights.pressing = false, true
		if !l.refilling {
			f.want = max(0, l.demand.want(f.count)-l.holding())
			l.refilling = f.want > 0
		}
	}
}

// takeAsks turns queued flights into asks, and returns when the first caller
// among them began to wait.
func (w *Wallet) takeAsks(seq uint64) (asks []*wire.Ask, askedAt int64) {
	queued := w.flights.queued()
	n := min(len(queued), asksPerMessage)
	for n < len(queued) && queued[n].waiter != nil && queued[n].waiter == queued[n-1].waiter {
		n++ // a call goes in one message
	}
	slab := make([]wire.Ask, n)
	asks, askedAt = make([]*wire.Ask, 0, n), unset
	for i := range n {
		f := &queued[i]
		if f.line == nil {
			continue
		}
		if f.waiter == nil && (f.count > 0 || f.generation != w.generation) {
			f.land() // its caller has gone
			continue
		}
		f.seq = seq
		ask, a := &slab[i], f.line.account
		ask.Id, ask.Rule, ask.Key = w.flights.base+uint64(w.flights.sent+i), a.rule.ID, f.line.key
		ask.Count, ask.Want, ask.Holding, ask.Offered = f.count, f.want, f.line.holding(), a.offered
		a.offered = 0
		if f.waiter != nil {
			call := f.waiter.call
			ask.Priority, ask.Peek = call.Priority, call.Peek
			ask.More = i+1 < n && queued[i+1].waiter == f.waiter
			if call.Patience < limit.Forever {
				ask.Patience = new(call.Patience)
			}
			askedAt = min(askedAt, f.askedAt)
		}
		asks = append(asks, ask)
	}
	w.flights.sent += n
	w.flights.pressing = n < len(queued)
	w.flights.trim()
	return asks, askedAt
}

// answer applies the leader's answer to one ask.
func (w *Wallet) answer(answer *wire.Answer) {
	found := w.flights.find(answer.GetId())
	if found == nil {
		return
	}
	f, l := *found, found.line
	found.land()
	w.settle(l.account)
	w.hear(&f, answer)
	if f.waiter != nil {
		w.deliver(&f, answer)
	} else if answer.GetCharged() {
		w.returnLate(&f, answer)
	}
	if f.want > 0 && w.live() {
		l.leasing = answer.GetLease() != nil || answer.GetHold() > 0
		w.dismount(l)
	}
	w.settle(l.account)
	w.arm(l.account)
}

// deliver passes an answer to the call that waits for it.
func (w *Wallet) deliver(f *flight, answer *wire.Answer) {
	l := f.line
	c := &f.waiter.call.Claims[f.claim]
	c.Verdict = limit.Verdict{
		OK: answer.GetOk(), Late: answer.GetLate(), Wait: answer.GetWait(), RetryAfter: answer.GetRetryAfter(),
		Remaining: answer.GetRemaining() + answer.GetLease().GetCount(),
	}
	if answer.GetCharged() {
		c.Charged, c.At, c.Stamp = true, w.now+c.Wait, answer.GetAt()
		w.admit(l, c.At, f.count)
	}
	if f.waiter.open--; f.waiter.open == 0 {
		w.finish(f.waiter, l)
	}
}

// hear takes from an answer what outlasts its call: the grant as something to
// tell a later leader, the lease, the refusal and the state of the budget.
func (w *Wallet) hear(f *flight, answer *wire.Answer) {
	l, grant := f.line, answer.GetLease()
	l.remaining, l.fallback = max(0, answer.GetRemaining()), nil
	if answer.GetWarmth() > 0 {
		l.warmth = answer.GetWarmth()
	}
	if l.account.only == nil {
		l.known, l.heardAt, l.heard, l.since = true, w.now, l.remaining, l.unreported.Sum()
	}
	if answer.GetCharged() {
		w.granted(f, answer.GetAt(), f.count)
	}
	if grant.GetCount() > 0 {
		w.granted(f, grant.GetAt(), grant.GetCount())
	}
	if f.generation != w.generation || !w.live() {
		w.giveBack(l, grant.GetAt(), grant.GetCount())
		return
	}
	if grant.GetCount() > 0 {
		w.addLease(l, lease{
			left: grant.GetCount(), next: w.now + grant.GetWait(), spacing: grant.GetSpacing(),
			expiry: f.askedAt + grant.GetLife(), stamp: grant.GetAt(),
		}, f.want)
	}
	// An ask that was sent meanwhile must not cut a longer refusal short.
	until := f.askedAt + answer.GetHold()
	if answer.GetHold() > 0 && (!w.refuses(l, answer.GetHoldFrom()) || until > l.refusal.until) {
		l.refusal = refusal{generation: w.generation, from: answer.GetHoldFrom(), until: until, retryAt: max(until, w.now+answer.GetRetryAfter())}
		w.activate(l.account)
	}
}

func (w *Wallet) granted(f *flight, stamp, n int64) {
	a := f.line.account
	if a.only != nil {
		f.line.since += n
	}
	if a.rule.Durable && !a.rule.Strict {
		w.journal.keep(record{line: f.line, count: n, stamp: stamp, seq: f.seq})
	}
}

// returnLate gives back a grant whose caller was decided without it.
func (w *Wallet) returnLate(f *flight, answer *wire.Answer) {
	if f.line.params().Slots() {
		w.journal.add(record{line: f.line, count: -f.count}, true)
		return
	}
	w.giveBack(f.line, answer.GetAt(), f.count)
}

// finish completes a call whose asks are all answered; last is the line of one.
func (w *Wallet) finish(waiter *Waiter, last *line) {
	call := waiter.call
	waiter.call = nil
	// The tokens it was refused may be in a lease that this client got meanwhile.
	if len(call.Claims) == 1 && !call.Claims[0].OK && w.live() && len(last.leases) > 0 {
		refused := call.Claims[0]
		var buffer [1]*line
		lines := w.open(call, buffer[:0])
		if !w.decideLeased(call, lines) {
			call.Claims[0] = refused
		}
	}
	if len(call.Claims) > 1 && !call.Admitted() {
		// The leader charges the others if it knows the rule that refuses as a shadow.
		for i := range call.Claims {
			if c := &call.Claims[i]; c.Charged {
				c.Charged = false
				w.Give(w.now, c, call.Count)
			}
		}
	}
	waiter.Notify()
}

// release takes the waiting calls off their asks and decides them anew. Calls
// under a strict rule that were sent stay, unless the stream is lost.
func (w *Wallet) release(lost bool) {
	var waiters []*Waiter
	for i := w.flights.head; i < len(w.flights.list); i++ {
		f := &w.flights.list[i]
		waiter := f.waiter
		if waiter == nil {
			continue
		}
		sentStrict := waiter.strict && i < w.flights.sent
		if !lost && (sentStrict || (waiter.strict && w.stream.takesAsks())) {
			continue
		}
		w.flights.detach(waiter)
		if sentStrict {
			// It may have been charged, so asking again could charge it twice.
			w.giveUp(waiter)
			waiter.Notify()
		} else {
			waiters = append(waiters, waiter)
		}
	}
	if lost {
		for i := range w.flights.list {
			if f := &w.flights.list[i]; f.line != nil {
				f.land()
			}
		}
		w.flights = flights{base: w.flights.nextID()}
	}
	for _, waiter := range waiters {
		w.retry(waiter)
	}
}
