package flow

import (
	"math/bits"
	"math/rand/v2"
	"sync/atomic"
	"unsafe"
)

// traffic counts what a rule's requests add to its statistics, at almost no cost to
// each. Counts are exact. Response times and top keys are sampled once the rule is busy.
type traffic struct {
	stripes []stripe
	clock   func() int64
	keys    *topKeys // nil without `per`

	admissions, refusals, completions sampler
	responseNanos                     atomic.Uint64
}

// stripe is a part of a rule's counts with a cache line of its own, so that the
// requests of different keys on different cores write to no common memory.
type stripe struct {
	admitted, refused, completed atomic.Uint64
	_                            [40]byte
}

const (
	keyedStripes = 32
	golden       = 0x9e3779b97f4a7c15 // 2^64 over the golden ratio; a product with it scatters close numbers
)

func (t *traffic) begin(keyed bool, clock func() int64) {
	t.clock, t.stripes = clock, make([]stripe, 1)
	if keyed {
		t.stripes, t.keys = make([]stripe, keyedStripes), new(topKeys)
	}
}

// stripe chooses by the address of the caller's stack, which tells goroutines apart.
// Any choice would be correct.
func (t *traffic) stripe() *stripe {
	var local byte
	stack := uint64(uintptr(unsafe.Pointer(&local))) >> 11
	return &t.stripes[int(stack*golden>>59)&(len(t.stripes)-1)]
}

func (t *traffic) totals() (admitted, refused, completed uint64) {
	for i := range t.stripes {
		s := &t.stripes[i]
		admitted, refused, completed = admitted+s.admitted.Load(), refused+s.refused.Load(), completed+s.completed.Load()
	}
	return admitted, refused, completed
}

// complete counts a call that began at the given instant and has ended.
func (t *traffic) complete(began int64) {
	if weight := t.completions.weight(t.stripe().completed.Add(1)); weight > 0 {
		now := t.clock()
		t.completions.took(weight, now)
		t.responseNanos.Add(weight * uint64(max(0, now-began)))
	}
}

// admit counts n tokens that a key was given.
func (t *traffic) admit(key string, n uint64, now int64) {
	t.sampleAdmission(key, n, t.stripe().admitted.Add(n), now)
}

// refuse counts n tokens that a key was refused.
func (t *traffic) refuse(key string, n uint64, now int64) {
	t.sampleRefusal(key, n, t.stripe().refused.Add(n), now)
}

func (t *traffic) sampleAdmission(key string, n, draw uint64, now int64) {
	if t.keys == nil {
		return
	}
	if weight := t.admissions.weight(draw); weight > 0 {
		t.admissions.took(weight, now)
		t.keys.add(key, weight*n, 0, now)
	}
}

func (t *traffic) sampleRefusal(key string, n, draw uint64, now int64) {
	if weight := t.refusals.weight(draw); weight > 0 {
		t.refusals.took(weight, now)
		t.keys.add(key, weight*n, weight*n, now)
	}
}

// lateRefusal adds the refusal of a shadow rule to tokens that were counted as offered.
func (t *traffic) lateRefusal(key string, n uint64, now int64) {
	if weight := t.refusals.weight(rand.Uint64()); weight > 0 {
		t.refusals.took(weight, now)
		t.keys.add(key, 0, weight*n, now)
	}
}

const (
	busyEvents   = 2048 // in a sampling period
	samplePeriod = 1e9
	oneIn        = 128
)

// sampler takes every event while there are few, and a random one in oneIn while
// there are many. Sums of weighted samples estimate the whole without bias.
type sampler struct {
	busy atomic.Bool
	_    [60]byte // every event reads busy, and samples write what follows

	events atomic.Uint64 // estimated, in this period
	since  atomic.Int64
}

// weight is how many events this one stands for; 0 if it is left out. Draw is any
// number that differs from event to event, such as a count of them. It is scrambled, so
// that the sample follows no rhythm of the traffic.
func (s *sampler) weight(draw uint64) uint64 {
	if !s.busy.Load() {
		return 1
	}
	if high, low := bits.Mul64(draw*golden, draw^golden); (high^low)%oneIn == 0 {
		return oneIn
	}
	return 0
}

// took is told of each sample.
func (s *sampler) took(weight uint64, now int64) {
	s.review(now)
	if s.events.Add(weight) > busyEvents && !s.busy.Load() {
		s.busy.Store(true)
	}
}

// review begins a new period if one is due, which is busy if the last one was.
func (s *sampler) review(now int64) {
	if since := s.since.Load(); now-since >= samplePeriod && s.since.CompareAndSwap(since, now) {
		s.busy.Store(s.events.Swap(0)/uint64((now-since)/samplePeriod) > busyEvents)
	}
}

// flooded reports that events have been many until now.
func (s *sampler) flooded(now int64) bool {
	s.review(now)
	return s.busy.Load()
}
