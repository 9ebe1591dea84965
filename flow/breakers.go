package flow

import (
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/internal/guard/breaker"
	"github.com/sluice/sluice/internal/label"
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/rules"
)

// maxBreakers is how many resources one pattern or default gives a breaker of
// their own. Further ones share a breaker.
const maxBreakers = 10_000

// breakerGroup is the breakers that one entry of a set makes, by resource.
type breakerGroup struct {
	name string

	mu       sync.Mutex
	rule     rules.Breaker
	circuits limit.Table[*circuit]
}

type circuit struct {
	*breaker.Breaker
	refused atomic.Uint64
	calls   atomic.Int64 // in progress; their outcomes still need this breaker
}

func (x *index) addBreakers(before *index) {
	kept := make(map[string]*breakerGroup, len(before.breakers))
	for _, g := range before.breakers {
		kept[g.name] = g
	}
	for _, b := range x.set.Breakers {
		g := kept[b.Name]
		if g == nil {
			g = &breakerGroup{name: b.Name}
		}
		g.retune(b)
		x.breakers = append(x.breakers, g)
		if b.Default {
			x.defaultBreakers = append(x.defaultBreakers, g)
		} else {
			s := x.selecting(b.Resource, b.Pattern)
			s.breakers = append(s.breakers, g)
		}
	}
}

func (g *breakerGroup) retune(rule rules.Breaker) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !rule.Default && (rule.Resource != g.rule.Resource || rule.Pattern != g.rule.Pattern) {
		g.keepSelectedLocked(rule)
	}
	g.rule = rule
	for _, c := range g.circuits.All() {
		c.Retune(rule)
	}
}

// keepSelectedLocked drops the breakers of resources that an edited rule no longer
// selects. An open one is never idle, and would be reported for ever.
func (g *breakerGroup) keepSelectedLocked(rule rules.Breaker) {
	selects := func(resource string) bool { return resource == rule.Resource }
	if rule.Pattern != "" && g.circuits.Len() > 0 {
		selects = label.NewPattern(rule.Pattern).Matches
	}
	var kept limit.Table[*circuit]
	for resource, c := range g.circuits.All() {
		if selects(resource) {
			kept.Add(resource, c)
		}
	}
	g.circuits = kept
}

// circuit returns the breaker of a resource, making one if need be.
func (g *breakerGroup) circuit(resource string, now int64) *circuit {
	g.mu.Lock()
	defer g.mu.Unlock()
	key := label.Bounded(resource)
	found := g.circuits.Get(key)
	idle := func(_ string, c *circuit) bool { return c.calls.Load() == 0 && c.Idle(now) }
	if found == nil && !g.circuits.Admit(maxBreakers, idle) {
		key = limit.Overflow
		found = g.circuits.Get(key)
	}
	if found != nil {
		return *found
	}
	c := &circuit{Breaker: breaker.New(g.rule)}
	g.circuits.Add(key, c)
	return c
}

func (g *breakerGroup) appendStats(stats []BreakerStats, now int64) []BreakerStats {
	g.mu.Lock()
	defer g.mu.Unlock()
	for resource, c := range g.circuits.All() {
		stats = append(stats, BreakerStats{Name: g.name, Resource: shownKey(resource), State: c.State(now), Refused: c.refused.Load()})
	}
	return stats
}
