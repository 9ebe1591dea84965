package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/rules"
)

const maxTrends = 200

func checkOverviewRequest(req *api.FleetOverviewRequest) error {
	if !slices.Contains([]string{"", "refused", "offered", "name"}, req.GetSort()) {
		return fmt.Errorf("sort must be refused, offered or name, not %q", clip(req.GetSort()))
	}
	if req.GetTrends() && (req.GetLimit() == 0 || req.GetLimit() > maxTrends) {
		return fmt.Errorf("trends need a limit of 1 to %d", maxTrends)
	}
	return nil
}

// overview describes a namespace, which may have no rules.
func (b *board) overview(now int64, name string, req *api.FleetOverviewRequest, clients []Client) *api.FleetOverview {
	ns := b.namespaces[name]
	if ns == nil {
		ns = &namespace{}
	}
	var total counts
	var matched []*track
	filter := strings.ToLower(req.GetFilter())
	for i := range ns.rules {
		t := ns.tracks[ns.rules[i].Name]
		total.add(&t.recent, 1)
		if passes(t.rule, filter) {
			matched = append(matched, t)
		}
	}
	slices.SortFunc(matched, order(req.GetSort()))

	o := &api.FleetOverview{
		Namespace: name, Revision: ns.number, TimeMs: b.startMS + b.settled*1000,
		Total: b.rates(&total), RuleCount: uint32(len(ns.rules)), Matched: uint32(len(matched)),
		Clients: ns.clientStates(clients), Breakers: ns.breakers(), LostRecords: ns.lostRecords,
	}
	o.StandIns = standIns(o.Clients)
	o.Alerts = append(b.alerts(now, ns, o.Clients), oldClientAlerts(clients)...)
	ns.describeCoverage(now, o)

	page := matched[min(uint64(req.GetOffset()), uint64(len(matched))):]
	if limit := uint64(req.GetLimit()); limit > 0 {
		page = page[:min(limit, uint64(len(page)))]
	}
	for _, t := range page {
		r := b.describe(t)
		if req.GetTrends() {
			s := b.minute(t)
			r.Trend = &api.FleetSeries{EndMs: s.EndMs, StepMs: s.StepMs, Admitted: s.Admitted, Refused: s.Refused}
		}
		o.Rules = append(o.Rules, r)
	}
	return o
}

func passes(r *rules.Rule, filter string) bool {
	return filter == "" || slices.ContainsFunc([]string{r.Name, r.Resource, r.Pattern}, func(text string) bool {
		return strings.Contains(strings.ToLower(text), filter)
	})
}

func order(by string) func(a, b *track) int {
	return func(a, b *track) int {
		if by == "" || by == "refused" {
			if c := cmp.Compare(b.recent.refused, a.recent.refused); c != 0 {
				return c
			}
		}
		if by != "name" {
			if c := cmp.Compare(b.recent.admitted+b.recent.refused, a.recent.admitted+a.recent.refused); c != 0 {
				return c
			}
		}
		return strings.Compare(a.rule.Name, b.rule.Name)
	}
}

// detail describes one rule, or returns nil if there is none of that name.
func (b *board) detail(name, rule string, clients []Client) *api.FleetDetail {
	ns := b.namespaces[name]
	if ns == nil || ns.tracks[rule] == nil {
		return nil
	}
	t := ns.tracks[rule]
	return &api.FleetDetail{Rule: b.describe(t), Minute: b.minute(t), History: b.history(t), Clients: ns.sharers(clients, rule)}
}

func (b *board) describe(t *track) *api.FleetRule {
	r := t.rule
	out := &api.FleetRule{
		Name: r.Name, Resource: r.Resource, Pattern: r.Pattern, Limit: r.Limit.String(),
		Mode: string(r.Mode), Scope: string(r.Scope), Per: r.Per, PerNode: r.PerNode,
		Shadow: r.Shadow, Disabled: r.Disabled, Rates: b.rates(&t.recent),
		TopKeys: keysForAPI(t.top), TopRefused: keysForAPI(t.topRefused), Keys: t.keyCount(), Overflow: t.totals.Overflow,
		Idle: t.idle, LabelMissing: t.labelMissing,
	}
	if rate, ok := t.allowances[len(t.allowances)-1].to.rate(); ok {
		out.LimitRate = &rate
	}
	return out
}

func keysForAPI(keys []keyCount) (out []*api.FleetKey) {
	for _, k := range keys {
		out = append(out, &api.FleetKey{Key: k.key, Offered: k.offered, Refused: k.refused})
	}
	return out
}

func (b *board) rates(c *counts) *api.FleetRates {
	seconds := b.seconds(rateSeconds)
	return &api.FleetRates{
		Offered:  (float64(c.admitted) + float64(c.refused)) / seconds,
		Admitted: float64(c.admitted) / seconds, Refused: float64(c.refused) / seconds,
		Queued: float64(c.queued) / seconds, ShadowRefused: float64(c.shadowRefused) / seconds,
		Fallback: float64(c.fallback) / seconds, ResponseMs: float64(c.meanResponseMS()),
	}
}

func (b *board) minute(t *track) *api.FleetSeries {
	if t.series == nil {
		return b.plot(&ring{width: second}, minuteSteps, t.allowances)
	}
	return b.plot(&t.series.minute, minuteSteps, t.allowances)
}

func (b *board) history(t *track) *api.FleetSeries {
	if t.series == nil {
		return b.plot(&ring{width: historyStep}, historySteps, t.allowances)
	}
	return b.plot(&t.series.history, historySteps, t.allowances)
}

// plot returns the ring's last complete steps as rates.
func (b *board) plot(r *ring, steps int64, limits allowances) *api.FleetSeries {
	end := b.settled * second / r.width
	s := &api.FleetSeries{EndMs: b.startMS + end*r.width/1e6, StepMs: uint32(r.width / 1e6)}
	seconds := float32(r.width / second)
	for i := max(end-steps, 0); i < end; i++ {
		c := r.sum(i, i+1)
		s.Admitted = append(s.Admitted, c.admitted/seconds)
		s.Refused = append(s.Refused, c.refused/seconds)
		s.Queued = append(s.Queued, c.queued/seconds)
		s.ShadowRefused = append(s.ShadowRefused, c.shadowRefused/seconds)
		s.ResponseMs = append(s.ResponseMs, c.meanResponseMS())
		limit, ok := limits.since(i*r.width + r.width/2)[0].to.rate()
		if !ok {
			limit = -1
		}
		s.LimitRate = append(s.LimitRate, float32(limit))
	}
	return s
}
