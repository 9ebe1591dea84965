package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/rules"
)

// The thresholds are those of examples/prometheus/alerts.yaml.
const (
	refusingPart = 0.25 // of what is offered
	refusingRate = 1    // tokens a second
	overloadPart = 1.1  // of the ceiling
	lagGrace     = 5 * second
	maxSkew      = time.Second
	// voterGrace is the time that a new leader takes to hear from every voter.
	voterGrace = 3 * second

	shownRuleAlerts = 10 // of each kind

	critical = "critical"
	warning  = "warning"
)

func noLeaderAlert(cause string) *api.FleetAlert {
	return &api.FleetAlert{
		Kind: "no-leader", Severity: critical,
		Summary: cause + " Without a leader, clients are in fallback and rules cannot be changed.",
	}
}

// alerts lists those that hold now, the critical ones first.
func (b *board) alerts(now int64, ns *namespace, clients []*api.FleetClientState) []*api.FleetAlert {
	alerts := ruleAlerts(ns, "above-limit", critical, func(t *track) (float64, string) {
		if t.load <= overloadPart {
			return 0, ""
		}
		return t.load, fmt.Sprintf("admitted %.1f times what its limit allows in the last minute.", t.load)
	})

	var fallback, lagging []string
	for _, c := range clients {
		if c.Fallback {
			fallback = append(fallback, cmp.Or(c.Name, c.Id))
		}
		if c.Lagging {
			lagging = append(lagging, cmp.Or(c.Name, c.Id))
		}
	}
	if len(fallback) > 0 {
		alerts = append(alerts, &api.FleetAlert{
			Kind: "clients-in-fallback", Severity: warning,
			Summary: fmt.Sprintf("In fallback: %s.", someOf(fallback)),
		})
	}
	if len(lagging) > 0 && now-ns.revisedAt > lagGrace {
		alerts = append(alerts, &api.FleetAlert{
			Kind: "revision-lag", Severity: warning,
			Summary: fmt.Sprintf("Revision %d has not reached %s.", ns.number, someOf(lagging)),
		})
	}

	if now < ns.lostUntil {
		alerts = append(alerts, &api.FleetAlert{
			Kind: "spending-lost", Severity: warning,
			Summary: fmt.Sprintf("Clients dropped %d records of spending from full logs, so some keys may get those tokens again.", ns.lostRecords),
		})
	}

	alerts = slices.Concat(alerts, ns.skewAlerts(clients), ns.coverageAlerts(now))

	return append(alerts, ruleAlerts(ns, "rule-refusing", warning, func(t *track) (float64, string) {
		refused := float64(t.refusing.refused)
		offered := refused + float64(t.refusing.admitted)
		if refused < refusingRate*b.seconds(refusingSeconds) || refused <= refusingPart*offered {
			return 0, ""
		}
		return refused, fmt.Sprintf("is refusing %.0f%% of its traffic.", 100*refused/offered)
	})...)
}

func oldClientAlerts(clients []Client) []*api.FleetAlert {
	var names, lacks []string
	for _, c := range clients {
		if len(c.TooOldFor) > 0 {
			names, lacks = append(names, cmp.Or(c.Name, c.ID)), c.TooOldFor
		}
	}
	if len(names) == 0 {
		return nil
	}
	return []*api.FleetAlert{{
		Kind: "old-client", Severity: warning,
		Summary: fmt.Sprintf("Upgrade %s: the rules use %s.", someOf(names), strings.Join(lacks, ", ")),
	}}
}

// skewAlerts names the nodes whose clocks are off, by the reports of their links.
func (ns *namespace) skewAlerts(clients []*api.FleetClientState) []*api.FleetAlert {
	var nodes []string
	for _, c := range clients {
		if r := ns.reports[c.Id]; r != nil && c.Node != "" && time.Duration(r.skew).Abs() > maxSkew {
			direction := "ahead"
			if r.skew < 0 {
				direction = "behind"
			}
			nodes = append(nodes, fmt.Sprintf("%s (%v %s)", c.Node, time.Duration(r.skew).Abs().Round(time.Second), direction))
		}
	}
	if len(nodes) == 0 {
		return nil
	}
	return []*api.FleetAlert{{
		Kind: "clock-skew", Severity: warning,
		Summary: fmt.Sprintf("The clock differs from the cluster's time on %s.", someOf(nodes)),
	}}
}

// coverageAlerts are about rules that do not limit as they were written to.
func (ns *namespace) coverageAlerts(now int64) []*api.FleetAlert {
	overflow := ruleAlerts(ns, "keys-overflow", warning, func(t *track) (float64, string) {
		if now >= t.overflowUntil {
			return 0, ""
		}
		return float64(t.totals.Overflow), fmt.Sprintf("has more keys than its max_keys of %d, so new keys may share a budget. Raise max_keys.", t.rule.MaxKeys)
	})
	missing := ruleAlerts(ns, "label-missing", warning, func(t *track) (float64, string) {
		effect := "they all share one budget"
		switch {
		case !t.labelMissing:
			return 0, ""
		case t.rule.IfMissing == rules.IfMissingSkip:
			effect = "it limits none of them"
		}
		return 1, fmt.Sprintf("has seen only requests that lack the label %s, so %s.", strings.Join(t.rule.Per, " or "), effect)
	})
	unenforced := ruleAlerts(ns, "not-enforced", warning, func(t *track) (float64, string) {
		if now >= t.noticeUntil {
			return 0, ""
		}
		return 1, "is not enforced: " + strings.TrimSuffix(t.notice, ".") + "."
	})
	return slices.Concat(overflow, missing, unenforced)
}

// clusterAlerts are those that concern every namespace.
func clusterAlerts(now int64, node NodeStatus, unknown []NameCount) (alerts []*api.FleetAlert) {
	if down := len(node.VotersDown); down > 0 && now > voterGrace {
		spare := (node.Voters-1)/2 - down
		consequence := fmt.Sprintf("The cluster can lose %d more.", spare)
		if spare <= 0 {
			consequence = "With one more lost, there is no leader."
		}
		alerts = append(alerts, &api.FleetAlert{
			Kind: "voter-down", Severity: warning,
			Summary: fmt.Sprintf("Down, of %d voters: %s. %s", node.Voters, someOf(node.VotersDown), consequence),
		})
	}
	var names []string
	for _, n := range unknown {
		names = append(names, strconv.Quote(n.Name))
	}
	if len(names) > 0 {
		alerts = append(alerts, &api.FleetAlert{
			Kind: "unknown-namespace", Severity: warning,
			Summary: fmt.Sprintf("Callers ask for namespaces that have no rules, and are not limited: %s.", someOf(names)),
		})
	}
	return alerts
}

// ruleAlerts returns an alert for each of the rules that judge weighs highest,
// and one more for all others that it weighs above 0.
func ruleAlerts(ns *namespace, kind, severity string, judge func(*track) (weight float64, predicate string)) []*api.FleetAlert {
	type finding struct {
		weight          float64
		rule, predicate string
	}
	var found []finding
	for name, t := range ns.tracks {
		if weight, predicate := judge(t); weight > 0 {
			found = append(found, finding{weight, name, predicate})
		}
	}
	slices.SortFunc(found, func(a, b finding) int {
		return cmp.Or(cmp.Compare(b.weight, a.weight), strings.Compare(a.rule, b.rule))
	})
	var alerts []*api.FleetAlert
	for _, f := range found[:min(len(found), shownRuleAlerts)] {
		alerts = append(alerts, &api.FleetAlert{Kind: kind, Severity: severity, Rule: f.rule, Summary: f.rule + " " + f.predicate})
	}
	if more := len(found) - len(alerts); more > 0 {
		alerts = append(alerts, &api.FleetAlert{Kind: kind, Severity: severity, Summary: fmt.Sprintf("The same holds for %d more.", more)})
	}
	return alerts
}

func someOf(names []string) string {
	const shown = 3
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
