package metrics

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/flow/promflow"
)

// controllers exports of a node's own controllers what any application exports.
type controllers struct {
	list func() map[string]*flow.Controller

	mu sync.Mutex
	// A collector lives as long as its controller, since it remembers the
	// refusals of breakers that the controller has dropped.
	kept map[*flow.Controller]prometheus.Collector
}

// Describe is empty because namespaces come and go.
func (*controllers) Describe(chan<- *prometheus.Desc) {}

func (c *controllers) Collect(out chan<- prometheus.Metric) {
	for _, collector := range c.current() {
		collector.Collect(out)
	}
}

func (c *controllers) current() map[*flow.Controller]prometheus.Collector {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := map[*flow.Controller]prometheus.Collector{}
	for name, ctl := range c.list() {
		if now[ctl] = c.kept[ctl]; now[ctl] == nil {
			now[ctl] = prometheus.WrapCollectorWith(prometheus.Labels{namespaceLabel: name}, promflow.NewCollector(ctl))
		}
	}
	c.kept = now
	return now
}
