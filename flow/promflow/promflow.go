// Package promflow exports a flow.Controller's counts to Prometheus.
//
// The only labels are the names of rules and breakers. Keys, resources and
// label values never become labels, so traffic cannot add series.
package promflow

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/figures"
)

// NewCollector returns a collector that reads ctl.Stats at each scrape, and so
// adds nothing to the cost of a decision. It is safe for concurrent use. To
// register the collectors of several controllers, give each a label of its own
// with prometheus.WrapCollectorWith.
func NewCollector(ctl *flow.Controller) prometheus.Collector {
	c := &collector{reader: figures.NewReader(ctl), descs: map[string]*prometheus.Desc{}}
	for _, f := range c.reader.Figures() {
		var labels []string
		if f.Label != "" {
			labels = []string{f.Label}
		}
		c.descs[f.Name] = prometheus.NewDesc(f.PrometheusName(), f.Help, labels, nil)
	}
	return c
}

type collector struct {
	reader *figures.Reader
	descs  map[string]*prometheus.Desc // by the figure's name
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range c.descs {
		out <- desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	c.reader.Read(func(f figures.Figure, value float64, label string) {
		kind := prometheus.GaugeValue
		if f.Counter {
			kind = prometheus.CounterValue
		}
		var labels []string
		if f.Label != "" {
			labels = []string{label}
		}
		out <- prometheus.MustNewConstMetric(c.descs[f.Name], kind, value, labels...)
	})
}
