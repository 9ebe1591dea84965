package tokens

import (
	"context"
	"errors"

	"github.com/sluice/sluice/internal/guard/system"
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/rules"
)

// Controller is what our own packages may do with a flow controller, and users may not.
type Controller interface {
	Feed
	// Wire connects a new controller, before anything else uses it. Its rules start afresh.
	Wire(w Wiring)

	// Observe sets a func(context.Context, flow.Decision), or none for nil. It is called
	// with the caller's context for each decision, but a Peek's, that refuses or queues.
	Observe(observer any)

	// Receipt lists what an admitted flow.Decision charged, and the rules of a unit
	// that it gave no cost for. It is empty unless the decision can be settled.
	Receipt(decision any) []Item
	// Charges returns what Charge would record for a flow.Request.
	Charges(ctx context.Context, request any) ([]Change, error)
	// Record is [Keeper.Record] for local and cluster rules. Once applies only to
	// cluster rules, and is passed on even with no change.
	Record(changes []Change, once string) (wait func(context.Context) error)

	// AdjustKey and KeyUsage take a rule's name, and a key as a person types it. Their
	// errors wrap [ErrNoRule], [limit.ErrAdjustment] or [ErrNoLeader], or are the context's.
	AdjustKey(ctx context.Context, rule, key string, a limit.Adjustment, once string) error
	KeyUsage(ctx context.Context, rule, key string) (KeyUsage, error)
}

// ErrNoRule reports that no rule has the given name, or that it has no such keys.
var ErrNoRule = errors.New("no such budget")

// Wiring is what our own packages may set on a new controller.
type Wiring struct {
	Clock   func() int64   // default: NewClock()
	Clients int            // the fleet's size, for per_node; default 1
	Sampler system.Sampler // default: this host or container
	Source  Source         // decides cluster rules; default: the controller itself
}

// Feed changes the rules of a controller that a cluster feeds.
type Feed interface {
	// Set puts a rule set in force. A provisional one stands in until the
	// cluster's arrives.
	Set(set *rules.Set, clients int, provisional bool) error
	// Override puts a set in front of it, whose rules all act per process; nil
	// takes it away.
	Override(set *rules.Set) error
}

// Item is one budget's part in an admitted decision. Count is what was charged.
type Item struct {
	Change
	Name, Unit   string // of the rule
	Slots, Local bool
}

// KeyUsage is where one key stands.
type KeyUsage struct {
	limit.Usage
	Key      string      // as it is stored and listed
	Rate     rules.Limit // Usage.Limit with its window
	Credited bool        // it has more left than a key that is new and has no terms
	Local    bool
	Fallback bool
}

// Handle is embedded by a flow controller. It has no exported method, so only a
// package that may import this one gets at the inside.
type Handle struct{ inside Controller }

// NewHandle returns the handle of a controller's inside.
func NewHandle(inside Controller) Handle { return Handle{inside} }

func (h Handle) open() Controller { return h.inside }

// Inside returns the inside of a *flow.Controller.
func Inside(ctl interface{ open() Controller }) Controller { return ctl.open() }

// Manner is how a door asks, where the public ways of asking do not say it.
type Manner struct {
	// CheckSlots makes a concurrency rule need a free slot, and take none.
	CheckSlots bool
	// Deadline makes Reserve refuse, as Acquire does, a wait past the context's deadline.
	Deadline bool
}

type mannerKey struct{}

// WithManner returns a context under which a controller decides in the given manner.
func WithManner(ctx context.Context, m Manner) context.Context {
	return context.WithValue(ctx, mannerKey{}, m)
}

// MannerOf returns what WithManner was given, or the zero value.
func MannerOf(ctx context.Context) Manner {
	m, _ := ctx.Value(mannerKey{}).(Manner)
	return m
}
