package cli

import (
	"strings"

	"github.com/sluice/sluice/api"
)

const standInTitle = "Standing in for the leader"

type alert struct {
	Kind     string `json:"kind"`
	Severity string `json:"severity"`
	Rule     string `json:"rule,omitempty"`
	Summary  string `json:"summary"`
}

func alertsOf(o *api.FleetOverview) []alert {
	alerts := make([]alert, len(o.Alerts))
	for i, a := range o.Alerts {
		alerts[i] = alert{a.Kind, a.Severity, a.Rule, a.Summary}
	}
	return alerts
}

func drawAlerts(p *page, alerts []alert, few int) {
	for _, a := range alerts[:min(few, len(alerts))] {
		p.line("%s: %s", strings.ToUpper(a.Severity), a.Summary)
	}
	p.more(len(alerts)-few, "alert")
}
