package state

import (
	"slices"
	"time"
)

// The limits are part of the log's format: every node must reach the same
// verdict on an entry, so changing one needs a new entry version.
const (
	// MaxNamespaces is how many namespaces a cluster holds.
	MaxNamespaces = 256
	// MaxHistory is how many revisions of a namespace are kept.
	MaxHistory = 100
	// MaxHistoryBytes shortens the history of a namespace with large sets.
	MaxHistoryBytes = 32 << 20
	// MaxSetBytes is the size of one set as JSON.
	MaxSetBytes = 8 << 20
	// MaxStoredBytes is the size of all revisions of all namespaces.
	MaxStoredBytes = 256 << 20
)

// FlowID is a rule's flow_id. Rules with and without `per` are numbered apart.
type FlowID struct {
	ID    int64 `json:"id"`
	Keyed bool  `json:"keyed,omitempty"`
}

// Revision is one version of a namespace's rules. It never changes once stored.
type Revision struct {
	Namespace string    `json:"namespace"`
	Number    uint64    `json:"number"`
	Time      time.Time `json:"time"`
	Author    string    `json:"author,omitempty"`
	Reason    string    `json:"reason,omitempty"`
	Action    string    `json:"action,omitempty"`
	// RequestID makes the change safe to repeat.
	RequestID string `json:"request_id,omitempty"`

	// Rules is the set as JSON. The machine never parses it, so that nodes
	// whose parsers differ still agree. RuleCount and FlowIDs describe it.
	Rules     []byte   `json:"rules"`
	RuleCount int      `json:"rule_count"`
	FlowIDs   []FlowID `json:"flow_ids,omitempty"`

	// Reverts are all that are pending after this revision, so only the current
	// revision keeps them. A node that reads only format 1 would drop them.
	Reverts []Revert `json:"reverts,omitempty"`
	// Cancelled names some entries whose revert this revision cancelled, so that
	// a repeated request gets the same answer.
	Cancelled []string `json:"cancelled,omitempty"`

	// Format 1 has these in place of Reverts. If this revision is still the
	// current one at RevertAt, the leader brings back the rules of RevertTo,
	// where 0 stands for no rules.
	RevertAt time.Time `json:"revert_at,omitzero"`
	RevertTo uint64    `json:"revert_to,omitempty"`
}

// History is the kept revisions of one namespace, oldest first. It is never
// changed in place, and is empty for a namespace that never had rules.
type History []*Revision

// Current returns the newest revision, or an empty one with the number 0.
func (h History) Current() *Revision {
	if len(h) == 0 {
		return &Revision{}
	}
	return h[len(h)-1]
}

// Find returns the revision with a number, or nil if it is not kept.
// Revision 0 always exists, and is empty.
func (h History) Find(number uint64) *Revision {
	if number == 0 {
		return &Revision{}
	}
	return h.first(func(r *Revision) bool { return r.Number == number })
}

// MadeBy returns the revision that a request made, or nil.
func (h History) MadeBy(requestID string) *Revision {
	return h.first(func(r *Revision) bool { return requestID != "" && r.RequestID == requestID })
}

// Before returns the newest kept revision older than number, or an empty one.
func (h History) Before(number uint64) *Revision {
	for _, r := range slices.Backward(h) {
		if r.Number < number {
			return r
		}
	}
	return &Revision{}
}

func (h History) first(match func(*Revision) bool) *Revision {
	if i := slices.IndexFunc(h, match); i >= 0 {
		return h[i]
	}
	return nil
}

func (h History) size() (bytes int) {
	for _, r := range h {
		bytes += len(r.Rules)
	}
	return bytes
}

// with returns the history after next, less its oldest revisions while it is
// longer than the limits or than room bytes. The revisions that a rollback or
// a due revert would go to always stay.
func (h History) with(next *Revision, room int) History {
	count, size := len(h)+1, h.size()+len(next.Rules)
	kept := make(History, 0, count)
	for _, r := range h {
		needed := r == h.Current() || r.Number == next.RevertTo
		if !needed && (count > MaxHistory || size > min(room, MaxHistoryBytes)) {
			count, size = count-1, size-len(r.Rules)
			continue
		}
		kept = append(kept, r.superseded())
	}
	return append(kept, next)
}

// superseded returns r without what only the current revision needs.
func (r *Revision) superseded() *Revision {
	if r.Reverts == nil {
		return r
	}
	past := *r
	past.Reverts = nil
	return &past
}

// flowIDs lists those in use, and those that a due revert will need again.
func (h History) flowIDs() []FlowID {
	current := h.Current()
	if target := h.Find(current.RevertTo); target != nil {
		return slices.Concat(current.FlowIDs, target.FlowIDs)
	}
	return current.FlowIDs
}
