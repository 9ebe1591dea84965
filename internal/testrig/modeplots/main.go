// Command modeplots draws the plots of docs/modes.md by replaying one trace
// through each mode. Run it from the root of the repository:
//
//	go run ./internal/testrig/modeplots
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/cli/replay"
	"github.com/sluice/sluice/internal/testrig/plot"
	"github.com/sluice/sluice/rules"
)

const (
	ms     = time.Millisecond
	step   = 100 * ms
	length = 16 * time.Second
)

func main() {
	files, err := draw(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	for name, svg := range files {
		if err := os.WriteFile(filepath.Join("docs", "img", name), svg, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

// draw returns the plots by file name.
func draw(ctx context.Context) (map[string][]byte, error) {
	files := map[string][]byte{}
	for _, r := range []struct {
		mode   rules.Mode
		fields string
	}{
		{rules.ModeDefault, "limit: 100/s"},
		{rules.ModeFixedWindow, "limit: 100/s"},
		{rules.ModeSlidingLog, "limit: 100/s"},
		{rules.ModeTokenBucket, "limit: 100/s, burst: 150"},
		{rules.ModeLeakyBucket, "limit: 100/s, burst: 80, delay: 30"},
		{rules.ModeThrottling, "limit: 100/s, max_wait: 500ms"},
		{rules.ModeSmooth, "limit: 100/s, max_wait: 500ms"},
		{rules.ModeWarmUp, "limit: 100/s, warm_up: 4s"},
		{rules.ModeWarmUpThrottling, "limit: 100/s, warm_up: 4s"},
		{rules.ModeSmoothWarmUp, "limit: 100/s, warm_up: 4s"},
		{rules.ModeConcurrency, "limit: 20"},
	} {
		title := fmt.Sprintf("mode: %s, %s", r.mode, r.fields)
		set, err := rules.Parse([]byte("rules: [{resource: r, " + title + "}]"))
		if err != nil {
			return nil, err
		}
		results, err := replay.Results(ctx, set, strings.NewReader(trace()), replay.Options{})
		if err != nil {
			return nil, err
		}
		chart := rateChart(results)
		if r.mode == rules.ModeConcurrency {
			chart = concurrencyChart(results)
		}
		chart.Title, chart.XLabel = title, "seconds"
		files["mode-"+string(r.mode)+".svg"] = chart.SVG()
	}
	return files, nil
}

// trace is light traffic, a long overload, a pause and a short overload.
func trace() string {
	var b strings.Builder
	b.WriteString("t_us,duration_us\n")
	for _, phase := range []struct{ from, to, gap time.Duration }{
		{0, 1600 * ms, 50 * ms}, {1600 * ms, 9000 * ms, 4 * ms}, {12_600 * ms, 14_500 * ms, 4 * ms},
	} {
		for t := phase.from; t < phase.to; t += phase.gap {
			fmt.Fprintf(&b, "%d,%d\n", t.Microseconds(), duration(t).Microseconds())
		}
	}
	return b.String()
}

// duration is how long a call takes that arrives at t: the backend is slow for a while.
func duration(t time.Duration) time.Duration {
	if t >= 4*time.Second && t < 7*time.Second {
		return 400 * ms
	}
	return 40 * ms
}

// series counts, at every step, the results that counts accepts.
func series(s plot.Series, results []replay.Result, counts func(r replay.Result, t time.Duration) bool, scale float64) plot.Series {
	for t := time.Duration(0); t <= length; t += step {
		n := 0.0
		for _, r := range results {
			if counts(r, t) {
				n++
			}
		}
		s.Points = append(s.Points, plot.Point{X: t.Seconds(), Y: n * scale})
	}
	return s
}

func within(at, from, length time.Duration) bool { return at >= from && at < from+length }

func rateChart(results []replay.Result) plot.Chart {
	const perSecond = float64(time.Second / step)
	offered := func(r replay.Result, t time.Duration) bool { return within(r.At, t, step) }
	went := func(r replay.Result, t time.Duration) bool { return r.Allowed && within(r.At+r.Wait, t, step) }
	wentLately := func(r replay.Result, t time.Duration) bool {
		return r.Allowed && within(r.At+r.Wait, t-time.Second, time.Second)
	}
	return plot.Chart{YLabel: "requests a second", YMax: 300, Series: []plot.Series{
		series(plot.Series{Name: "offered", Muted: true, Dashed: true, Steps: true}, results, offered, perSecond),
		series(plot.Series{Name: "going on, in steps of 0.1 s", Steps: true}, results, went, perSecond),
		series(plot.Series{Name: "gone on in the last second"}, results, wentLately, 1),
	}}
}

func concurrencyChart(results []replay.Result) plot.Chart {
	running := func(r replay.Result, t time.Duration) bool { return within(t, r.At, duration(r.At)) }
	admitted := func(r replay.Result, t time.Duration) bool { return r.Allowed && running(r, t) }
	return plot.Chart{
		YLabel: "calls in progress", YMax: 120,
		Marks: []plot.Mark{{X: 4, Label: "calls take 400 ms"}, {X: 7, Label: "40 ms again"}},
		Series: []plot.Series{
			series(plot.Series{Name: "with no rule", Muted: true, Dashed: true}, results, running, 1),
			series(plot.Series{Name: "admitted"}, results, admitted, 1),
		},
	}
}
