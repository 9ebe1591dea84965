package state

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// The reasons for which a revision is refused.
var (
	ErrConflict = errors.New("conflict")
	ErrFlowID   = errors.New("flow_id in use")
	ErrLimit    = errors.New("over a limit")
)

// Catalog is the history of every namespace. It is never changed in place.
type Catalog map[string]History

// Namespaces lists the namespaces by name.
func (c Catalog) Namespaces() []string { return slices.Sorted(maps.Keys(c)) }

// With returns the catalog after a new revision, whose number must follow the
// current one: that is the compare-and-set on which all changes rest.
func (c Catalog) With(next *Revision) (Catalog, error) {
	history, known := c[next.Namespace]
	if current := history.Current().Number; next.Number != current+1 {
		return nil, fmt.Errorf("%w: namespace %q is at revision %d, not %d", ErrConflict, next.Namespace, current, next.Number-1)
	}
	if !known && len(c) >= MaxNamespaces {
		return nil, fmt.Errorf("%w: a cluster holds at most %d namespaces", ErrLimit, MaxNamespaces)
	}
	if len(next.Rules) > MaxSetBytes {
		return nil, fmt.Errorf("%w: the rules take %d bytes as JSON, and a namespace holds at most %d MiB", ErrLimit, len(next.Rules), MaxSetBytes>>20)
	}
	if err := c.checkFlowIDs(next); err != nil {
		return nil, err
	}
	room := MaxStoredBytes - c.size() + history.size()
	history = history.with(next, room)
	// A set no larger than one already kept is always taken, or a full cluster
	// could neither roll back nor shrink.
	if history.size() > room && len(next.Rules) > c[next.Namespace].largest() {
		return nil, fmt.Errorf("%w: the rules and history of all namespaces may take at most %d MiB", ErrLimit, MaxStoredBytes>>20)
	}
	after := make(Catalog, len(c)+1)
	maps.Copy(after, c)
	after[next.Namespace] = history
	return after, nil
}

func (c Catalog) size() (bytes int) {
	for _, history := range c {
		bytes += history.size()
	}
	return bytes
}

func (h History) largest() (bytes int) {
	for _, r := range h {
		bytes = max(bytes, len(r.Rules))
	}
	return bytes
}

func (c Catalog) checkFlowIDs(next *Revision) error {
	if len(next.FlowIDs) == 0 {
		return nil
	}
	wanted := make(map[FlowID]bool, len(next.FlowIDs))
	for _, id := range next.FlowIDs {
		wanted[id] = true
	}
	for _, namespace := range c.Namespaces() {
		if namespace == next.Namespace {
			continue
		}
		for _, id := range c[namespace].flowIDs() {
			if wanted[id] {
				return fmt.Errorf("%w: %d belongs to a rule in namespace %q", ErrFlowID, id.ID, namespace)
			}
		}
	}
	return nil
}
