package cli

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/rules"
)

// fleetReport is what a status shows of the fleet. The maps are by namespace.
type fleetReport struct {
	Coverage map[string]coverage `json:"coverage"`
	Alerts   map[string][]alert  `json:"alerts"`
	StandIns []string            `json:"stand_ins"`
	Unknown  []ratedName         `json:"unknown_namespaces"`
}

// shownNamespaces lists the namespaces whose fleet a status asks about.
func (s *session) shownNamespaces(status *admin.Status) (names []string) {
	if status.Stale && status.Leader != "" {
		return nil // each question would wait for a leader that does not answer
	}
	for _, n := range status.Namespaces {
		names = append(names, n.Name)
	}
	if len(names) == 0 && len(status.Caller.Namespaces) == 0 {
		names = []string{cmp.Or(s.Namespace, rules.DefaultNamespace)}
	}
	return names
}

// fetchFleet asks about several namespaces at once, and leaves out those for
// which no answer comes.
func fetchFleet(ctx context.Context, fleet api.FleetClient, namespaces []string) (fleetReport, error) {
	overviews := make([]*api.FleetOverview, len(namespaces))
	var calls errgroup.Group
	calls.SetLimit(8)
	for i, name := range namespaces {
		calls.Go(func() (err error) {
			overviews[i], err = fleet.Overview(ctx, &api.FleetOverviewRequest{Namespace: name, Limit: 1})
			return err
		})
	}
	err := calls.Wait()
	r := fleetReport{Coverage: map[string]coverage{}, Alerts: map[string][]alert{}, StandIns: []string{}, Unknown: []ratedName{}}
	for _, o := range overviews {
		if o != nil {
			r.Coverage[o.Namespace], r.Alerts[o.Namespace] = coverageOf(o), alertsOf(o)
			r.StandIns, r.Unknown = append(r.StandIns, o.StandIns...), ratedNames(o.UnknownNamespaces)
		}
	}
	slices.Sort(r.StandIns)
	r.StandIns = slices.Compact(r.StandIns)
	return r, err
}

// draw adds a namespace's alerts and coverage. It leaves out the alerts whose facts
// a status has in other lines.
func (r fleetReport) draw(p *page, namespace string) {
	elsewhere := []string{"no-leader", "voter-down", "unknown-namespace", "clients-in-fallback", "revision-lag", "old-client", "label-missing"}
	drawAlerts(p, slices.DeleteFunc(slices.Clone(r.Alerts[namespace]), func(a alert) bool { return slices.Contains(elsewhere, a.Kind) }), fewLines)
	r.Coverage[namespace].draw(p, fewLines)
}
