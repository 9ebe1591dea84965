package limit

import "sync/atomic"

// Gate lets callers decide on one budget without its lock. The budget's owner
// opens it with tokens that are certain to be there, or bars it for as long as
// a refusal is certain, and learns what happened when it shuts the gate.
//
// Take, Has and Refuse are safe for concurrent use. The other methods need
// the owner's lock.
type Gate struct {
	openUntil   atomic.Int64
	beyond      atomic.Int64 // tokens that remain besides those in the gate
	barredUntil atomic.Int64
	barredFrom  atomic.Int64 // the smallest count refused
	retryAt     atomic.Int64

	// What callers write has its own cache line, so that reading the rest stays cheap.
	_       [56]byte
	left    atomic.Int64
	refused atomic.Int64
	_       [48]byte

	opened int64 // how many tokens Open put in
}

// Take takes n tokens if the gate has them.
func (g *Gate) Take(now, n int64) (remaining int64, ok bool) {
	if now >= g.openUntil.Load() {
		return 0, false
	}
	if n == 1 {
		// Going below zero is harmless, and an add never has to be tried again.
		left := g.left.Add(-1)
		return left + g.beyond.Load(), left >= 0
	}
	for {
		left := g.left.Load()
		if left < n {
			return 0, false
		}
		if g.left.CompareAndSwap(left, left-n) {
			return left - n + g.beyond.Load(), true
		}
	}
}

// Has reports that Take would give n tokens.
func (g *Gate) Has(now, n int64) bool { return now < g.openUntil.Load() && g.left.Load() >= n }

// Refuse refuses n tokens, and counts them, if the gate is barred to as many.
func (g *Gate) Refuse(now, n int64) (retryAfter int64, refused bool) {
	if now >= g.barredUntil.Load() || n < g.barredFrom.Load() {
		return 0, false
	}
	g.refused.Add(n)
	return max(g.retryAt.Load()-now, 0), true
}

// Open puts n tokens in a shut gate, good until an instant.
func (g *Gate) Open(n, beyond, until int64) {
	g.opened = n
	g.beyond.Store(beyond)
	g.left.Store(n)
	g.openUntil.Store(until)
}

// Bar makes a shut gate refuse counts of from or more until an instant.
func (g *Gate) Bar(from, until, retryAt int64) {
	g.barredFrom.Store(from)
	g.retryAt.Store(retryAt)
	g.barredUntil.Store(until)
}

// Shut sends callers back to the owner, and returns the tokens that were taken
// and refused since the last time.
func (g *Gate) Shut() (taken, refused int64) {
	if g.opened > 0 {
		g.openUntil.Store(0)
		taken, g.opened = g.opened-max(g.left.Swap(0), 0), 0
	}
	if g.barredUntil.Load() != 0 {
		g.barredUntil.Store(0)
	}
	if g.refused.Load() != 0 {
		refused = g.refused.Swap(0)
	}
	return taken, refused
}
