// Package tokens is the seam between a flow controller and whatever gives it
// tokens for cluster rules. It lets the two meet without the controller knowing
// of a network, and without either side exporting more than users need.
package tokens

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/limit"
)

// ErrNoOutcome makes a decision's Done free its slots without telling
// breakers anything. A front door never learns how the call went.
var ErrNoOutcome = errors.New("the outcome of the call is not known")

// Source decides cluster rules. Its methods are called concurrently.
type Source interface {
	// Bind replaces the cluster rules. The source owns their gates.
	Bind(rules []Bound)
	// Await waits for the first rules, unless the server is known to be away.
	Await(ctx context.Context)
	// Take decides a call's claims, and charges all of them or none.
	Take(ctx context.Context, now int64, call *Call)
	// Give returns the tokens, or frees the slots, of a charged claim.
	Give(claim Claim)
	// Settle brings the meters up to date and describes the connection.
	Settle() Status
}

// Status describes a source's connection.
type Status struct {
	Leader         string
	StandIn        string
	Revision       uint64
	Fallback       bool
	FallbackReason string
	OverrideLeft   time.Duration
	Clients        int
	Messages       uint64
	LostRecords    uint64
}

// Bound is a cluster rule and its meter.
type Bound struct {
	Rule  *limit.Rule
	Meter *Meter
}

// Meter counts the tokens of one rule, through its edits. Whoever shuts the
// gate adds what passed through it.
type Meter struct {
	Gate limit.Gate

	Admitted, Refused, Queued, ShadowRefused, Fallback, Overflow atomic.Uint64
	Keys                                                         atomic.Int64

	// OnShadowRefusal, if set, is told the key of each refusal that RefuseShadow counts.
	OnShadowRefusal func(key string, n uint64, now int64)
}

// RefuseShadow counts the refusal of a pending claim.
func (m *Meter) RefuseShadow(c *Claim, now int64) {
	n := uint64(max(c.Count, 1))
	m.ShadowRefused.Add(n)
	if m.OnShadowRefusal != nil {
		m.OnShadowRefusal(c.Key, n, now)
	}
}

// Shut shuts the gate and counts what it decided.
func (m *Meter) Shut() (taken, refused int64) {
	taken, refused = m.Gate.Shut()
	if taken > 0 {
		m.Admitted.Add(uint64(taken))
	}
	if refused > 0 {
		m.Refused.Add(uint64(refused))
	}
	return taken, refused
}

// Call asks for tokens from several budgets, all or none.
type Call struct {
	Claims   []Claim
	Count    int64
	Patience int64 // the longest the caller will queue
	Priority bool
	Peek     bool // decide, and charge nothing

	Fallback    bool // it was decided without the leader
	Unavailable bool // it was refused for want of the leader
	Cancelled   bool // the context was cancelled first
}

// Claim is one budget's part in a call.
type Claim struct {
	Rule  *limit.Rule
	Key   string
	Terms limit.Terms
	Count int64 // 0 needs something left, and spends nothing

	limit.Verdict
	Charged bool
	At      int64 // when the tokens are used
	Stamp   int64 // the same on the ledger's clock, or 0 if the ledger did not grant them

	// Pending is set on a shadow rule's claim that was let go before its verdict
	// was known. The source counts that verdict in the rule's meter.
	Pending *Pending
}

// Pending is a claim that is decided without its caller. Only the source touches it.
type Pending struct {
	Call
	Decided bool
	Given   bool // the caller has given the claim back
}

// Vetoes reports a claim that refuses its call. A shadow rule never does.
func (c *Claim) Vetoes() bool { return !c.OK && !c.Rule.Shadow }

// Admitted reports that nothing refuses the call.
func (c *Call) Admitted() bool {
	for i := range c.Claims {
		if c.Claims[i].Vetoes() {
			return false
		}
	}
	return !c.Cancelled
}

// NewClock returns a clock of Unix nanoseconds that reads the wall clock once
// and is monotonic from then on.
func NewClock() func() int64 {
	origin := time.Now()
	base := origin.UnixNano()
	return func() int64 { return base + int64(time.Since(origin)) }
}
