package state

import (
	"encoding/json"
	"time"
)

// A Revert is a timed change that is still to be undone. The machine only
// stores it: the leader decides what it means, so no verdict depends on it.
type Revert struct {
	// Revision made the change, or last moved its time. The author and reason
	// are repeated here, since the revision may leave the history first.
	Revision uint64    `json:"revision"`
	Author   string    `json:"author,omitempty"`
	Reason   string    `json:"reason,omitempty"`
	At       time.Time `json:"at"`
	// Entries are those that the change touched, as they were before it.
	Entries []Entry `json:"entries"`
}

// An Entry is a saved rule, breaker, access list or system limit.
type Entry struct {
	// Name is unique in a set, whatever the kind. The system limit has none.
	Name string `json:"name"`
	// Kind is as in a rules.Difference. If the set had no entry of this name,
	// it is empty, and so are the fields below.
	Kind string `json:"kind,omitempty"`
	// Index is its place among the entries of its kind.
	Index  int             `json:"index,omitempty"`
	JSON   json.RawMessage `json:"json,omitempty"`
	FlowID FlowID          `json:"flow_id,omitzero"`
}
