package wallet

import (
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/sluice/sluice/internal/limit"
)

const (
	cachedKeys = 1 << 14
	counters   = 1 << 10
	sweepKeys  = 1 << 10 // looked at per sweep
)

// cache has the budgets of the keys that are hot or refused. A client knows
// nothing of any other key, and forgetting one costs only a round trip.
//
// The zero value is empty.
type cache struct {
	budgets map[budgetName]*budget
	ring    []*budget // the same, in the order in which they make way
	hand    int
	// counters find the keys that are hot. One that is not is soon overwritten.
	counters *[counters]counter
}

type budgetName struct {
	rule  *rule
	key   string
	terms limit.Terms
}

type counter struct {
	hash uint64
	demand
}

func (c *cache) find(r *rule, key string, terms limit.Terms) *budget {
	return c.budgets[budgetName{r, key, terms}]
}

// offer notes that a caller asks a key for n tokens, and returns its budget if it
// has one or is now hot enough for one.
func (c *cache) offer(r *rule, key string, terms limit.Terms, now, n int64) *budget {
	if b := c.find(r, key, terms); b != nil {
		b.demand.add(now, n)
		return b
	}
	if c.counters == nil {
		c.counters = new([counters]counter)
	}
	hash := xxhash.Sum64String(key) ^ r.ID
	k := &c.counters[hash%counters]
	if k.hash != hash {
		*k = counter{hash: hash}
	}
	if k.add(now, n); k.want(n) == 0 {
		return nil
	}
	b := c.add(r, key, terms)
	if b != nil {
		b.demand = k.demand
	}
	return b
}

// add makes the budget of a key that has none, unless all are in use.
func (c *cache) add(r *rule, key string, terms limit.Terms) *budget {
	if len(c.ring) == cachedKeys {
		if c.hand = (c.hand + 1) % len(c.ring); c.ring[c.hand].inUse() {
			return nil
		}
		c.remove(c.hand)
	}
	if c.budgets == nil {
		c.budgets = map[budgetName]*budget{}
	}
	b := &budget{rule: r, key: strings.Clone(key), terms: limit.Terms(strings.Clone(string(terms)))}
	c.budgets[budgetName{r, b.key, b.terms}], c.ring = b, append(c.ring, b)
	r.cached++
	return b
}

func (b *budget) inUse() bool { return b.listed || b.refilling }

func (c *cache) remove(i int) {
	b, last := c.ring[i], len(c.ring)-1
	delete(c.budgets, budgetName{b.rule, b.key, b.terms})
	b.rule.cached--
	c.ring[i], c.ring[last] = c.ring[last], nil
	c.ring = c.ring[:last]
}

// sweep drops some of the budgets that have nothing more to tell.
func (c *cache) sweep(now int64) {
	for range min(sweepKeys, len(c.ring)) {
		c.hand = (c.hand + 1) % len(c.ring)
		b := c.ring[c.hand]
		if !b.inUse() && now > max(b.refusal.until, b.refusal.retryAt, b.demand.began+2*demandPeriod) {
			c.remove(c.hand)
		}
	}
}
