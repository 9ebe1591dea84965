package figures

import (
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/guard/breaker"
)

// breakerStates sums over the resources that one pattern or default breaker covers.
type breakerStates struct {
	open, halfOpen, refused float64
	// forgotten makes up for the refusals of idle resources that the controller
	// has dropped. A monitor would take a falling sum for a restart.
	forgotten float64
}

func byName(breakers []flow.BreakerStats, last map[string]breakerStates) map[string]breakerStates {
	sums := map[string]breakerStates{}
	for _, b := range breakers {
		s := sums[b.Name]
		s.open += flag(b.State == breaker.Open)
		s.halfOpen += flag(b.State == breaker.HalfOpen)
		s.refused += float64(b.Refused)
		sums[b.Name] = s
	}
	for name, s := range sums {
		s.forgotten = last[name].forgotten + max(last[name].refused-s.refused, 0)
		sums[name] = s
	}
	return sums
}

func processTable() table[*flow.Stats] {
	type stats = *flow.Stats
	return table[stats]{"sluice.", "", []row[stats]{
		{"system_refused", counter, "Refusals by system protection.", func(s stats) float64 { return float64(s.SystemRefused) }},
		{"access_refused", counter, "Refusals by access lists.", func(s stats) float64 { return float64(s.AccessRefused) }},
	}}
}

func ruleTable() table[*flow.RuleStats] {
	type rule = *flow.RuleStats
	return table[rule]{"sluice.rule.", "rule", []row[rule]{
		{"admitted", counter, "Tokens admitted, including those that a shadow rule would have refused.", func(r rule) float64 { return float64(r.Admitted + r.ShadowRefused) }},
		{"refused", counter, "Tokens refused.", func(r rule) float64 { return float64(r.Refused) }},
		{"queued", counter, "Tokens admitted after a wait.", func(r rule) float64 { return float64(r.Queued) }},
		{"shadow_refused", counter, "Tokens that a shadow rule would have refused.", func(r rule) float64 { return float64(r.ShadowRefused) }},
		{"fallback", counter, "Tokens decided without the leader.", func(r rule) float64 { return float64(r.Fallback) }},
		{"overflow", counter, "Tokens of keys past max_keys.", func(r rule) float64 { return float64(r.Overflow) }},
		{"completed", counter, "Calls that completed.", func(r rule) float64 { return float64(r.Completed) }},
		{"response", counter | seconds, "The time that completed calls took.", func(r rule) float64 { return r.ResponseTime.Seconds() }},
		{"keys", gauge, "Keys that this process tracks.", func(r rule) float64 { return float64(r.Keys) }},
	}}
}

func breakerTable() table[breakerStates] {
	return table[breakerStates]{"sluice.breaker.", "breaker", []row[breakerStates]{
		{"open", gauge, "Resources for which the breaker is open.", func(b breakerStates) float64 { return b.open }},
		{"half_open", gauge, "Resources for which the breaker is probing.", func(b breakerStates) float64 { return b.halfOpen }},
		{"refused", counter, "Refusals by the breaker.", func(b breakerStates) float64 { return b.refused + b.forgotten }},
	}}
}

func clientTable() table[*flow.ClusterStats] {
	type client = *flow.ClusterStats
	return table[client]{"sluice.client.", "", []row[client]{
		{"fallback", gauge, "1 while this process decides without the leader.", func(c client) float64 { return flag(c.Fallback) }},
		{"stand_in", gauge, "1 while a node decides this process's keys in the leader's place.", func(c client) float64 { return flag(c.StandIn != "") }},
		{"lost_records", counter, "Records of spending that a full log dropped before they were committed.", func(c client) float64 { return float64(c.LostRecords) }},
		{"revision", gauge, "The revision of the rules in this process.", func(c client) float64 { return float64(c.Revision) }},
		{"override", gauge | seconds, "How much longer a local override replaces the rules.", func(c client) float64 { return c.OverrideLeft.Seconds() }},
		{"messages", counter, "Messages sent to the leader.", func(c client) float64 { return float64(c.Messages) }},
	}}
}

func flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}
