package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/api"
)

// The thresholds are those of examples/prometheus/alerts.yaml.
const (
	refusingPart = 0.25 // of what is offered
	refusingRate = 1    // tokens a second
	overloadPart = 1.1  // of the ceiling
	lagGrace     = 5 * second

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

	return append(alerts, ruleAlerts(ns, "rule-refusing", warning, func(t *track) (float64, string) {
		refused := float64(t.refusing.refused)
		offered := refused + float64(t.refusing.admitted)
		if refused < refusingRate*b.seconds(refusingSeconds) || refused <= refusingPart*offered {
			return 0, ""
		}
		return refused, fmt.Sprintf("is refusing %.0f%% of its traffic.", 100*refused/offered)
	})...)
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
