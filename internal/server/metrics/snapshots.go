package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/internal/server/fleet"
	"github.com/sluice/sluice/internal/server/metrics/family"
)

// snapshots exports the node's state and, on the leader, the fleet's.
type snapshots func() fleet.Snapshot

// Describe is empty because most families exist only on the leader.
func (snapshots) Describe(chan<- *prometheus.Desc) {}

func (take snapshots) Collect(out chan<- prometheus.Metric) {
	s := take()
	nodeFamilies().Collect(out, &s)
	for _, n := range steady(s.Unknown) {
		nameRate("unknown_namespace_rate", "Requests a second for a namespace that has no rules.", namespaceLabel).Collect(out, n, n.Name)
	}
	everywhere, onLeader, perRule := namespaceFamilies(), fleetFamilies(), ruleFamilies()
	for i := range s.Namespaces {
		ns := &s.Namespaces[i]
		everywhere.Collect(out, ns, ns.Name)
		if s.Leading {
			onLeader.Collect(out, ns, ns.Name)
			collectCoverage(out, ns)
		}
		for j := range ns.Rules {
			perRule.Collect(out, &ns.Rules[j], ns.Name, ns.Rules[j].Name)
		}
	}
}

func collectCoverage(out chan<- prometheus.Metric, ns *fleet.NamespaceSnapshot) {
	uncovered := nameRate("uncovered_rate", "Requests a second for one of the busiest resources that no rule matches.", namespaceLabel, "resource")
	for _, n := range steady(ns.Uncovered) {
		uncovered.Collect(out, n, ns.Name, n.Name)
	}
	flag := func(name, help string, rules []string) {
		group := family.NewGroup[string]("sluice_fleet_", namespaceLabel, "rule").Gauge(name, help, func(string) float64 { return 1 })
		for _, rule := range rules {
			group.Collect(out, rule, ns.Name, rule)
		}
	}
	flag("rule_idle", "1 for a rule that has matched no request for ten minutes, or since it or this leader began.", ns.Idle)
	flag("rule_label_missing", "1 for a rule whose requests all lack one of its per labels.", ns.LabelMissing)
}

func nameRate(name, help string, labels ...string) *family.Group[fleet.NameCount] {
	return family.NewGroup[fleet.NameCount]("sluice_fleet_", labels...).Gauge(name, help, func(n fleet.NameCount) float64 { return n.Rate })
}

// steady keeps the names that were asked for again and again. Callers choose
// them, and each would be a new series in Prometheus.
func steady(names []fleet.NameCount) []fleet.NameCount {
	const leastRequests = 10
	return slices.DeleteFunc(slices.Clone(names), func(n fleet.NameCount) bool { return n.Requests < leastRequests })
}

func nodeFamilies() *family.Group[*fleet.Snapshot] {
	type node = *fleet.Snapshot
	return family.NewGroup[node]("sluice_node_").
		Gauge("has_leader", "1 if this node knows of a leader.", func(s node) float64 { return family.Flag(s.Node.Leader != "") }).
		Gauge("is_leader", "1 if this node leads.", func(s node) float64 { return family.Flag(s.Leading) }).
		Gauge("raft_term", "Raft's term, which rises with each election.", func(s node) float64 { return float64(s.Node.Term) }).
		Gauge("members", "Nodes in the cluster.", func(s node) float64 { return float64(s.Node.Members) }).
		Gauge("voters", "Nodes that vote.", func(s node) float64 { return float64(s.Node.Voters) }).
		Gauge("clock_skew_seconds", "This node's wall clock less the cluster's time.", func(s node) float64 { return s.Node.Skew.Seconds() }).
		Where(func(s node) bool { return s.Leading }).
		Gauge("voters_down", "Voters that do not answer this leader, or are far behind.", func(s node) float64 { return float64(len(s.Node.VotersDown)) }).
		Gauge("unknown_namespaces", "Namespaces without rules that were asked for lately, up to 20.", func(s node) float64 { return float64(len(s.Unknown)) })
}

func namespaceFamilies() *family.Group[*fleet.NamespaceSnapshot] {
	type ns = *fleet.NamespaceSnapshot
	return family.NewGroup[ns]("sluice_node_", namespaceLabel).
		Gauge("revision", "The revision of the rules on this node.", func(n ns) float64 { return float64(n.Revision) }).
		Gauge("rules", "Rules in that revision.", func(n ns) float64 { return float64(n.RuleCount) })
}

func fleetFamilies() *family.Group[*fleet.NamespaceSnapshot] {
	type ns = *fleet.NamespaceSnapshot
	return family.NewGroup[ns]("sluice_fleet_", namespaceLabel).
		Gauge("clients", "Clients that the leader knows.", func(n ns) float64 { return float64(n.Clients) }).
		Gauge("clients_in_fallback", "Clients in fallback, or out of touch with the leader.", func(n ns) float64 { return float64(n.InFallback) }).
		Gauge("clients_lagging", "Connected clients with an old revision.", func(n ns) float64 { return float64(n.Lagging) }).
		Gauge("clients_overridden", "Clients whose rules a local override replaces.", func(n ns) float64 { return float64(n.Overridden) }).
		Gauge("breakers_open", "Open and half-open breakers, summed over clients.", func(n ns) float64 { return float64(n.OpenBreakers) }).
		Counter("lost_records_total", "Records of spending that clients' full logs dropped before they were committed.", func(n ns) float64 { return float64(n.LostRecords) }).
		Counter("uncovered_requests_total", "Requests for resources that no rule matches.", func(n ns) float64 { return float64(n.UncoveredTotal) })
}

func ruleFamilies() *family.Group[*fleet.RuleSnapshot] {
	type rule = *fleet.RuleSnapshot
	return family.NewGroup[rule]("sluice_fleet_", namespaceLabel, "rule").
		Counter("admitted_total", "Tokens admitted, including those that a shadow rule would have refused.", func(r rule) float64 { return float64(r.Admitted) }).
		Counter("refused_total", "Tokens refused.", func(r rule) float64 { return float64(r.Refused) }).
		Counter("queued_total", "Tokens admitted after a wait.", func(r rule) float64 { return float64(r.Queued) }).
		Counter("shadow_refused_total", "Tokens that a shadow rule would have refused.", func(r rule) float64 { return float64(r.ShadowRefused) }).
		Counter("fallback_total", "Tokens decided without the leader.", func(r rule) float64 { return float64(r.Fallback) }).
		Counter("overflow_total", "Tokens of keys past max_keys.", func(r rule) float64 { return float64(r.Overflow) }).
		Counter("completed_total", "Calls that completed.", func(r rule) float64 { return float64(r.Completed) }).
		Counter("response_seconds_total", "The time that completed calls took.", func(r rule) float64 { return r.ResponseSeconds }).
		Where(func(r rule) bool { return r.Keyed }).
		Gauge("keys", "Keys that have a budget.", func(r rule) float64 { return float64(r.Keys) }).
		Where(func(r rule) bool { return r.HasLimit }).
		Gauge("limit_rate", "The fleet's limit in tokens a second.", func(r rule) float64 { return r.LimitRate }).
		Gauge("admitted_ratio", "Tokens admitted in the last minute over the most that the limit allows in one.", func(r rule) float64 { return r.Load })
}
