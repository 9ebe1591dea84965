package sim

import (
	"time"

	"github.com/sluice/sluice/internal/client/wallet"
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
)

// strictTimeout is how long a call under a strict rule waits.
const strictTimeout = 2 * time.Second

// Call is one request to all of a client's rules, and what came of it.
type Call struct {
	Client *Client
	Key    string
	Count  int64
	// Lasts is how long the call holds a concurrency slot.
	Lasts time.Duration

	AskedAt, DecidedAt time.Duration
	GoesAt             time.Duration // after any queueing
	Decided, Admitted  bool
	Fallback           bool
	Unavailable        bool
}

// Ask makes a call now, unless the client is paused or dead.
func (c *Client) Ask(call Call) *Call {
	w := c.world
	call.Client, call.AskedAt, call.Count = c, w.now, max(call.Count, 1)
	if c.dead || c.paused() {
		return &call
	}
	w.Calls = append(w.Calls, &call)
	now := c.clock()
	if only := c.bound[0]; len(c.bound) == 1 && !only.Rule.Keyed() {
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
	asked := &tokens.Call{Count: call.Count, Patience: limit.Forever}
	for _, b := range c.bound {
		claim := tokens.Claim{Rule: b.Rule}
		if b.Rule.Keyed() {
			claim.Key = call.Key
		}
		asked.Claims = append(asked.Claims, claim)
	}
	defer c.sync()
	if c.wallet.Decide(now, asked) {
		c.conclude(&call, asked)
		return &call
	}
	waiter := &wallet.Waiter{Notify: func() { c.conclude(&call, asked) }}
	if c.wallet.Enqueue(asked, waiter); waiter.Strict() {
		c.after(strictTimeout, func() {
			if c.wallet.Abandon(c.clock(), waiter, false) {
				c.conclude(&call, asked)
			}
		})
	}
	return &call
}

func (c *Client) conclude(call *Call, asked *tokens.Call) {
	now := c.world.now
	call.Decided, call.DecidedAt, call.GoesAt = true, now, now
	call.Admitted, call.Fallback, call.Unavailable = asked.Admitted(), asked.Fallback, asked.Unavailable
	for _, claim := range asked.Claims {
		call.GoesAt = max(call.GoesAt, now+time.Duration(claim.Wait))
		if claim.Charged && claim.Rule.Params.Slots() {
			c.after(call.Lasts, func() {
				c.wallet.Give(c.clock(), &claim, call.Count)
				c.sync()
			})
		}
	}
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
