// Package coverage counts the requests that no rule covers, in bounded memory
// and at almost no cost to each.
package coverage

import (
	"cmp"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	// samples is about how many requests are looked at between two drains.
	samples     = 1024
	maxNames    = 2 * samples
	maxOneIn    = 1 << 20
	longestName = 128

	// Reported is the most resources that Drain names.
	Reported = 20
)

// A Counter estimates the requests for each resource. It counts every request
// while there are few, and a random part of them when there are many. The zero
// value counts nothing until it is first drained, so that a controller which
// reports to nobody pays nothing. It is safe for concurrent use.
//
// Its methods are unexported so that a public type can embed it.
type Counter struct {
	oneIn atomic.Uint32 // a power of two: one request in so many is looked at

	mu    sync.Mutex
	taken int // samples since the last drain
	total uint64
	names map[string]tally
}

type tally struct {
	requests uint64
	// credible is false for a name that was sampled once, as each of a flood of
	// distinct names is. Its estimate would be far too high.
	credible bool
}

// A Resource is a name and the requests for it.
type Resource struct {
	Name     string
	Requests uint64
}

// Holder is a type that embeds a Counter.
type Holder interface{ counter() *Counter }

func (c *Counter) counter() *Counter { return c }

// Count counts one request for a resource.
func Count(c *Counter, resource string) {
	if oneIn := c.oneIn.Load(); oneIn != 0 && rand.Uint32()&(oneIn-1) == 0 {
		c.sample(resource, oneIn)
	}
}

func (c *Counter) sample(resource string, oneIn uint32) {
	resource = resource[:min(len(resource), longestName)]
	c.mu.Lock()
	defer c.mu.Unlock()
	c.total += uint64(oneIn)
	if c.taken++; c.taken%samples == 0 {
		c.oneIn.Store(min(2*c.oneIn.Load(), maxOneIn))
	}
	if t, known := c.names[resource]; known || len(c.names) < maxNames {
		// The copy lets go of whatever larger text the name is a part of.
		c.names[strings.Clone(resource)] = tally{t.requests + uint64(oneIn), known || oneIn == 1}
	}
}

// Drain returns the busiest resources since the last drain, busiest first, and
// the requests for all of them and the rest.
func Drain(h Holder) (busiest []Resource, total uint64) {
	c := h.counter()
	c.mu.Lock()
	names, total := c.names, c.total
	c.names, c.total, c.taken = map[string]tally{}, 0, 0
	// The next interval will probably be as busy as this one.
	c.oneIn.Store(uint32(min(1<<bits.Len64(total/(2*samples)), maxOneIn)))
	c.mu.Unlock()

	for name, t := range names {
		if t.credible {
			busiest = append(busiest, Resource{strings.ToValidUTF8(name, "?"), t.requests})
		}
	}
	slices.SortFunc(busiest, func(a, b Resource) int {
		return cmp.Or(cmp.Compare(b.Requests, a.Requests), strings.Compare(a.Name, b.Name))
	})
	return busiest[:min(len(busiest), Reported)], total
}
