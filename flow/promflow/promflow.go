// Package promflow exports a flow.Controller's counts to Prometheus.
//
// The only labels are the names of rules and breakers. Keys, resources and
// label values never become labels, so traffic cannot add series.
package promflow

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/family"
	"github.com/sluice/sluice/internal/guard/breaker"
)

// NewCollector returns a collector that reads ctl.Stats at each scrape, and so
// adds nothing to the cost of a decision. It is safe for concurrent use. To
// register the collectors of several controllers, give each a label of its own
// with prometheus.WrapCollectorWith.
func NewCollector(ctl *flow.Controller) prometheus.Collector {
	return &collector{ctl: ctl, process: processFamilies(), rules: ruleFamilies(), breakers: breakerFamilies(), client: clientFamilies()}
}

type collector struct {
	ctl      *flow.Controller
	process  *family.Group[*flow.Stats]
	rules    *family.Group[*flow.RuleStats]
	breakers *family.Group[breakerStates]
	client   *family.Group[*flow.ClusterStats]

	mu           sync.Mutex
	lastBreakers map[string]breakerStates
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	c.process.Describe(out)
	c.rules.Describe(out)
	c.breakers.Describe(out)
	c.client.Describe(out)
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	stats := c.ctl.Stats()
	breakers := byName(stats.Breakers, c.lastBreakers)
	c.lastBreakers = breakers
	c.mu.Unlock()

	c.process.Collect(out, &stats)
	for i := range stats.Rules {
		// A process uses few of a large namespace's rules.
		if r := &stats.Rules[i]; r.Admitted+r.Refused+r.ShadowRefused > 0 {
			c.rules.Collect(out, r, r.Name)
		}
	}
	for name, states := range breakers {
		c.breakers.Collect(out, states, name)
	}
	if stats.Cluster != nil {
		c.client.Collect(out, stats.Cluster)
	}
}

// breakerStates sums over the resources that one pattern or default breaker covers.
type breakerStates struct {
	open, halfOpen, refused float64
	// forgotten makes up for the refusals of idle resources that the controller
	// has dropped. Prometheus would take a falling sum for a restart.
	forgotten float64
}

func byName(breakers []flow.BreakerStats, last map[string]breakerStates) map[string]breakerStates {
	sums := map[string]breakerStates{}
	for _, b := range breakers {
		s := sums[b.Name]
		s.open += family.Flag(b.State == breaker.Open)
		s.halfOpen += family.Flag(b.State == breaker.HalfOpen)
		s.refused += float64(b.Refused)
		sums[b.Name] = s
	}
	for name, s := range sums {
		s.forgotten = last[name].forgotten + max(last[name].refused-s.refused, 0)
		sums[name] = s
	}
	return sums
}

func processFamilies() *family.Group[*flow.Stats] {
	type stats = *flow.Stats
	return family.NewGroup[stats]("sluice_").
		Counter("system_refused_total", "Refusals by system protection.", func(s stats) float64 { return float64(s.SystemRefused) }).
		Counter("access_refused_total", "Refusals by access lists.", func(s stats) float64 { return float64(s.AccessRefused) })
}

func ruleFamilies() *family.Group[*flow.RuleStats] {
	type rule = *flow.RuleStats
	return family.NewGroup[rule]("sluice_rule_", "rule").
		Counter("admitted_total", "Tokens admitted, including those that a shadow rule would have refused.", func(r rule) float64 { return float64(r.Admitted + r.ShadowRefused) }).
		Counter("refused_total", "Tokens refused.", func(r rule) float64 { return float64(r.Refused) }).
		Counter("queued_total", "Tokens admitted after a wait.", func(r rule) float64 { return float64(r.Queued) }).
		Counter("shadow_refused_total", "Tokens that a shadow rule would have refused.", func(r rule) float64 { return float64(r.ShadowRefused) }).
		Counter("fallback_total", "Tokens decided without the leader.", func(r rule) float64 { return float64(r.Fallback) }).
		Counter("overflow_total", "Tokens of keys that found the key table full.", func(r rule) float64 { return float64(r.Overflow) }).
		Counter("completed_total", "Calls that completed.", func(r rule) float64 { return float64(r.Completed) }).
		Counter("response_seconds_total", "The time that completed calls took.", func(r rule) float64 { return r.ResponseTime.Seconds() }).
		Gauge("keys", "Keys that this process tracks.", func(r rule) float64 { return float64(r.Keys) })
}

func breakerFamilies() *family.Group[breakerStates] {
	return family.NewGroup[breakerStates]("sluice_breaker_", "breaker").
		Gauge("open", "Resources for which the breaker is open.", func(b breakerStates) float64 { return b.open }).
		Gauge("half_open", "Resources for which the breaker is probing.", func(b breakerStates) float64 { return b.halfOpen }).
		Counter("refused_total", "Refusals by the breaker.", func(b breakerStates) float64 { return b.refused + b.forgotten })
}

func clientFamilies() *family.Group[*flow.ClusterStats] {
	type client = *flow.ClusterStats
	return family.NewGroup[client]("sluice_client_").
		Gauge("fallback", "1 while this process decides without the leader.", func(c client) float64 { return family.Flag(c.Fallback) }).
		Gauge("revision", "The revision of the rules in this process.", func(c client) float64 { return float64(c.Revision) }).
		Gauge("override_seconds", "How much longer a local override replaces the rules.", func(c client) float64 { return c.OverrideLeft.Seconds() }).
		Counter("messages_total", "Messages sent to the leader.", func(c client) float64 { return float64(c.Messages) })
}
