package adminserver

import (
	"bytes"
	"sync"

	"github.com/sluice/sluice/internal/server/state"
	"github.com/sluice/sluice/rules"
)

// currentSets keeps the newest set of each namespace, so that a node parses it
// once: to plan it, to put it in force in the ledger and in its own link, and to
// plan the change after it.
// The zero value is ready, and safe for concurrent use.
type currentSets struct {
	mu     sync.Mutex
	parsed map[string]parsedSet
}

type parsedSet struct {
	json []byte
	set  func() (*rules.Set, error) // parses at its first call, and others wait for that
}

// Current returns the rules of a namespace's newest revision, as they were
// written. The set is shared, and must not be changed.
func (s *Server) Current(r *state.Revision) (*rules.Set, error) { return s.sets.decode(r) }

func (c *currentSets) decode(r *state.Revision) (*rules.Set, error) {
	c.mu.Lock()
	known := c.parsed[r.Namespace]
	if known.set == nil || !bytes.Equal(known.json, r.Rules) {
		known = c.putLocked(r, func() (*rules.Set, error) { return decode(r) })
	}
	c.mu.Unlock()
	return known.set()
}

// remember notes that r holds set.
func (c *currentSets) remember(r *state.Revision, set *rules.Set) {
	written := *set
	c.mu.Lock()
	defer c.mu.Unlock()
	c.putLocked(r, func() (*rules.Set, error) { return &written, nil })
}

// putLocked replaces the set of r's namespace. parse must return a set of its own.
func (c *currentSets) putLocked(r *state.Revision, parse func() (*rules.Set, error)) parsedSet {
	if c.parsed == nil {
		c.parsed = map[string]parsedSet{}
	}
	c.parsed[r.Namespace] = parsedSet{r.Rules, sync.OnceValues(func() (*rules.Set, error) {
		set, err := parse()
		if err == nil {
			set.Namespace = r.Namespace
		}
		return set, err
	})}
	return c.parsed[r.Namespace]
}
