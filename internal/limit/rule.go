package limit

import (
	"hash/fnv"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/label"
	"github.com/sluice/sluice/rules"
)

// Rule is a resolved rule with its numbers worked out. It is not changed once made.
type Rule struct {
	*rules.Rule
	ID     uint64  // its Lineage, which names it on the wire and in checkpoints
	Params *Params // of every key that has no override
	// Durable rules are checkpointed, because clients cannot report their state
	// again or because no token may be lost.
	Durable bool
	// Strict hides the rule's own field: a shadow rule never waits for a commit.
	Strict bool

	Keys *label.Keys // makes the keys of its budgets, and finds their overrides

	overrides map[string]*Params
}

// Compile prepares a resolved rule for a fleet with the given number of clients.
func Compile(r *rules.Rule, clients int) *Rule {
	c := &Rule{Rule: r, Params: newParams(r, r.Limit, clients)}
	c.Keys = label.NewKeys(r.Per, r.IgnoreCase, r.IPv6Prefix, slices.Sorted(maps.Keys(r.Overrides)))
	c.ID = c.Lineage()
	c.Strict = r.Strict && !r.Shadow
	c.Durable = c.Strict || c.Params.Long() || c.Params.Warms()
	if len(r.Overrides) > 0 {
		c.overrides = make(map[string]*Params, len(r.Overrides))
	}
	for key, l := range r.Overrides {
		p := newParams(r, l, clients)
		c.overrides[key] = p
		c.Durable = c.Durable || p.Long()
	}
	return c
}

// For returns the params of one key's budget.
func (r *Rule) For(key string) *Params {
	if written, ok := r.Keys.Override(key); ok {
		return r.overrides[written]
	}
	return r.Params
}

// Keyed reports a rule with one budget per key. Other rules have only the key "".
func (r *Rule) Keyed() bool { return len(r.Per) > 0 }

// FallbackParams are those of the limit that each process keeps when the rule's
// fallback is a limit.
func (r *Rule) FallbackParams() *Params {
	own := *r.Rule
	own.PerNode, own.SentinelWindow = false, false
	if own.Limit.Count > 0 && own.Limit.Window > 0 && own.Fallback.Limit.Window > 0 {
		// The burst shrinks with the rate, or each process could spend the fleet's.
		part := min(1, own.Fallback.Limit.Count/own.Limit.Count*float64(own.Limit.Window)/float64(own.Fallback.Limit.Window))
		own.Burst, own.Delay = int64(float64(own.Burst)*part), int64(float64(own.Delay)*part)
	}
	own.Limit = own.Fallback.Limit
	return newParams(&own, own.Limit, 1)
}

// Lineage is equal for two versions of a rule when the later one goes on with
// the state of the earlier.
func (r *Rule) Lineage() uint64 {
	text := r.Name + "\x00" + string(r.Scope)
	for _, name := range r.Per {
		text += "\x00" + name
	}
	if r.Params.Slots() {
		text += "\x01"
	}
	h := fnv.New64a()
	_, _ = h.Write([]byte(text)) // a hash never fails
	return h.Sum64()
}
