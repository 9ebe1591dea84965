package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/internal/server/door/ticket"
	"github.com/sluice/sluice/internal/server/metrics/family"
)

// tickets exports the tickets that this node's doors have issued.
type tickets struct {
	*family.Group[ticket.Counts]
	counts func() map[string]ticket.Counts
}

func newTickets(counts func() map[string]ticket.Counts) tickets {
	families := family.NewGroup[ticket.Counts]("sluice_tickets_", namespaceLabel).
		Gauge("open", "Tickets that this node holds.",
			func(c ticket.Counts) float64 { return float64(c.Open) }).
		Counter("lapsed_total", "Tickets whose ttl passed before their caller ended them.",
			func(c ticket.Counts) float64 { return float64(c.Lapsed) })
	return tickets{families, counts}
}

func (t tickets) Collect(out chan<- prometheus.Metric) {
	for namespace, counts := range t.counts() {
		t.Group.Collect(out, counts, namespace)
	}
}
