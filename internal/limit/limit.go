// Package limit is the arithmetic of every mode. It is told the time and does
// no I/O, so the same code serves local rules, the ledger, fallback and replay.
//
// Instants and durations are int64 nanoseconds. Instants count from the Unix
// epoch on a clock that never steps; whoever owns a [Budget] serialises calls
// to it and never passes a "now" older than the one before.
package limit

import "math"

const (
	// Forever is a wait that no rule exceeds.
	Forever = math.MaxInt64 / 4

	// MaxCount is the most tokens one request may ask for. Sums of such counts
	// stay exact in a float64 and far from overflowing an int64.
	MaxCount = 1 << 44

	never   = math.MinInt64 / 4 // an instant before any other
	second  = 1e9
	epsilon = 1e-9 // absorbs float error when comparing amounts of tokens
)

// Ask is a request for tokens from one budget.
type Ask struct {
	Count    int64 // 0 needs something left, and spends nothing
	Keep     int64 // tokens that must remain for others
	Priority bool
}

// Verdict answers an [Ask].
type Verdict struct {
	OK         bool
	Late       bool  // the rule would admit it, but later than the caller will wait
	Never      bool  // no retry would fit, and RetryAfter is 0; with Late, a more patient one might
	Blocked    bool  // a ban or a block refuses it
	Wait       int64 // when OK, how long the caller queues
	RetryAfter int64 // when not, how long until the same Ask fits
	Remaining  int64 // tokens left, after this Ask if it fits

	queue int64 // how long the caller would still queue after RetryAfter
}

// Within turns a wait longer than the caller's patience into a refusal, and puts a
// retry off until the queue is short enough.
func (v Verdict) Within(patience int64) Verdict {
	if v.OK && v.Wait > patience {
		return Verdict{Late: true, RetryAfter: v.Wait - patience, Remaining: v.Remaining}
	}
	if v.queue > patience {
		v.RetryAfter, v.queue = min(v.RetryAfter+v.queue-patience, Forever), patience
	}
	return v
}

// limiter is the arithmetic of one kind of mode. [Budget] describes its methods.
type limiter interface {
	Check(p *Params, now int64, ask Ask) Verdict
	Spend(p *Params, now, n, wait int64)
	// Charge takes an n below zero as a grant, in the modes that take grants.
	Charge(p *Params, now, at, n int64)
	Refund(p *Params, now, at, n int64)
	Carry(p *Params, now, at, n int64)
	Room(p *Params, now, maxWait int64) int64
	Idle(p *Params, now int64) bool

	usage(p *Params, now int64) (used, resetsAt int64)
	// spending lists what is still held against the budget, for a change of mode.
	spending(yield func(at, n int64))
}

// warming is a limiter whose rate rises with use.
type warming interface {
	warmth(p *Params, now int64) float64
	setWarmth(p *Params, now int64, warmth float64)
}

// kind names an implementation of limiter. The numbers are stored in checkpoints.
type kind uint8

const (
	kindNone       kind = 0 // nothing is spent
	kindWindow     kind = 1
	kindBucket     kind = 2
	kindPacer      kind = 3
	kindSmooth     kind = 4
	kindSlots      kind = 5
	kindWarmWindow kind = 6
	kindWarmPacer  kind = 7
)

// whole is the number of whole tokens in x.
func whole(x float64) int64 {
	return int64(max(0, min(x+epsilon, Forever)))
}

// span converts nanoseconds to a duration, rounding up.
func span(ns float64) int64 {
	return int64(max(0, min(math.Ceil(ns), Forever)))
}

// floorTo rounds an instant down to a multiple of grain.
func floorTo(at, grain int64) int64 {
	rest := at % grain
	if rest < 0 {
		rest += grain
	}
	return at - rest
}

// AllOrNone judges all of n claims and then, if none vetoes, charges all of them.
// With a nil charge it only judges.
func AllOrNone(n int, judge func(i int) (vetoes bool), charge func(i int)) (admitted bool) {
	admitted = true
	for i := range n {
		if judge(i) {
			admitted = false
		}
	}
	if admitted && charge != nil {
		for i := range n {
			charge(i)
		}
	}
	return admitted
}
