// Package flow decides whether a request may go on.
//
// A [Controller] matches each [Request] to the rules of a set and returns a
// [Decision]. One made by [New] keeps every budget in this process. One from
// package tokenclient or tokenserver keeps cluster rules for the whole fleet,
// and is used in the same way.
//
// All rules that match a request must admit it, and a refused request spends
// nothing in any of them. A resource with no rule is admitted and gets no state.
package flow

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/rules"
)

// Controller enforces a rule set. It is safe for concurrent use, starts no
// goroutine and needs no closing.
type Controller struct {
	current atomic.Pointer[index]
	clock   func() int64
	wiring  tokens.Wiring
	calls   sync.Pool // of *tokens.Call

	systemRefused, accessRefused atomic.Uint64
	uncovered

	mu       sync.Mutex // serialises changes of rules
	base     *index
	override *index // in force while it is not nil
	serial   uint64 // of the newest ruleState
}

// Option is how Sluice's own packages connect a controller to a cluster or a
// virtual clock. Applications pass none.
type Option func(*tokens.Wiring)

// New returns a controller that is a fleet of one. A nil set has no rules. The
// set is copied, and an invalid one is refused whole.
func New(set *rules.Set, opts ...Option) (*Controller, error) {
	c := &Controller{base: &index{}}
	c.calls.New = func() any { return new(tokens.Call) }
	for _, opt := range opts {
		opt(&c.wiring)
	}
	if c.clock = c.wiring.Clock; c.clock == nil {
		c.clock = tokens.NewClock()
	}
	if err := (feed{c}).Set(set, c.wiring.Clients, c.wiring.Source != nil); err != nil {
		return nil, err
	}
	if c.wiring.Attach != nil {
		c.wiring.Attach(feed{c})
	}
	return c, nil
}

// Update replaces the rules at one instant. A rule that keeps its name keeps what
// was spent and how warm it is. After an error the old rules stay. It is an error
// on a controller that a cluster feeds: push the rules to the cluster instead.
func (c *Controller) Update(set *rules.Set) error {
	if c.wiring.Source != nil {
		return errors.New("flow: this controller gets its rules from a cluster: use PushRules")
	}
	return feed{c}.Set(set, c.wiring.Clients, false)
}

// Rules returns a copy of the rules in force, with every default filled in.
func (c *Controller) Rules() *rules.Set {
	set, _ := c.current.Load().set.Resolved() // it is valid: it was resolved before
	return set
}

// Acquire decides a request, and waits where a rule queues. A wait that would
// pass ctx's deadline is refused at once and spends nothing. If ctx ends during
// the wait, the request is refused and its place given back where later callers allow.
//
// Trouble with the token server is never a refusal by itself: the rule's fallback
// decides, after at most the client's timeout or ctx's deadline.
func (c *Controller) Acquire(ctx context.Context, req Request) (d Decision) {
	c.decide(ctx, &req, style{deadline: true}, &d)
	if d.Wait > 0 {
		d.sleep(ctx)
	}
	return d
}

// Reserve is [Controller.Acquire] without the waiting: the caller goes on after
// the decision's Wait, or calls its Cancel. Ctx bounds only the wait for a server.
func (c *Controller) Reserve(ctx context.Context, req Request) (d Decision) {
	c.decide(ctx, &req, style{undoable: true}, &d)
	return d
}

// Try admits a request only if it need not queue.
func (c *Controller) Try(ctx context.Context, req Request) (d Decision) {
	c.decide(ctx, &req, style{hurried: true}, &d)
	return d
}

// Peek tells what [Controller.Reserve] would decide, and spends nothing.
func (c *Controller) Peek(ctx context.Context, req Request) (d Decision) {
	c.decide(ctx, &req, style{peek: true}, &d)
	return d
}

// TryAll is [Controller.Try] for requests that stand or fall together. Each
// decision says whether its request fitted; unless all did, none is charged.
func (c *Controller) TryAll(ctx context.Context, reqs []Request) []Decision {
	decisions := make([]Decision, len(reqs))
	how := style{hurried: true, undoable: true, tentative: true}
	for i := range reqs {
		c.decide(ctx, &reqs[i], how, &decisions[i])
		if !decisions[i].Allowed {
			how = style{peek: true, hurried: true}
		}
	}
	for i := len(decisions) - 1; i >= 0; i-- {
		if d := &decisions[i]; how.peek {
			d.Cancel()
		} else if d.ticket != nil {
			count(d.ticket.claims, d.ticket.count, d)
		}
	}
	return decisions
}

// Do runs a function if [Controller.Acquire] admits the request, and reports its
// outcome, a panic included, to the decision's Done. Otherwise it returns what
// refused returns, or the decision's Err if refused is nil.
func (c *Controller) Do(ctx context.Context, req Request, run func(context.Context) error, refused func(Decision) error) error {
	d := c.Acquire(ctx, req)
	if !d.Allowed {
		if refused == nil {
			return d.Err()
		}
		return refused(d)
	}
	err := errPanicked
	defer func() { d.Done(err) }()
	err = run(ctx)
	return err
}

var errPanicked = errors.New("the function panicked")

// style is what sets the ways of asking apart.
type style struct {
	peek      bool // spend nothing
	hurried   bool // never queue
	deadline  bool // queue only until the context's deadline
	undoable  bool // the decision can be cancelled
	tentative bool // an admission may yet be undone, so the caller counts it
}

// patience is the longest a caller will queue.
func (s style) patience(ctx context.Context) int64 {
	if s.hurried {
		return 0
	}
	if s.deadline {
		if deadline, ok := ctx.Deadline(); ok {
			return max(0, int64(time.Until(deadline)))
		}
	}
	return limit.Forever
}
