// Package figures lists what a flow.Controller exports as metrics. Both promflow and
// otelflow export this list, and it depends on neither's library.
package figures

import (
	"strings"
	"sync"

	"github.com/sluice/sluice/flow"
)

// Figure is one metric.
type Figure struct {
	Name    string // as OpenTelemetry has it, such as "sluice.rule.refused"
	Help    string
	Counter bool   // it only grows; otherwise it is a gauge
	Seconds bool   // its unit; otherwise it is a count
	Label   string // the name of its one label, or ""
}

// PrometheusName is also what OpenTelemetry's exporters make of the figure.
func (f Figure) PrometheusName() string {
	name := strings.ReplaceAll(f.Name, ".", "_")
	if f.Seconds {
		name += "_seconds"
	}
	if f.Counter {
		name += "_total"
	}
	return name
}

// Sample takes one value of a figure. label is the value of its label, in valid UTF-8.
type Sample func(f Figure, value float64, label string)

// Reader reads the figures of one controller. It is safe for concurrent use.
type Reader struct {
	ctl      *flow.Controller
	process  table[*flow.Stats]
	rules    table[*flow.RuleStats]
	breakers table[breakerStates]
	client   table[*flow.ClusterStats]

	mu           sync.Mutex
	lastBreakers map[string]breakerStates
}

// NewReader returns a reader, which adds nothing to the cost of a decision.
func NewReader(ctl *flow.Controller) *Reader {
	return &Reader{ctl: ctl, process: processTable(), rules: ruleTable(), breakers: breakerTable(), client: clientTable()}
}

// Figures lists all that Read may give.
func (r *Reader) Figures() []Figure {
	return r.client.list(r.breakers.list(r.rules.list(r.process.list(nil))))
}

// Read gives the present values.
func (r *Reader) Read(sample Sample) {
	r.mu.Lock()
	stats := r.ctl.Stats()
	breakers := byName(stats.Breakers, r.lastBreakers)
	r.lastBreakers = breakers
	r.mu.Unlock()

	r.process.read(sample, &stats, "")
	for i := range stats.Rules {
		// A process uses few of a large namespace's rules.
		if rule := &stats.Rules[i]; rule.Admitted+rule.Refused+rule.ShadowRefused > 0 {
			r.rules.read(sample, rule, rule.Name)
		}
	}
	for name, states := range breakers {
		r.breakers.read(sample, states, name)
	}
	if stats.Cluster != nil {
		r.client.read(sample, stats.Cluster, "")
	}
}

// A table has the figures that are read from one T.
type table[T any] struct {
	prefix, label string
	rows          []row[T]
}

type row[T any] struct {
	name  string
	kind  kind
	help  string
	value func(T) float64
}

type kind int

const (
	gauge   kind = 0
	counter kind = 1
	seconds kind = 2
)

func (t table[T]) figure(r row[T]) Figure {
	return Figure{Name: t.prefix + r.name, Help: r.help, Counter: r.kind&counter != 0, Seconds: r.kind&seconds != 0, Label: t.label}
}

func (t table[T]) list(all []Figure) []Figure {
	for _, r := range t.rows {
		all = append(all, t.figure(r))
	}
	return all
}

func (t table[T]) read(sample Sample, from T, label string) {
	label = strings.ToValidUTF8(label, "\uFFFD")
	for _, r := range t.rows {
		sample(t.figure(r), r.value(from), label)
	}
}
