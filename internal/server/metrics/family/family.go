// Package family declares Prometheus metrics as tables that read a struct.
package family

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

// A Group is a list of metric families that have the same labels and are read
// from a T. Once built it is safe for concurrent use.
type Group[T any] struct {
	prefix  string
	labels  []string
	where   func(T) bool
	members []member[T]
}

type member[T any] struct {
	desc  *prometheus.Desc
	kind  prometheus.ValueType
	where func(T) bool
	read  func(T) float64
}

// NewGroup starts a group whose names begin with prefix.
func NewGroup[T any](prefix string, labels ...string) *Group[T] {
	return &Group[T]{prefix: prefix, labels: labels}
}

// Counter adds a counter.
func (g *Group[T]) Counter(name, help string, read func(T) float64) *Group[T] {
	return g.add(prometheus.CounterValue, name, help, read)
}

// Gauge adds a gauge.
func (g *Group[T]) Gauge(name, help string, read func(T) float64) *Group[T] {
	return g.add(prometheus.GaugeValue, name, help, read)
}

// Where makes the families added after it exist only for values that pass.
func (g *Group[T]) Where(passes func(T) bool) *Group[T] {
	g.where = passes
	return g
}

func (g *Group[T]) add(kind prometheus.ValueType, name, help string, read func(T) float64) *Group[T] {
	g.members = append(g.members, member[T]{prometheus.NewDesc(g.prefix+name, help, g.labels, nil), kind, g.where, read})
	return g
}

// Describe sends the description of each family.
func (g *Group[T]) Describe(out chan<- *prometheus.Desc) {
	for _, m := range g.members {
		out <- m.desc
	}
}

// Collect sends one sample of each family. labels are the values of the
// group's labels, and may be any bytes.
func (g *Group[T]) Collect(out chan<- prometheus.Metric, from T, labels ...string) {
	valid := make([]string, len(labels))
	for i, label := range labels {
		valid[i] = strings.ToValidUTF8(label, "\uFFFD")
	}
	for _, m := range g.members {
		if m.where == nil || m.where(from) {
			out <- prometheus.MustNewConstMetric(m.desc, m.kind, m.read(from), valid...)
		}
	}
}

// Flag is 1 for true and 0 for false.
func Flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}
