package tokenserver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/internal/server/adminserver"
	"github.com/sluice/sluice/internal/server/fleet"
	"github.com/sluice/sluice/internal/server/grant"
	"github.com/sluice/sluice/internal/server/state"
	"github.com/sluice/sluice/internal/upgrade"
	"github.com/sluice/sluice/rules"
)

// publisher hands the current revisions to the parts of a node that act on
// them. It works outside Raft's goroutine and skips to the newest revision, so
// that neither a large set nor a long replay holds the log up.
type publisher struct {
	machine *state.Machine
	control *adminserver.Server
	grant   *grant.Service
	fleet   *fleet.Service
	links   *links

	mu      sync.Mutex // held while publishing
	current atomic.Pointer[published]
}

// published is never changed, so doors read it without a lock.
type published struct {
	namespaces map[string]publishedSet
	flowRules  map[state.FlowID]flowRule
}

type publishedSet struct {
	revision *state.Revision
	resolved *rules.Set
	// newFeatures names what the set uses that the first release's clients lack.
	newFeatures []string
}

type flowRule struct{ namespace, name string }

func newPublisher(machine *state.Machine, c *adminserver.Server, g *grant.Service, f *fleet.Service, l *links) *publisher {
	p := &publisher{machine: machine, control: c, grant: g, fleet: f, links: l}
	p.current.Store(new(published))
	return p
}

// publish returns once the machine's rules, as they were when it was called,
// are in force on this node. An error means that this program cannot enforce them.
func (p *publisher) publish() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	catalog, _ := p.machine.Catalog()
	before := p.current.Load()
	if before.matches(catalog) {
		return nil
	}
	after := &published{namespaces: map[string]publishedSet{}, flowRules: map[state.FlowID]flowRule{}}
	for name, history := range catalog {
		set := before.namespaces[name]
		if set.revision != history.Current() {
			var err error
			if set, err = p.apply(history.Current()); err != nil {
				return fmt.Errorf("revision %d of namespace %q: %w", history.Current().Number, name, err)
			}
		}
		after.add(name, set)
	}
	for name := range before.namespaces {
		if _, kept := catalog[name]; !kept { // the restored backup did not have it
			if _, err := p.apply(&state.Revision{Namespace: name, Rules: []byte(`{"rules":[]}`)}); err != nil {
				return err
			}
		}
	}
	p.current.Store(after)
	return nil
}

// apply gives a revision to the ledger and the fleet, and opens a link for its namespace.
func (p *publisher) apply(r *state.Revision) (publishedSet, error) {
	written, err := p.control.Current(r)
	if err != nil {
		return publishedSet{}, err
	}
	set, err := written.Resolved()
	if err != nil {
		return publishedSet{}, err
	}
	p.grant.SetRules(r.Namespace, r.Number, r.Rules, set)
	p.fleet.SetRules(r.Namespace, r.Number, set)
	if _, err := p.links.open(r.Namespace, set); err != nil && !errors.Is(err, ErrClosed) {
		return publishedSet{}, err
	}
	return publishedSet{r, set, slices.Concat(upgrade.NewFeatures(written))}, nil
}

// showCached has the fleet show the cached rules that a restarted node enforces.
// Raft gives back what followed its last snapshot only once there is a leader.
func (p *publisher) showCached() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for name, l := range p.links.all() {
		if cached := l.Status().Revision; cached > p.revision(name) {
			p.fleet.SetRules(name, cached, l.Controller().Rules())
		}
	}
}

// inForce reports whether every link is connected and has the revision that the machine has.
func (p *publisher) inForce() bool {
	catalog, _ := p.machine.Catalog()
	if !p.current.Load().matches(catalog) {
		return false
	}
	noWait, cancel := context.WithCancel(context.Background())
	cancel()
	for name, l := range p.links.all() {
		if l.AwaitRevision(noWait, catalog[name].Current().Number) != nil {
			return false
		}
	}
	return true
}

func (p *publisher) revision(namespace string) uint64 {
	if set, ok := p.current.Load().namespaces[namespace]; ok {
		return set.revision.Number
	}
	return 0
}

// matches compares revisions by identity, since a restore can reuse a number.
func (p *published) matches(catalog state.Catalog) bool {
	for name, history := range catalog {
		if p.namespaces[name].revision != history.Current() {
			return false
		}
	}
	return len(p.namespaces) == len(catalog)
}

func (p *published) add(namespace string, set publishedSet) {
	p.namespaces[namespace] = set
	for i := range set.resolved.Rules {
		// A disabled rule stays, and admits. Told that there is no such rule, a
		// Java client would enforce its own copy.
		if r := &set.resolved.Rules[i]; r.FlowID != 0 {
			p.flowRules[state.FlowID{ID: r.FlowID, Keyed: len(r.Per) > 0}] = flowRule{namespace, r.Name}
		}
	}
}
