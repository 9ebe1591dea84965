package fleet

import (
	"log/slog"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/rules"
)

const (
	maxNotices = 100 // of a namespace, between two reports
	// Each finding is logged once in logPeriod, and at most maxLogged of them are.
	logPeriod = 10 * time.Minute
	maxLogged = 100
)

// Notes holds what a node's doors have found since its links last reported to
// the leader. It is safe for concurrent use.
type Notes struct {
	log *slog.Logger

	mu         sync.Mutex
	unknown    map[string]uint64            // requests by namespace
	notices    map[string]map[string]string // summaries by namespace and rule
	logged     map[[2]string]bool           // by namespace and rule
	loggedFrom time.Time
}

// NewNotes returns notes that also go to a log.
func NewNotes(log *slog.Logger) *Notes {
	return &Notes{log: log, unknown: map[string]uint64{}, notices: map[string]map[string]string{}}
}

// UnknownNamespace notes a request for a namespace that has no rules.
func (n *Notes) UnknownNamespace(name string) {
	if name == rules.DefaultNamespace {
		return
	}
	name = clip(name)
	n.mu.Lock()
	if _, known := n.unknown[name]; known || len(n.unknown) < maxStrays {
		n.unknown[name]++
	}
	n.mu.Unlock()
	n.logUnknown(name)
}

func (n *Notes) logUnknown(name string) {
	n.mu.Lock()
	isNew := n.firstLocked(name, "")
	n.mu.Unlock()
	if isNew {
		n.log.Warn("a caller asked for a namespace that has no rules, so nothing limits it", "namespace", name)
	}
}

// NotEnforced notes a rule that a door met and cannot enforce. The namespace must
// be one that the node has a link for.
func (n *Notes) NotEnforced(namespace, rule, summary string) {
	n.mu.Lock()
	if n.notices[namespace] == nil {
		n.notices[namespace] = map[string]string{}
	}
	if len(n.notices[namespace]) < maxNotices {
		n.notices[namespace][rule] = summary
	}
	isNew := n.firstLocked(namespace, rule)
	n.mu.Unlock()
	if isNew {
		n.log.Warn("a door cannot enforce a rule", "namespace", namespace, "rule", rule, "why", summary)
	}
}

// firstLocked reports whether a finding is to be logged.
func (n *Notes) firstLocked(namespace, rule string) bool {
	if time.Since(n.loggedFrom) >= logPeriod {
		n.logged, n.loggedFrom = map[[2]string]bool{}, time.Now()
	}
	finding := [2]string{namespace, rule}
	if n.logged[finding] || len(n.logged) == maxLogged {
		return false
	}
	n.logged[finding] = true
	return true
}

// Drain moves the notes into the report of a namespace's link. Unknown namespaces
// have no link, and go with whichever reports next.
func (n *Notes) Drain(namespace string, r *wire.Report) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for name, requests := range n.unknown {
		r.UnknownNamespaces = append(r.UnknownNamespaces, &wire.NameCount{Name: name, Requests: requests})
	}
	for rule, summary := range n.notices[namespace] {
		r.Notices = append(r.Notices, &wire.RuleNotice{Rule: rule, Summary: summary})
	}
	clear(n.unknown)
	delete(n.notices, namespace)
}
