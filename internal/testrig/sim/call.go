package sim

import (
	"slices"
	"time"

	"github.com/sluice/sluice/internal/client/wallet"
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/internal/wire"
)

// strictTimeout is how long a call under a strict rule waits.
const strictTimeout = 2 * time.Second

// Call is one request to all of a client's rules, and what came of it.
type Call struct {
	Client *Client
	// Key is for every rule with `per`, but that Address is for one per address.
	Key, Address string
	Count        int64
	Peek         bool
	// Expired is a call whose deadline passes as soon as it is made.
	Expired bool
	// Lasts is how long the call holds a concurrency slot.
	Lasts time.Duration

	AskedAt, DecidedAt time.Duration
	GoesAt             time.Duration // after any queueing
	RetryAfter         time.Duration
	Decided, Admitted  bool
	Fallback           bool
	StandIn            string // the one that had a part in the fallback, if any
	Unheard            bool   // a leader or a client that it does not hear may have been deciding too
	Unavailable        bool
	Revision           uint64 // in force at the client
}

// Ask makes a call now, unless the client is paused or dead.
func (c *Client) Ask(call Call) *Call {
	w := c.world
	call.Client, call.AskedAt, call.Count, call.Revision = c, w.now, max(call.Count, 1), c.revision
	if c.dead || c.paused() {
		return &call
	}
	if !call.Peek {
		w.Calls = append(w.Calls, &call)
	}
	now := c.clock()
	if only := c.bound[0]; len(c.bound) == 1 && !only.Rule.Keyed() && !call.Peek {
		_, taken := only.Meter.Gate.Take(now, call.Count)
		refused := false
		if !taken {
			_, refused = only.Meter.Gate.Refuse(now, call.Count)
		}
		if taken || refused {
			call.Decided, call.Admitted, call.DecidedAt, call.GoesAt = true, taken, w.now, w.now
			return &call
		}
	}
	asked := &tokens.Call{Patience: limit.Forever, Peek: call.Peek}
	for _, b := range c.bound {
		asked.Claims = append(asked.Claims, tokens.Claim{Rule: b.Rule, Key: call.keyFor(b.Rule), Count: call.Count})
	}
	waiter := new(wallet.Waiter)
	c.decide(asked, waiter, func() { c.conclude(&call, asked, waiter) })
	if call.Expired {
		c.wallet.Hurry(c.clock(), waiter)
		c.sync()
	}
	return &call
}

func (call *Call) keyFor(r *limit.Rule) string {
	switch {
	case !r.Keyed():
		return ""
	case r.Per[0] == "address":
		return call.Address
	}
	return call.Key
}

func (c *Client) decide(call *tokens.Call, waiter *wallet.Waiter, decided func()) {
	defer c.sync()
	if waiter.Notify = decided; c.wallet.Decide(c.clock(), call, waiter) {
		decided()
	} else if waiter.Strict() {
		c.after(strictTimeout, func() {
			if c.wallet.Abandon(c.clock(), waiter, false) {
				decided()
			}
		})
	}
}

func (c *Client) conclude(call *Call, asked *tokens.Call, waiter *wallet.Waiter) {
	now := c.world.now
	call.Decided, call.DecidedAt, call.GoesAt = true, now, now
	call.Admitted, call.Fallback, call.Unavailable = asked.Admitted(), asked.Fallback, asked.Unavailable
	if waiter.StoodIn() {
		call.StandIn = c.wallet.StandingIn()
		call.Unheard = slices.ContainsFunc(c.world.terms, func(l *leader) bool { return !l.over && !l.dead }) ||
			slices.ContainsFunc(c.world.Clients, func(other *Client) bool { return other.Alive() && now < other.muteUntil })
	}
	for _, claim := range asked.Claims {
		call.GoesAt, call.RetryAfter = max(call.GoesAt, now+time.Duration(claim.Wait)), max(call.RetryAfter, time.Duration(claim.RetryAfter))
		if claim.Charged && claim.Rule.Params.Slots() {
			c.after(call.Lasts, func() {
				c.wallet.Give(c.clock(), &claim)
				c.sync()
			})
		}
	}
}

// awaited is a settlement that is not known to be committed yet.
type awaited struct {
	seq       uint64
	committed *bool
}

// Settle records a cost, or a refund, for a key of the client's first rule. What it
// returns turns true once that is acknowledged.
func (c *Client) Settle(key string, n int64, once string) (acknowledged *bool) {
	a := awaited{c.wallet.Record(c.clock(), []tokens.Change{{Rule: c.Rule().ID, Key: key, Count: n}}, once), new(bool)}
	c.wallet.AwaitCommit(a.seq)
	c.awaiting = append(c.awaiting, a)
	c.sync()
	return a.committed
}

// Adjust changes a key of the client's first rule, and says whether that was acknowledged.
func (c *Client) Adjust(key string, a limit.Adjustment, once string, done func(acknowledged bool)) {
	waiter := &wallet.Waiter{Usage: make([]limit.Usage, 1), Adjustment: &wire.Adjustment{Kind: uint32(a.Kind), Amount: a.Amount, Once: once}}
	call := &tokens.Call{Claims: []tokens.Claim{{Rule: c.Rule(), Key: key}}, Patience: limit.Forever, Peek: true}
	c.decide(call, waiter, func() { done(!call.Unavailable && waiter.Error == "") })
}

// Usage looks at a key of the client's first rule. The answer is there within the timeout.
func (c *Client) Usage(key string) *limit.Usage {
	waiter := &wallet.Waiter{Usage: make([]limit.Usage, 1)}
	c.decide(&tokens.Call{Claims: []tokens.Claim{{Rule: c.Rule(), Key: key}}, Patience: limit.Forever, Peek: true}, waiter, func() {})
	return &waiter.Usage[0]
}

// Offer makes calls at random instants for the rest of the client's life, at
// the rate per second that the function gives for each.
func (c *Client) Offer(rate func() float64, call func() Call) {
	const idle = 20 * time.Millisecond
	w := c.world
	var next func()
	next = func() {
		if c.dead {
			return
		}
		// Gaps have no memory, so a long one can be cut short to look at the rate again.
		gap := w.Rand.ExpFloat64() / rate() * float64(time.Second)
		if gap > float64(idle) {
			w.After(idle, next)
			return
		}
		w.After(time.Duration(gap), func() {
			c.Ask(call())
			next()
		})
	}
	next()
}
