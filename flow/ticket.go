package flow

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/guard/breaker"
	"github.com/sluice/sluice/internal/guard/system"
)

// ticket is what an admitted request holds until it ends or is cancelled.
type ticket struct {
	controller *Controller
	at, count  int64 // count is what system protection was told
	passes     []pass
	system     *system.Guard

	mu               sync.Mutex
	claims           []claim
	ended, cancelled bool
}

type pass struct {
	circuit *circuit
	breaker.Pass
}

// passGuards asks the lists, system protection and breakers. It returns a ticket
// if one of them has to hear how the request ends.
func (c *Controller) passGuards(x *index, s *selection, req *Request, count int64, peek bool, d *Decision) (*ticket, bool) {
	for _, a := range s.access {
		if !a.admits(req) {
			d.refuse(ReasonAccess, a.Name, 0)
			tally(&c.accessRefused, count, peek)
			return nil, false
		}
	}
	guarded := x.system != nil && !req.Outbound
	if !guarded && len(s.breakers) == 0 {
		return nil, true
	}
	var t *ticket
	if !peek {
		t = &ticket{controller: c, at: d.at, count: count}
	}
	if guarded {
		if cause, ok := t.enter(x.system, d.at, count); !ok {
			d.refuse(ReasonSystem, cause, 0)
			tally(&c.systemRefused, count, peek)
			return nil, false
		}
	}
	for _, group := range s.breakers {
		circuit := group.circuit(req.Resource, d.at)
		if retryAfter, ok := t.pass(circuit, d.at); !ok {
			t.cancel()
			d.refuse(ReasonBreaker, group.name, retryAfter)
			tally(&circuit.refused, count, peek)
			return nil, false
		}
	}
	return t, true
}

func tally(counter *atomic.Uint64, count int64, peek bool) {
	if !peek {
		counter.Add(uint64(count))
	}
}

// enter passes system protection. With no ticket it only looks.
func (t *ticket) enter(guard *system.Guard, now, count int64) (cause string, ok bool) {
	if t == nil {
		return guard.Peek(now, count)
	}
	if cause, ok = guard.Enter(now, count); ok {
		t.system = guard
	}
	return cause, ok
}

// pass passes a breaker. With no ticket it only looks.
func (t *ticket) pass(c *circuit, now int64) (retryAfter time.Duration, ok bool) {
	if t == nil {
		return c.Peek(now)
	}
	p, retryAfter, ok := c.Allow(now)
	if ok {
		c.calls.Add(1)
		t.passes = append(t.passes, pass{c, p})
	}
	return retryAfter, ok
}

// end frees the slots, and on a cancellation the tokens too. It reports whether the
// ticket was still open.
func (t *ticket) end(cancel bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended {
		return false
	}
	t.ended, t.cancelled = true, cancel
	t.controller.giveBack(t.claims, !cancel)
	return true
}

// finish frees what the request held, and reports whether it was still open.
func (t *ticket) finish(began int64, known, failed bool) bool {
	if !t.end(false) {
		return false
	}
	if len(t.passes) == 0 && t.system == nil {
		return true
	}
	now := t.controller.clock()
	took := time.Duration(max(0, now-began))
	for _, p := range t.passes {
		if known {
			p.circuit.Done(p.Pass, now, took, failed)
		} else {
			p.circuit.Abandon(p.Pass)
		}
		p.circuit.calls.Add(-1)
	}
	switch {
	case t.system == nil:
	case known:
		t.system.Done(now, took)
	default:
		t.system.Abandon(t.at, 0) // it leaves, and its tokens stay counted
	}
	return true
}

// cancel undoes the request, if there is a ticket.
func (t *ticket) cancel() {
	if t == nil || !t.end(true) {
		return
	}
	for _, p := range t.passes {
		p.circuit.Abandon(p.Pass)
		p.circuit.calls.Add(-1)
	}
	if t.system != nil {
		t.system.Abandon(t.at, t.count)
	}
}
