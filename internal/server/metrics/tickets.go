package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/internal/server/door/ticket"
)

// tickets exports the tickets that this node's doors have issued.
type tickets struct {
	counts       func() map[string]ticket.Counts
	open, lapsed *prometheus.Desc
}

func newTickets(counts func() map[string]ticket.Counts) tickets {
	labels := []string{namespaceLabel}
	return tickets{
		counts: counts,
		open:   prometheus.NewDesc("sluice_tickets_open", "Tickets that this node holds.", labels, nil),
		lapsed: prometheus.NewDesc("sluice_tickets_lapsed_total", "Tickets whose ttl passed before their caller ended them.", labels, nil),
	}
}

func (t tickets) Describe(out chan<- *prometheus.Desc) {
	out <- t.open
	out <- t.lapsed
}

func (t tickets) Collect(out chan<- prometheus.Metric) {
	for namespace, counts := range t.counts() {
		out <- prometheus.MustNewConstMetric(t.open, prometheus.GaugeValue, float64(counts.Open), namespace)
		out <- prometheus.MustNewConstMetric(t.lapsed, prometheus.CounterValue, float64(counts.Lapsed), namespace)
	}
}
