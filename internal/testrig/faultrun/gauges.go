//go:build unix

package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/sluice/sluice/internal/testrig/faultrig"
	"github.com/sluice/sluice/internal/testrig/faultrig/calls"
	"github.com/sluice/sluice/internal/testrig/plot"
)

const megabyte = 1 << 20

// gauge is one kind of thing that must not grow, in several processes.
type gauge struct {
	name, unit string
	slack      float64 // growth that is noise, whatever the size
	series     []plot.Series
}

func (g *gauge) add(name string, p plot.Point) {
	for i := range g.series {
		if g.series[i].Name == name {
			g.series[i].Points = append(g.series[i].Points, p)
			return
		}
	}
	g.series = append(g.series, plot.Series{Name: name, Points: []plot.Point{p}})
}

// gauges watches the processes that a soak never restarts, and every data directory.
type gauges struct {
	t                        *trial
	flooder                  *faultrig.Worker
	memory, goroutines, disk gauge
}

func newGauges(t *trial, flooder *faultrig.Worker) *gauges {
	return &gauges{
		t: t, flooder: flooder,
		memory:     gauge{name: "memory", unit: "MB", slack: 4},
		goroutines: gauge{name: "goroutines", unit: "goroutines", slack: 10},
		disk:       gauge{name: "disk", unit: "MB", slack: 4},
	}
}

func (g *gauges) sample() {
	t := g.t
	at := func(y float64) plot.Point { return plot.Point{X: (calls.Now() - t.began).Seconds(), Y: y} }
	page, err := t.nodes[0].Request(faultrig.Patience, "GET", "/metrics", "")
	t.Must(err)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(page))
	t.Must(err)
	metric := func(name string) float64 {
		if len(families[name].GetMetric()) == 0 {
			t.Fatalf("/metrics has no %s", name)
		}
		return families[name].GetMetric()[0].GetGauge().GetValue()
	}
	g.memory.add("server resident", at(metric("process_resident_memory_bytes")/megabyte))
	g.goroutines.add("server", at(metric("go_goroutines")))
	for i, w := range []*faultrig.Worker{t.workers[0], g.flooder} {
		name, s := []string{"client", "client with keys"}[i], w.Status()
		g.memory.add(name+" heap", at(float64(s.LiveHeap)/megabyte))
		g.goroutines.add(name, at(float64(int64(s.Goroutines)-s.InFlight)))
	}
	for i, n := range t.nodes {
		g.disk.add(fmt.Sprint("server ", i+1), at(float64(size(n.Dir))/megabyte))
	}
}

// size skips the files that vanish while it looks.
func size(dir string) (total int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			total += info.Size()
		}
		return nil
	})
	return total
}

// judge compares peaks, since snapshots and collections make sawteeth. What grows
// steadily from nothing is half as large again in the last third as in the second.
func (g *gauges) judge() {
	t := g.t
	third := (t.ended - t.began).Seconds() / 3
	for _, kind := range []gauge{g.memory, g.goroutines, g.disk} {
		for _, s := range kind.series {
			var peaks [3]float64
			for _, p := range s.Points {
				i := min(int(p.X/third), 2)
				peaks[i] = max(peaks[i], p.Y)
			}
			most := 1.2*peaks[1] + kind.slack
			t.require(fmt.Sprintf("Peak %s in each third: %s", kind.name, s.Name),
				fmt.Sprintf("%.0f, %.0f, %.0f %s", peaks[0], peaks[1], peaks[2], kind.unit),
				fmt.Sprintf("last ≤ %.0f", most), peaks[2] <= most)
		}
		t.charts["-"+kind.name] = plot.Chart{Title: t.title + ": " + kind.name, XLabel: "seconds", YLabel: kind.unit, Series: kind.series}
	}
}
