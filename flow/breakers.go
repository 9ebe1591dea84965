package flow

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/internal/guard/breaker"
	"github.com/sluice/sluice/internal/label"
	"github.com/sluice/sluice/rules"
)

// maxBreakers is how many resources one pattern or default gives a breaker of
// their own. Further ones share a breaker.
const maxBreakers = 10_000

// sharedCircuit names that breaker. No resource has this name once it is bounded.
const sharedCircuit = "\x00"

// breakerGroup is the breakers that one entry of a set makes, by resource.
type breakerGroup struct {
	name string

	mu       sync.Mutex
	rule     rules.Breaker
	circuits map[string]*circuit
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
			g = &breakerGroup{name: b.Name, circuits: map[string]*circuit{}}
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
	for _, c := range g.circuits {
		c.Retune(rule)
	}
}

// keepSelectedLocked drops the breakers of resources that an edited rule no longer
// selects. An open one is never idle, and would be reported for ever.
func (g *breakerGroup) keepSelectedLocked(rule rules.Breaker) {
	selects := func(resource string) bool { return resource == rule.Resource }
	if rule.Pattern != "" && len(g.circuits) > 0 {
		selects = label.NewPattern(rule.Pattern).Matches
	}
	maps.DeleteFunc(g.circuits, func(resource string, _ *circuit) bool { return !selects(resource) })
}

// circuit returns the breaker of a resource, making one if need be.
func (g *breakerGroup) circuit(resource string, now int64) *circuit {
	g.mu.Lock()
	defer g.mu.Unlock()
	name := label.Bounded(resource)
	if c := g.circuits[name]; c != nil {
		return c
	}
	g.dropIdleLocked(now)
	if len(g.circuits) >= maxBreakers {
		name = sharedCircuit
	}
	if g.circuits[name] == nil {
		g.circuits[strings.Clone(name)] = &circuit{Breaker: breaker.New(g.rule)}
	}
	return g.circuits[name]
}

// dropIdleLocked looks at a few breakers, from wherever the map's iteration begins.
func (g *breakerGroup) dropIdleLocked(now int64) {
	looks := 2
	if len(g.circuits) >= maxBreakers {
		looks = 16
	}
	for name, c := range g.circuits {
		if c.calls.Load() == 0 && c.Idle(now) {
			delete(g.circuits, name)
		}
		if looks--; looks == 0 {
			return
		}
	}
}

func (g *breakerGroup) appendStats(stats []BreakerStats, now int64) []BreakerStats {
	g.mu.Lock()
	first := len(stats)
	for resource, c := range g.circuits {
		if resource == sharedCircuit {
			resource = "(overflow)"
		}
		stats = append(stats, BreakerStats{Name: g.name, Resource: cmp.Or(resource, "(none)"), State: c.State(now), Refused: c.refused.Load()})
	}
	g.mu.Unlock()
	slices.SortFunc(stats[first:], func(a, b BreakerStats) int { return strings.Compare(a.Resource, b.Resource) })
	return stats
}
