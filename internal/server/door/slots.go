package door

import (
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/rules"
)

// AlertOnSlots raises an alert for each concurrency rule among those that apply to
// a request. It is for doors that never learn when a request ends, and so hold no slot.
func AlertOnSlots(node Node, namespace, doorName string, matches []flow.Match) {
	for _, m := range matches {
		if m.Rule != nil && m.Rule.Mode == rules.ModeConcurrency {
			AlertOnSlot(node, namespace, doorName, m.Name)
		}
	}
}

// AlertOnSlot is [AlertOnSlots] for one concurrency rule.
func AlertOnSlot(node Node, namespace, doorName, rule string) {
	node.Alert(namespace, rule, doorName+" does not say when a request ends, so its requests hold no slot")
}
