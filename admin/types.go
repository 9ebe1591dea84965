package admin

import (
	"time"

	"github.com/sluice/sluice/rules"
)

// Change says how a change of rules is made. The zero value changes the
// client's namespace at once and for good.
type Change struct {
	// Namespace may be empty if the set names one. If both do, they must agree.
	Namespace string
	// Author and Reason go into the history.
	Author, Reason string
	// IfRevision refuses the change with [ErrConflict] unless it is the current
	// revision. Zero is the revision of a namespace that never had rules, and nil
	// accepts any.
	IfRevision *uint64
	// DryRun checks and compares, but changes nothing.
	DryRun bool
	// AllowEmpty accepts a change that leaves no rule.
	AllowEmpty bool
	// RevertAfter undoes the change after this time, at most 30 days, whichever
	// node leads by then. An entry that someone changes for good meanwhile stays
	// as they left it.
	RevertAfter time.Duration
	// RequestID makes a change that is sent again with the same id, as after
	// [ErrUnavailable], count once. Empty gives each call an id of its own.
	RequestID string
}

// Result is the outcome of a change.
type Result struct {
	Namespace string `json:"namespace"`
	// Revision is the new revision, or the current one if Unchanged or DryRun.
	Revision uint64 `json:"revision"`
	// Unchanged says that the rules were already so, and no revision was made.
	Unchanged   bool              `json:"unchanged"`
	DryRun      bool              `json:"dry_run"`
	Differences rules.Differences `json:"differences"`
	// Lagging names the clients that had not confirmed the revision in time,
	// among them those that fell silent lately. A client that is too old for the
	// revision is named with the cause, as in "web/7 (too old for ban)".
	Lagging []string `json:"lagging"`
	// RevertAt is when the change will be reverted, if it will.
	RevertAt time.Time `json:"revert_at,omitzero"`
	// RevertCancelled says that the change made entries last that were due to be
	// reverted. Cancelled names the first 20.
	RevertCancelled bool     `json:"revert_cancelled"`
	Cancelled       []string `json:"cancelled"`
	// Repeated says that an earlier request with this [Change.RequestID] made the change.
	Repeated bool `json:"repeated"`
}

// PendingRevert is a timed change that is still to be undone.
type PendingRevert struct {
	// Revision made the change. [Client.Keep] and [Client.Revert] take it.
	Revision uint64    `json:"revision"`
	Author   string    `json:"author"`
	Reason   string    `json:"reason"`
	RevertAt time.Time `json:"revert_at"`
	// Names are the first 20 of the NameCount entries that it will undo.
	Names     []string `json:"names"`
	NameCount int      `json:"name_count"`
}

// Revision describes one numbered version of a namespace's rules.
type Revision struct {
	// Number counts from 1. It is 0 for a namespace that never had rules.
	Number uint64    `json:"revision"`
	Time   time.Time `json:"time,omitzero"`
	Author string    `json:"author"`
	Reason string    `json:"reason"`
	// Action says what made the revision, such as "push" or "rollback to 3".
	Action string `json:"action"`
	// RuleCount counts rules, breakers, access and system rules.
	RuleCount int `json:"rule_count"`
	// RevertAt is set while the revert of this revision is pending.
	RevertAt time.Time `json:"revert_at,omitzero"`
}

// Rules is a revision with its rules.
type Rules struct {
	Namespace string `json:"namespace"`
	Revision
	// Set is as it was pushed, with no defaults filled in but the namespace.
	// Only a stale answer from a node's cache has them all.
	Set *rules.Set `json:"set"`
	// Stale says that no leader confirmed the answer, so it may be out of date.
	Stale bool `json:"stale"`
}

// History lists the revisions that are kept, newest first.
type History struct {
	Namespace string     `json:"namespace"`
	Revisions []Revision `json:"revisions"`
	// Pending lists the timed changes that are still to be undone, the next one first.
	Pending []PendingRevert `json:"pending"`
	// Stale says that no leader confirmed the answer, so it may be out of date.
	Stale bool `json:"stale"`
}

// Diff is what changed between two revisions.
type Diff struct {
	Namespace   string            `json:"namespace"`
	From        uint64            `json:"from"`
	To          uint64            `json:"to"`
	Differences rules.Differences `json:"differences"`
	// Stale says that no leader confirmed the answer, so it may be out of date.
	Stale bool `json:"stale"`
}

// Status describes one node, and the cluster as that node sees it.
type Status struct {
	ID      string `json:"id"`
	Address string `json:"address"`
	// Role is "leader", "follower", "candidate", "nonvoter" or "joining".
	Role string `json:"role"`
	// Leader is the leader's address, or empty.
	Leader string `json:"leader"`
	// Ready says that the node has a leader and current rules.
	Ready bool `json:"ready"`
	// Stale says that the leader did not answer, so revisions may be old and
	// clients are not listed.
	Stale   bool     `json:"stale"`
	Members []Member `json:"members"`
	// Namespaces lists those that the caller may see, by name.
	Namespaces []Namespace `json:"namespaces"`
	Caller     Caller      `json:"caller"`
}

// Caller is who a node takes the caller for.
type Caller struct {
	// Name is that of the token or certificate, if it has one.
	Name string `json:"name"`
	// Role is "viewer", "admin" or "member".
	Role string `json:"role"`
	// Namespaces are those to which the role is limited, if it is.
	Namespaces []string `json:"namespaces"`
}

// Member is a node of the cluster.
type Member struct {
	ID      string `json:"id"`
	Address string `json:"address"`
	Voter   bool   `json:"voter"`
	Leader  bool   `json:"leader"`
	// Healthy says that the leader hears from it. It is unknown in a stale answer.
	Healthy bool `json:"healthy"`
}

// Members lists the nodes of the cluster.
type Members struct {
	Members []Member `json:"members"`
	// Stale says that the leader did not answer, so the list may be out of date.
	Stale bool `json:"stale"`
}

// Namespace is a namespace's current revision and those who use it.
type Namespace struct {
	Name string `json:"name"`
	Revision
	Clients []ClientStatus `json:"clients"`
	// Pending lists the timed changes that are still to be undone, the next one first.
	Pending []PendingRevert `json:"pending"`
	// OverrideUntil is when the override of the node that answered ends, if it has one.
	OverrideUntil time.Time `json:"override_until,omitzero"`
}

// ClientStatus is a token client as the leader sees it.
type ClientStatus struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Node is the address of the node it lives in; empty for a plain client.
	Node string `json:"node"`
	// Door says that it serves only that node's doors.
	Door      bool   `json:"door"`
	Connected bool   `json:"connected"`
	Fallback  bool   `json:"fallback"`
	Revision  uint64 `json:"revision"`
	// TooOldFor names what the current rules use that the client's version lacks, with commas between.
	// It keeps its earlier rules if it cannot read these, and reads an address range as text.
	TooOldFor string `json:"too_old_for,omitempty"`
}
