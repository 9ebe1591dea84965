// Package door holds what the doors of a node have in common. Each door
// is a package below this one that turns one protocol into calls on the
// Controller of a namespace, so that callers of every kind draw on one budget.
package door

import (
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/tokens"
)

// Node is what a node gives its doors. Its methods are called concurrently,
// once or twice for each request, and must not wait for the network.
type Node interface {
	// Controller returns the controller of a namespace, or false if the
	// namespace has no rules. The node then logs, lists and alerts on its name.
	Controller(namespace string) (*flow.Controller, bool)

	// FlowRule finds the rule with a flow_id, among the rules with `per` if
	// keyed is set and among the others if not.
	FlowRule(id int64, keyed bool) (namespace, rule string, ok bool)

	// Join counts one more Sentinel connection in a namespace, which need not
	// have rules yet, until leave is called. It returns the count including
	// this connection.
	Join(namespace string) (connected int, leave func())

	// Alert tells operators that a door met a rule which it cannot enforce. The
	// summary says why, and follows "RULE is not enforced: ".
	Alert(namespace, rule, summary string)
}

// Release ends a decision whose call the door will never see finish. Tokens
// stay spent, concurrency slots are freed, and breakers learn nothing.
func Release(d *flow.Decision) { d.Done(tokens.ErrNoOutcome) }

// Millis returns d in milliseconds, rounded up so that a caller who sleeps
// that long is never early.
func Millis(d time.Duration) int64 {
	ms := d.Milliseconds()
	if d%time.Millisecond > 0 {
		ms++
	}
	return ms
}
