package adminserver

import (
	"bytes"
	"sync"

	"github.com/sluice/sluice/internal/server/state"
	"github.com/sluice/sluice/rules"
)

// currentSets keeps the newest set of each namespace, so that a node parses it
// once: to plan it, to put it in force, and to plan the change after it.
// The zero value is ready, and safe for concurrent use.
type currentSets struct {
	mu     sync.Mutex
	parsed map[string]parsedSet
}

type parsedSet struct {
	json []byte
	set  *rules.Set
}

// Current returns the rules of a namespace's newest revision, as they were
// written. The set is shared, and must not be changed.
func (s *Server) Current(r *state.Revision) (*rules.Set, error) { return s.sets.decode(r) }

func (c *currentSets) decode(r *state.Revision) (*rules.Set, error) {
	c.mu.Lock()
	known := c.parsed[r.Namespace]
	c.mu.Unlock()
	if known.set != nil && bytes.Equal(known.json, r.Rules) {
		return known.set, nil
	}
	set, err := decode(r)
	if err == nil {
		c.remember(r, set)
	}
	return set, err
}

// remember notes that r holds set.
func (c *currentSets) remember(r *state.Revision, set *rules.Set) {
	named := *set
	named.Namespace = r.Namespace
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.parsed == nil {
		c.parsed = map[string]parsedSet{}
	}
	c.parsed[r.Namespace] = parsedSet{r.Rules, &named}
}
