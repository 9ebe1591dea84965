//go:build unix

package main

import (
	"fmt"
	"math"
	"time"

	"github.com/sluice/sluice/internal/testrig/faultrig/calls"
	"github.com/sluice/sluice/internal/testrig/plot"
)

// What must hold under a limit of 1000/s. Intervals slide.
const (
	mostInASecond = 1150
	leastInFive   = 4500
	mostInFive    = 5250
	// longestCall is the client's timeout of 50 ms, and as much again for scheduling.
	longestCall = 100 * time.Millisecond
	// returnWithin is how soon clients must find servers that have come back.
	returnWithin = 2 * time.Second
)

func round(x float64) int { return int(math.Round(x)) }

func (t *trial) admitted() calls.Log { return t.all.Where(calls.Admitted) }

// limitHeld checks the usual bounds over the whole load.
func (t *trial) limitHeld() {
	t.callsAnswered()
	t.upperBounds(0)
	t.lowerBound(t.ended)
}

func (t *trial) callsAnswered() { t.answered("", t.all, t.hung) }

// answered checks that calls neither failed nor waited long.
func (t *trial) answered(prefix string, log calls.Log, hung int) {
	t.routinely(func() {
		t.exactly(fmt.Sprintf("%sCalls that failed or hung, of %d", prefix, len(log)), len(log.Where(calls.Failed))+hung, 0)
		t.within(prefix+"Longest call", log.Longest(), longestCall)
	})
}

// summarize gives a fault of the usual fleet its line in the manual.
func (t *trial) summarize() {
	admitted := t.admitted()
	t.summary = append(t.summary, []string{
		fmt.Sprint(admitted.Most(time.Second)),
		fmt.Sprint(admitted.Least(5*time.Second, t.began, t.ended), " to ", admitted.Most(5*time.Second)),
		duration(t.all.Longest()), duration(t.worst(t.began, t.ended, calls.Log.InFallback)),
	})
}

// upperBounds allows an excess in each second over the usual.
func (t *trial) upperBounds(excess int) {
	admitted := t.admitted()
	t.atMost("Most admitted in any second", admitted.Most(time.Second), mostInASecond+excess)
	t.atMost("Most admitted in any 5 s", admitted.Most(5*time.Second), mostInFive+5*excess)
}

func (t *trial) lowerBound(until calls.Instant) {
	t.atLeast("Least admitted in any 5 s", t.admitted().Least(5*time.Second, t.began, until), leastInFive)
}

// average checks that a limit was admitted, within 5%, over whole seconds from an instant.
func (t *trial) average(measure string, from calls.Instant, span time.Duration, limit int) {
	t.between(measure, round(t.admitted().Rate(from, from+span)), limit*95/100, limit*105/100)
}

// worst returns the largest of a figure over the workers that still run.
func (t *trial) worst(from, to calls.Instant, figure func(calls.Log) time.Duration) (worst time.Duration) {
	for i, w := range t.workers {
		if w.Running() {
			worst = max(worst, figure(t.logs[i].Between(from, to)))
		}
	}
	return worst
}

// returned is how long after from the last worker had the cluster's decisions again, for a whole second.
func (t *trial) returned(from, to calls.Instant) time.Duration {
	return t.worst(from, to, func(l calls.Log) time.Duration { return l.Returned(from, time.Second) })
}

// recovered reports the time in fallback, and checks the time from an event to its end.
func (t *trial) recovered(event string, at calls.Instant, most time.Duration) {
	fallback := t.worst(t.began, t.ended, calls.Log.InFallback)
	t.require("Time in fallback, worst client", duration(fallback), "some, or the fault missed", fallback > 0)
	t.within("Cluster decides again, after "+event, t.returned(at, t.ended), most)
}

// draw charts what was admitted in the last second, beside the limit.
func (t *trial) draw(limits ...plot.Point) {
	end := (t.ended - t.began).Seconds()
	limits = append([]plot.Point{{X: 1, Y: limit}}, limits...)
	limits = append(limits, plot.Point{X: end, Y: limits[len(limits)-1].Y})
	admitted := t.admitted()
	t.charts[""] = plot.Chart{
		Title: t.title, XLabel: "seconds", YLabel: "calls in the last second", Marks: t.marks, YMax: 2 * limit,
		Series: []plot.Series{
			{Name: "admitted", Points: t.lastSecond(admitted)},
			{Name: "of those, in fallback", Points: t.lastSecond(admitted.Where(calls.FellBack))},
			{Name: "limit", Points: limits, Muted: true, Dashed: true, Steps: true},
		},
	}
}

func (t *trial) lastSecond(log calls.Log) (points []plot.Point) {
	step := max(50*time.Millisecond, (t.ended-t.began)/1200)
	for at := t.began + time.Second; at <= t.ended; at += step {
		points = append(points, plot.Point{X: (at - t.began).Seconds(), Y: log.Rate(at-time.Second, at)})
	}
	return points
}
