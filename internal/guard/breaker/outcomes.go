package breaker

import "time"

type tally struct{ calls, bad int64 }

// outcomes counts completed calls in a window of buckets aligned to the epoch.
type outcomes struct {
	width  int64
	newest int64 // number of the newest bucket
	ring   []tally
	sum    tally
}

func newOutcomes(window time.Duration, buckets int) outcomes {
	buckets = max(buckets, 1)
	return outcomes{width: max(int64(window)/int64(buckets), 1), ring: make([]tally, buckets)}
}

// advance drops the buckets that have left the window. An older instant changes nothing.
func (o *outcomes) advance(now int64) {
	target, size := now/o.width, int64(len(o.ring))
	if target-o.newest >= size {
		o.clear()
		o.newest = target
	}
	for o.newest < target {
		o.newest++
		old := &o.ring[o.newest%size]
		o.sum.calls -= old.calls
		o.sum.bad -= old.bad
		*old = tally{}
	}
}

func (o *outcomes) add(now int64, bad bool) {
	o.advance(now)
	bucket := &o.ring[o.newest%int64(len(o.ring))]
	bucket.calls++
	o.sum.calls++
	if bad {
		bucket.bad++
		o.sum.bad++
	}
}

func (o *outcomes) clear() {
	clear(o.ring)
	o.sum = tally{}
}
