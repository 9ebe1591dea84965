package limit

import (
	"cmp"
	"hash/fnv"
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/label"
	"github.com/sluice/sluice/rules"
)

// Rule is a resolved rule with its numbers worked out. It is safe for concurrent use.
type Rule struct {
	*rules.Rule
	ID     uint64  // names it on the wire and in checkpoints
	Params *Params // of every key that has no override and no terms
	// Durable rules are checkpointed, because clients cannot report their state
	// again or because no token may be lost.
	Durable bool
	// Strict hides the rule's own field: a shadow rule never waits for a commit.
	Strict bool

	Keys *label.Keys // makes the keys of its budgets, and finds their overrides

	clients   int
	uniform   bool    // a request's own limit is ignored
	part      float64 // of every limit; below 1 only in a Share
	zone      *time.Location
	overrides map[string]*Params
	tiers     map[string]Terms
	zones     zones
	recent    atomic.Pointer[recentParams] // made by the first request with terms
}

// recentParams saves working out the numbers of the same terms again. A newcomer
// replaces whatever has its place.
type recentParams struct {
	seed   maphash.Seed
	places [4096]atomic.Pointer[Params]
}

// Compile prepares a resolved rule for a fleet with the given number of clients.
func Compile(r *rules.Rule, clients int) *Rule {
	return compile(r, clients, 1)
}

func compile(r *rules.Rule, clients int, part float64) *Rule {
	c := &Rule{Rule: r, clients: clients, part: part}
	c.Keys = label.NewKeys(r.Per, r.IgnoreCase, r.IPv6Prefix, slices.Sorted(maps.Keys(r.Overrides)))
	c.zone = cmp.Or(c.zones.find(r.Timezone), time.UTC)
	c.Params = c.paramsOf(r.Limit, c.zone)
	c.ID = c.identity()
	c.Strict = r.Strict && !r.Shadow
	// Clients report their slots again, so of a concurrency rule only the blocks are stored.
	bans := r.Ban > 0 && !c.Params.Slots()
	// Outside a window, a true cost leaves a debt of any length.
	debts := r.Unit != "" && !c.Params.Windowed()
	// A limit of 0 is spent through grants and own limits, which have the rule's window.
	lent := r.Limit.Count == 0 && c.Params.Window > longHorizon
	c.Durable = c.Strict || bans || debts || lent || c.Params.Long() || c.Params.Warms()
	if len(r.Overrides) > 0 {
		c.overrides = make(map[string]*Params, len(r.Overrides))
	}
	for key, l := range r.Overrides {
		p := c.paramsOf(l, c.zone)
		c.overrides[key] = p
		c.Durable = c.Durable || p.Long()
	}
	if r.Tiers != nil {
		c.tiers = make(map[string]Terms, len(r.Tiers.Limits))
		for name, l := range r.Tiers.Limits {
			c.tiers[name] = MakeTerms(-1, name, "")
			c.Durable = c.Durable || c.paramsOf(l, c.zone).Long()
		}
	}
	return c
}

func (r *Rule) paramsOf(l rules.Limit, zone *time.Location) *Params {
	p := newParams(r.Rule, l, r.clients, zone)
	if p.Windowed() && l.Window < r.Limit.Window {
		p.longer = r.Params
		if zone != r.zone {
			p.longer = newParams(r.Rule, r.Limit, r.clients, zone)
		}
	}
	p.quick = p.quickForm()
	return p.Share(r.part)
}

// Share returns the rule for a process that decides alone, with a part of every key's
// limit and places for at most maxKeys. It bans nobody.
func (r *Rule) Share(part float64, maxKeys int) *Rule {
	shared := *r.Rule
	shared.MaxKeys, shared.Ban = min(r.MaxKeys, maxKeys), 0
	return compile(&shared, r.clients, part)
}

// Own returns the rule for a process that keeps the limit of the rule's fallback, for
// every key whatever its terms, with places for at most maxKeys. It bans nobody.
func (r *Rule) Own(maxKeys int) *Rule {
	own := *r.Rule
	own.PerNode, own.SentinelWindow, own.Overrides, own.Tiers = false, false, nil, nil
	own.MaxKeys, own.Ban = min(r.MaxKeys, maxKeys), 0
	if own.Limit.Count > 0 && own.Limit.Window > 0 && own.Fallback.Limit.Window > 0 {
		// The burst shrinks with the rate, or each process could spend the fleet's.
		part := min(1, own.Fallback.Limit.Count/own.Limit.Count*float64(own.Limit.Window)/float64(own.Fallback.Limit.Window))
		own.Burst, own.Delay = int64(float64(own.Burst)*part), int64(float64(own.Delay)*part)
	}
	own.Limit = own.Fallback.Limit
	c := compile(&own, 1, 1)
	c.uniform = true
	return c
}

// override returns the params of a key's override, or nil.
func (r *Rule) override(key string) *Params {
	if len(r.overrides) == 0 {
		return nil
	}
	if written, ok := r.Keys.Override(key); ok {
		return r.overrides[written]
	}
	return nil
}

// Overridden reports whether a key has an override.
func (r *Rule) Overridden(key string) bool { return r.override(key) != nil }

// For returns the params of one key's budget. Its limit is the request's own, else
// the key's override, else its tier's, else the rule's. Terms come off the wire, so
// an unknown tier or zone, or anything that cannot be read, counts as not given.
func (r *Rule) For(key string, terms Terms) *Params {
	base := r.override(key)
	if base == nil {
		base = r.Params
	}
	if terms == "" {
		return base
	}
	return r.withTerms(base, terms)
}

// Latest is [Rule.For] on the terms of a budget's latest spending.
func (r *Rule) Latest(key string, b *Budget) *Params {
	return r.For(key, b.borrowTerms())
}

// LimitOf returns the limit of a key of which only the count is known. It has the window
// of the key's override, unless the count shows that a request's own limit came first.
func (r *Rule) LimitOf(key string, count float64) rules.Limit {
	l := r.For(key, "").Limit
	if count != l.Count && !r.PerNode {
		l = r.Limit
	}
	l.Count = count
	return l
}

// withTerms keeps only copies of terms.
func (r *Rule) withTerms(base *Params, terms Terms) *Params {
	if terms == "" || len(terms) > longestTerms {
		return base
	}
	recent := r.recent.Load()
	if recent == nil {
		r.recent.CompareAndSwap(nil, &recentParams{seed: maphash.MakeSeed()})
		recent = r.recent.Load()
	}
	hash := maphash.String(recent.seed, string(terms)) ^ maphash.Comparable(recent.seed, base)
	place := &recent.places[hash%uint64(len(recent.places))]
	if p := place.Load(); p != nil && p.base == base && p.terms == terms {
		return p
	}

	own, tier, zoneName := terms.parse()
	l, zone := base.given, r.zone
	if own >= 0 && !r.uniform {
		l = r.Limit
		l.Count = float64(own)
	} else if base == r.Params && r.tiers[tier] != "" {
		l = r.Tiers.Limits[tier]
	}
	if r.TimezoneLabel != "" {
		zone = cmp.Or(r.zones.find(zoneName), zone)
	}
	p := r.paramsOf(l, zone)
	p.rule, p.base, p.terms, p.quick = r, base, Terms(strings.Clone(string(terms))), 0
	place.Store(p)
	return p
}

// Terms is [MakeTerms] without a tier that the rule does not have. A tier alone takes
// no allocation.
func (r *Rule) Terms(own int64, tier, zone string) Terms {
	terms, known := r.tiers[tier]
	if !known {
		tier = ""
	}
	if own < 0 && zone == "" {
		return terms
	}
	return MakeTerms(own, tier, zone)
}

// KnowsZone reports whether a request may name this time zone.
func (r *Rule) KnowsZone(name string) bool { return r.zones.find(name) != nil }

// Keyed reports a rule with one budget per key. Other rules have only the key "".
func (r *Rule) Keyed() bool { return len(r.Per) > 0 }

// identity is equal for two versions of a rule when the later one goes on with
// the state of the earlier.
func (r *Rule) identity() uint64 {
	text := r.Name + "\x00" + string(r.Scope)
	for _, name := range r.Per {
		text += "\x00" + name
	}
	if r.Params.Slots() {
		text += "\x01"
	}
	if r.Unit != "" {
		text += "\x02" + r.Unit
	}
	h := fnv.New64a()
	_, _ = h.Write([]byte(text)) // a hash never fails
	return h.Sum64()
}
