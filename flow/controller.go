// Package flow decides whether a request may go on.
//
// A [Controller] matches each [Request] to the rules of a set and returns a
// [Decision]. One made by [New] keeps every budget in this process. One from
// package tokenclient or tokenserver keeps cluster rules for the whole fleet,
// and is used in the same way.
//
// All rules that match a request must admit it, and a refused request spends
// nothing in any of them. A resource with no rule is admitted and gets no state.
//
//	set, err := rules.Parse([]byte(`rules: [{resource: login, per: user, limit: 5/m}]`))
//	...
//	ctl, err := flow.New(set)
//	...
//	d := ctl.Acquire(ctx, flow.Request{Resource: "login", Labels: map[string]string{"user": name}})
//	if !d.Allowed {
//		return d.Err() // d.Reason says why, and d.RetryAfter when to come back
//	}
//	defer d.Done(nil)
//
// # Ways to ask
//
// Most rules admit or refuse at once, and then the first three ways do the same. Where a
// rule queues, [Controller.Acquire] waits, [Controller.Try] refuses, and
// [Controller.Reserve] leaves the waiting to the caller.
// [Controller.Do] wraps a function in Acquire and Done, [Controller.TryAll] admits
// several requests or none, and [Controller.Peek] spends nothing.
//
// # Quotas
//
// A request may give its [Request.Costs] in several units, and [Decision.Settle] replaces
// those estimates with the true costs. [Controller.Charge] records a cost with no decision.
// [Controller.Usage] tells what a key has used and has left. [Controller.Reset],
// [Controller.Grant], [Controller.Block] and [Controller.Unblock] change one key.
//
// # Words
//
// A token is whatever a rule counts: by default one for each request. A budget is the
// tokens of one rule or, if the rule has `per`, of one key, which is the value of those
// labels. Words in backquotes are fields of a rule, which package rules describes.
//
// Packages httpflow and grpcflow make the requests for a server or a client.
package flow

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/keys"
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/rules"
)

// Controller enforces a rule set. It is safe for concurrent use, starts no
// goroutine and needs no closing.
type Controller struct {
	current  atomic.Pointer[index]
	clock    func() int64
	wiring   tokens.Wiring
	calls    sync.Pool // of *tokens.Call
	txns     sync.Pool // of *keys.Txn
	observer atomic.Pointer[func(context.Context, Decision)]
	handle

	systemRefused, accessRefused atomic.Uint64
	uncovered

	mu       sync.Mutex // serialises changes of rules
	base     *index
	override *index // in force while it is not nil
	serial   uint64 // of the newest ruleState
}

// handle lets Sluice's own packages, and no others, reach the inside of a controller.
type handle = tokens.Handle

// New returns a controller that is a fleet of one. A nil set has no rules. The
// set is copied, and an invalid one is refused whole.
func New(set *rules.Set) (*Controller, error) {
	c := &Controller{base: &index{}, clock: tokens.NewClock()}
	c.handle = tokens.NewHandle(inside{c})
	c.calls.New = func() any { return new(tokens.Call) }
	c.txns.New = func() any { return new(keys.Txn) }
	if err := (inside{c}).Set(set, 1, false); err != nil {
		return nil, err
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
	return inside{c}.Set(set, c.wiring.Clients, false)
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
// Trouble with the cluster is never a refusal by itself: the rule's fallback
// decides, after at most the client's timeout or ctx's deadline.
func (c *Controller) Acquire(ctx context.Context, req Request) (d Decision) {
	c.decide(ctx, &req, style{deadline: true}, &d)
	if d.Wait > 0 {
		d.sleep(ctx)
	}
	c.observe(ctx, &d)
	return d
}

// Reserve is [Controller.Acquire] without the waiting: the caller goes on after
// the decision's Wait, or calls its Cancel. Ctx bounds only the wait for a server.
func (c *Controller) Reserve(ctx context.Context, req Request) (d Decision) {
	c.decide(ctx, &req, style{undoable: true, deadline: tokens.MannerOf(ctx).Deadline}, &d)
	c.observe(ctx, &d)
	return d
}

// Try admits a request only if it need not queue.
func (c *Controller) Try(ctx context.Context, req Request) (d Decision) {
	c.decide(ctx, &req, style{hurried: true}, &d)
	c.observe(ctx, &d)
	return d
}

// Peek tells what [Controller.Reserve] would decide, and spends nothing.
func (c *Controller) Peek(ctx context.Context, req Request) (d Decision) {
	c.decide(ctx, &req, style{peek: true}, &d)
	return d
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

func (in inside) Observe(observer any) {
	if f, _ := observer.(func(context.Context, Decision)); f != nil {
		in.observer.Store(&f)
	} else {
		in.observer.Store(nil)
	}
}

// observe shows a refusal or a wait to the observer. It is small enough to be inlined.
func (c *Controller) observe(ctx context.Context, d *Decision) {
	if !d.Allowed || d.Wait > 0 {
		c.tellObserver(ctx, d)
	}
}

func (c *Controller) tellObserver(ctx context.Context, d *Decision) {
	if f := c.observer.Load(); f != nil {
		(*f)(ctx, *d)
	}
}

// style is what sets the ways of asking apart.
type style struct {
	peek      bool // spend nothing
	hurried   bool // never queue
	deadline  bool // queue only until the context's deadline
	undoable  bool // the decision can be cancelled
	tentative bool // an admission may yet be undone, so the caller counts it
	unspent   bool // Remaining is what is left without this request
	settles   bool // the request has costs, so the decision can be settled
	priority  bool
	usual     bool // it may take a short cut; if that fails, the gates are armed for the next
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
