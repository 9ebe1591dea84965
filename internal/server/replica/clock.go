package replica

const (
	millisecond = 1e6

	// tolerance is how far ahead of the checkpoints a node's clock may seem and still
	// be believed. A checkpoint is applied some time after its instant, so a right
	// clock seems a little ahead too.
	tolerance = 250 * millisecond
	// Checkpoints show the present once this many, over this long, have kept pace
	// with the node's own clock. Those of a log that is being replayed do not.
	steadyCount = 3
	steadySpan  = 1500 * millisecond
	// longestRun keeps the drift between two clocks out of the estimate.
	longestRun = 10_000 * millisecond
)

// Clock tells the ledger's time on a node, whatever that node's wall clock says.
//
// Budgets expire by the ledger's time, so a leader whose clock is ahead would
// refill them all. Each node therefore watches the instants of the checkpoints
// against its own monotonic clock, and goes on from them when it has to decide.
// Only a node that has seen none since its start believes its wall clock.
//
// The zero value is ready for use.
type Clock struct {
	run    run
	offset int64 // the ledger's time less the node's, by the last steady run
	latest int64 // the newest checkpoint's instant
}

// run is a series of checkpoints that kept pace with the node's clock.
type run struct {
	began  int64
	count  int
	offset int64 // the highest seen, since delay only lowers it
}

// Observe notes the instant of the newest checkpoint at an instant of the node's clock.
func (c *Clock) Observe(now, checkpoint int64) {
	if checkpoint == c.latest {
		return
	}
	c.latest = checkpoint
	offset, r := checkpoint-now, &c.run
	if r.count == 0 || max(offset-r.offset, r.offset-offset) > tolerance || now-r.began > longestRun {
		*r = run{began: now, offset: offset}
	}
	r.count, r.offset = r.count+1, max(r.offset, offset)
	if r.count >= steadyCount && now-r.began >= steadySpan {
		c.offset = r.offset
	}
}

// Shift is what to add to the node's clock to get the ledger's.
func (c *Clock) Shift(now int64) int64 {
	shift := c.offset
	if shift < 0 && shift > -tolerance {
		shift = 0
	}
	if c.latest == 0 {
		return shift
	}
	return max(shift, c.latest-now) // the ledger's time never goes back
}
