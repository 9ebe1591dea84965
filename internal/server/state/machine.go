// Package state is what Raft replicates: the revisions of each namespace's
// rules, and the ledger's checkpoints. It reads no clock and does no I/O.
package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
)

// A log entry is the version, the kind, and that kind's payload.
const (
	entryVersion = 1

	kindRevision   = 'r' // a Revision as JSON
	kindCheckpoint = 'c' // bytes that only the ledger reads
)

// ErrUnreadable means that the log or a snapshot holds something that this
// program does not understand. Skipping it would let nodes drift apart.
var ErrUnreadable = errors.New("cannot read the replicated state")

// Ledger keeps the checkpoints of what was spent.
type Ledger interface {
	Apply(checkpoint []byte) error
	// Snapshot returns a copy that later calls do not change.
	Snapshot() io.WriterTo
	Restore(io.Reader) error
}

// Machine applies log entries. Apply, Snapshot and Restore must not overlap,
// which Raft sees to; the other methods may be called at any time.
type Machine struct {
	ledger Ledger

	mu      sync.Mutex
	catalog Catalog
	changed chan struct{}
	fault   error
}

// New returns an empty machine.
func New(ledger Ledger) *Machine {
	return &Machine{ledger: ledger, changed: make(chan struct{})}
}

// RevisionEntry returns the log entry that proposes a revision.
func RevisionEntry(r *Revision) ([]byte, error) {
	payload, err := json.Marshal(r)
	return append([]byte{entryVersion, kindRevision}, payload...), err
}

// CheckpointEntry returns the log entry that carries a checkpoint to the ledger.
func CheckpointEntry(checkpoint []byte) []byte {
	return append([]byte{entryVersion, kindCheckpoint}, checkpoint...)
}

// Catalog returns the rules as they are now, and a channel that is closed when
// they next change or the machine stops.
func (m *Machine) Catalog() (Catalog, <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.catalog, m.changed
}

// Fault returns the [ErrUnreadable] that stopped the machine, or nil. A stopped
// machine applies nothing more and gives no snapshot, so the log is kept for a
// program that can read it.
func (m *Machine) Fault() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.fault
}

// Apply applies a committed entry. It returns nil, or the error for which the
// entry was refused. A revision whose RequestID is in the history succeeds
// without being applied again.
func (m *Machine) Apply(entry []byte) any { return m.apply(entry) }

func (m *Machine) apply(entry []byte) error {
	if err := m.Fault(); err != nil {
		return err
	}
	switch {
	case len(entry) < 2:
		return m.stop(errors.New("a log entry is cut short"))
	case entry[0] != entryVersion:
		return m.stop(fmt.Errorf("a log entry has version %d and this program reads version %d: upgrade this node", entry[0], entryVersion))
	case entry[1] == kindRevision:
		return m.applyRevision(entry[2:])
	case entry[1] == kindCheckpoint:
		if err := m.ledger.Apply(entry[2:]); err != nil {
			return m.stop(err)
		}
		return nil
	default:
		return m.stop(fmt.Errorf("a log entry is of the unknown kind %q: upgrade this node", entry[1]))
	}
}

func (m *Machine) applyRevision(payload []byte) error {
	next := new(Revision)
	if err := json.Unmarshal(payload, next); err != nil {
		return m.stop(fmt.Errorf("a log entry is damaged: %w", err))
	}
	catalog, _ := m.Catalog()
	if catalog[next.Namespace].MadeBy(next.RequestID) != nil {
		return nil
	}
	catalog, err := catalog.With(next)
	if err != nil {
		return err
	}
	m.update(func() { m.catalog = catalog })
	return nil
}

func (m *Machine) stop(cause error) error {
	err := fmt.Errorf("%w: %w", ErrUnreadable, cause)
	m.update(func() { m.fault = err })
	return err
}

func (m *Machine) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	close(m.changed)
	m.changed = make(chan struct{})
}
