package fleet

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/internal/descriptor"
	"github.com/sluice/sluice/internal/label"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/rules"
)

// This file follows what the rules do not cover, and the rules that cover nothing.

const (
	maxStrays  = 32         // namespaces without rules whose clients are followed
	idleGrace  = reportLife // the time for every client to report a new rule
	noticeLife = 60 * second
	maxSummary = 512
)

// reporting returns the namespace that a report is counted in. One that has no
// rules is made if there is room, so that its traffic is in view before its first rule.
func (b *board) reporting(name string) *namespace {
	if b.namespaces[name] == nil && b.strays < maxStrays {
		b.strays++
		b.namespaces[strings.Clone(name)] = &namespace{stray: true, reports: map[string]*lastReport{}}
	}
	return b.namespaces[name]
}

// dropIfQuiet forgets a namespace without rules once it has nothing to show.
func (b *board) dropIfQuiet(now int64, name string, ns *namespace) {
	ns.uncovered.advance(now)
	if ns.stray && len(ns.reports) == 0 && ns.uncovered.older.total+ns.uncovered.newer.total == 0 {
		delete(b.namespaces, name)
		b.strays--
	}
}

// countUnknown counts the requests for namespaces that have no rules: those that
// a node's doors were asked about, and the reporting client's own.
func (b *board) countUnknown(from, now int64, name string, r *wire.Report) {
	add := func(name string, requests uint64) {
		if requests > 0 && b.unknown(name) {
			b.asked.addTotal(from, now, requests)
			b.asked.addName(name, requests)
		}
	}
	add(name, requestsIn(r))
	for _, n := range first(r.GetUnknownNamespaces(), maxStrays) {
		add(n.GetName(), n.GetRequests())
	}
}

// requestsIn counts the requests of a client whose namespace has no rules.
func requestsIn(r *wire.Report) uint64 {
	requests := r.GetUncoveredRequests()
	for _, rr := range r.GetRules() { // of a client that brought rules of its own
		requests += admitted(rr) + rr.GetRefused()
	}
	return requests
}

// unknown is false for the default namespace, in which every new cluster is asked.
func (b *board) unknown(name string) bool {
	ns := b.namespaces[name]
	return name != rules.DefaultNamespace && (ns == nil || ns.number == 0)
}

func (ns *namespace) countCoverage(from, now int64, r *wire.Report) {
	if r.GetUncoveredRequests() > 0 {
		ns.uncoveredTotal += r.GetUncoveredRequests()
		ns.uncovered.addTotal(from, now, r.GetUncoveredRequests())
		for _, n := range first(r.GetUncovered(), shownNames) {
			ns.uncovered.addName(n.GetName(), n.GetRequests())
		}
	}
	for _, n := range r.GetNotices() {
		if t := ns.tracks[n.GetRule()]; t != nil {
			t.notice, t.noticeUntil = clipTo(n.GetSummary(), maxSummary), now+noticeLife
		}
	}
}

// uncoveredNow leaves out the resources that have been given a rule since.
func (ns *namespace) uncoveredNow(now int64) (busiest []NameCount, rate float64) {
	return ns.uncovered.list(now, func(resource string) bool {
		if ns.covers == nil {
			ns.covers = coverOf(ns.rules)
		}
		return !ns.covers(resource)
	})
}

// coverOf returns a test for the resources that some rule names, or matches whatever their labels.
func coverOf(set []rules.Rule) func(resource string) bool {
	names := map[string]bool{}
	var patterns []label.Pattern
	for i := range set {
		switch r := &set[i]; {
		case r.Disabled:
		case r.Pattern == "":
			names[r.Resource] = true
		case len(r.Match)+len(r.MatchAny)+len(r.MatchPatterns) == 0:
			patterns = append(patterns, label.NewPattern(r.Pattern))
		}
	}
	return func(resource string) bool {
		return names[resource] || slices.ContainsFunc(patterns, func(p label.Pattern) bool { return p.Matches(resource) })
	}
}

// settleCoverage decides whether a rule is idle, or lacks its label.
func (t *track) settleCoverage(now int64) {
	t.labelMissing = len(t.rule.Per) > 0 && now < t.missingUntil && now >= t.labelledUntil
	matched := t.lastSeen > 0 && now-t.lastSeen <= historySpan
	t.idle = !matched && !t.labelMissing && !t.rule.Disabled && now-t.since >= idleGrace && !onStandby(t.rule.Resource)
}

// onStandby reports a rule that Envoy's importer adds in case a descriptor brings its
// own limit. Nobody wrote it, and it is no mistake that it matches nothing.
func onStandby(resource string) bool {
	return descriptor.IsResource(resource) &&
		slices.ContainsFunc(descriptor.OwnLimitUnits(), func(u descriptor.Unit) bool { return u.OwnLimit() == resource })
}

// suspects lists the rules that are idle and those that lack their label, in the order of the set.
func (ns *namespace) suspects() (idle, labelMissing []string) {
	for i := range ns.rules {
		switch t := ns.tracks[ns.rules[i].Name]; {
		case t.idle:
			idle = append(idle, t.rule.Name)
		case t.labelMissing:
			labelMissing = append(labelMissing, t.rule.Name)
		}
	}
	return idle, labelMissing
}

func (ns *namespace) describeCoverage(now int64, o *api.FleetOverview) {
	busiest, rate := ns.uncoveredNow(now)
	idle, labelMissing := ns.suspects()
	o.Uncovered, o.UncoveredRate = namesForAPI(busiest), rate
	o.IdleRules, o.IdleCount, o.LabelMissingRules = first(idle, shownNames), uint32(len(idle)), first(labelMissing, shownNames)
}

func first[T any](list []T, n int) []T { return list[:min(n, len(list))] }
