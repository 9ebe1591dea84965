package fleet

import "time"

const (
	second = int64(time.Second)

	minuteSteps  = 60
	historySteps = 120
	historyStep  = 5 * second
	historySpan  = historySteps * historyStep
)

// counts are what happened in some span of time. They are fractional because a
// report is divided among the steps that it overlaps.
type counts struct {
	admitted, refused, queued, shadowRefused, fallback float32
	completed, responseMS                              float32
}

func (c *counts) add(d *counts, part float32) {
	c.admitted += d.admitted * part
	c.refused += d.refused * part
	c.queued += d.queued * part
	c.shadowRefused += d.shadowRefused * part
	c.fallback += d.fallback * part
	c.completed += d.completed * part
	c.responseMS += d.responseMS * part
}

func (c *counts) meanResponseMS() float32 {
	if c.completed == 0 {
		return 0
	}
	return c.responseMS / c.completed
}

// A ring keeps the counts of the latest steps. Step i covers the instants
// [i*width, (i+1)*width).
type ring struct {
	width  int64
	newest int64
	slots  []counts
}

// spread divides c evenly over the instants [from, to). Booking a report at
// its arrival instead would put none in some steps and two in others.
func (r *ring) spread(from, to int64, c *counts) {
	size := int64(len(r.slots))
	last := (to - 1) / r.width
	for i := max(r.newest+1, last-size+1); i <= last; i++ {
		r.slots[i%size] = counts{}
	}
	r.newest = max(r.newest, last)

	for i := max(from/r.width, r.newest-size+1, 0); i <= last; i++ {
		overlap := min(to, (i+1)*r.width) - max(from, i*r.width)
		r.slots[i%size].add(c, float32(overlap)/float32(to-from))
	}
}

// sum adds up the steps [from, to).
func (r *ring) sum(from, to int64) counts {
	var total counts
	size := int64(len(r.slots))
	for i := max(from, r.newest-size+1, 0); i < min(to, r.newest+1); i++ {
		total.add(&r.slots[i%size], 1)
	}
	return total
}

// A series is one rule's past at two resolutions, in about 5 KB.
type series struct {
	minute, history ring
}

func newSeries() *series {
	// The spare slots hold the steps for which reports are still arriving.
	return &series{
		minute:  ring{width: second, slots: make([]counts, minuteSteps+4)},
		history: ring{width: historyStep, slots: make([]counts, historySteps+2)},
	}
}
