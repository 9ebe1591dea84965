package ledger

import (
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/wire"
)

const (
	// longestHold is the longest a client repeats a refusal by itself, and
	// shortHold the longest if the cause may go away sooner than the budget says.
	longestHold = second
	shortHold   = 100 * millisecond
	// slotHold spaces the asks of a busy client for slots, which free up unforeseeably.
	slotHold = 2 * millisecond
	// gatherHold is how long a busy client is told to let tokens gather, so that it
	// comes back for a lease and not for each token as it frees up.
	gatherHold = 40 * millisecond
)

// claim is one ask while it is being answered.
type claim struct {
	ask     *wire.Ask
	answer  *wire.Answer
	account *account // nil if the rule is unknown
	key     string
	limiter limit.Limiter
	params  *limit.Params
	keep    int64
	count   int64
	unsure  bool // it was refused for the sake of other clients, which may change
}

// answerAll answers the calls of one message.
func (l *Ledger) answerAll(st *Stream, asks []*wire.Ask) {
	answers := make([]wire.Answer, len(asks))
	var buffer [4]claim
	call := buffer[:0]
	for i, ask := range asks {
		call = append(call, claim{ask: ask, answer: &answers[i]})
		if !ask.GetMore() || i == len(asks)-1 {
			l.answerCall(st, call)
			call = call[:0]
		}
	}
}

// answerCall charges all the claims of a call, or none.
func (l *Ledger) answerCall(st *Stream, call []claim) {
	s := st.session
	admitted := true
	for i := range call {
		c := &call[i]
		c.answer.Id = c.ask.GetId()
		p := s.book.pools[c.ask.GetRule()]
		if p == nil {
			// It was removed just now, and the client is about to hear.
			c.answer.Ok, c.answer.Remaining = true, -1
			continue
		}
		c.account, c.count = p.account(s), bounded(c.ask.GetCount())
		c.account.offer(bounded(c.ask.GetOffered()))
		c.limiter, c.key = p.open(c.ask.GetKey())
		c.params, c.keep = p.terms(c.key)
		p.keepPlaces(c.limiter, c.params)
		if c.count > 0 {
			c.judge()
			admitted = admitted && (c.answer.Ok || p.rule().Shadow)
		}
	}
	commit := false
	for i := range call {
		if c := &call[i]; c.account != nil {
			p := c.account.pool
			if len(call) > 1 {
				c.limiter, c.key = p.open(c.key) // opening a later key may have swept it
			}
			c.conclude(admitted)
			// A refusal waits too: the tokens that cause it might yet be lost.
			commit = commit || (p.rule().Strict && p.changedIn > l.committed)
		}
	}
	for i := range call {
		if commit {
			l.deferred = append(l.deferred, deferred{st, call[i].answer})
			l.urgent = true
		} else {
			st.answers = append(st.answers, call[i].answer)
		}
	}
}

// check judges a count by the budget, what is kept aside, and the client's fair part.
func (c *claim) check(count int64, priority bool) limit.Verdict {
	a := c.account
	p, now := a.pool, a.pool.now()
	v := c.limiter.Check(c.params, now, limit.Ask{Count: count, Keep: c.keep, Priority: priority})
	if !v.OK {
		if c.keep > 0 || c.params != p.rule().For(c.key, "") {
			c.unsure = true
			// What is kept aside is free again when the hold ends, if not sooner.
			whole := c.limiter.Check(p.rule().For(c.key, ""), now, limit.Ask{Count: count})
			v.RetryAfter = max(whole.RetryAfter, min(v.RetryAfter, p.book.ledger.config.Hold))
			v.Remaining = max(0, v.Remaining-c.keep)
		}
		return v
	}
	// One call may be larger than a fair part. It passes if the client has used nothing.
	if fair := p.fairRoom(a, c.params, v.Remaining+count); count > fair && !priority && (count <= a.most || a.usedNow() > 0) {
		c.unsure = true
		v = limit.Verdict{RetryAfter: gatherHold, Remaining: max(fair, 0)}
		if at, ok := a.used.Oldest(count - fair); ok && c.params.Windowed() {
			v.RetryAfter = at + c.params.Window - now
		} else if !c.params.Windowed() {
			v.RetryAfter = min(gatherHold, int64(c.params.Burst()/20*c.params.Interval()))
		}
	}
	return v
}

func (c *claim) judge() {
	v := c.check(c.count, c.ask.GetPriority())
	if c.ask.Patience != nil && !c.account.pool.rule().Shadow {
		v = v.Within(c.ask.GetPatience())
	}
	c.answer.Ok, c.answer.Late, c.answer.Wait = v.OK, v.Late, v.Wait
	c.answer.RetryAfter, c.answer.Remaining = v.RetryAfter, v.Remaining
	if !v.OK && !v.Late {
		c.hold(c.count, v)
	}
}

// conclude charges a claim whose call was admitted, and adds its lease.
func (c *claim) conclude(admitted bool) {
	a, answer := c.account, c.answer
	p, now := a.pool, a.pool.now()
	if admitted && !c.ask.GetPeek() {
		if answer.Ok {
			c.limiter.Spend(c.params, now, c.count, answer.Wait)
			answer.Charged, answer.At = true, now+answer.Wait
			if c.params.Slots() {
				a.session.hold(p, c.key, c.count)
			}
			a.spend(c.key, answer.At, c.count)
		}
		if c.ask.GetWant() > 0 && (answer.Ok || c.count == 0) {
			c.lease()
		}
		p.settleOverdraft(answer.Remaining - c.keep)
	}
	answer.Warmth = limit.Warmth(c.limiter, c.params, now)
}

// hold tells the client how long a refusal of the given count stands.
func (c *claim) hold(count int64, v limit.Verdict) {
	p, busy := c.account.pool, c.ask.GetWant() > 0
	hold := min(v.RetryAfter, longestHold)
	switch {
	case c.params.Slots() && busy:
		hold = slotHold
	case c.params.Slots() || c.params.Count <= 0:
	case busy && c.params.Windowed():
		// Tokens taken late free up late, so a window can afford only a little.
		hold = max(hold, min(c.params.Window/200, gatherHold))
	case busy && c.params.Count >= 1/leasePart:
		hold = max(hold, min(int64((c.params.Burst()-1)/4*c.params.Interval()), gatherHold))
	}
	if c.unsure {
		hold = min(hold, shortHold)
	}
	if h := p.leases[c.key]; h != nil && h.outstanding(p.now(), c.account.session) > 0 {
		hold = min(hold, leaseLife) // some may be given back
	}
	c.answer.Hold, c.answer.HoldFrom, c.answer.RetryAfter = hold, count, v.RetryAfter
}

// deferred is an answer that waits for a commit.
type deferred struct {
	stream *Stream
	answer *wire.Answer
}
