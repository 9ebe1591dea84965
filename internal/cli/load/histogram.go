package load

import (
	"math"
	"math/bits"
	"time"
)

const (
	stepBits = 4 // each doubling has 16 buckets, so a bucket is at most 6.25% wide
	longest  = 1<<36 - 1
)

// Histogram counts durations of up to a minute in fixed memory. The zero value is empty.
type Histogram struct {
	buckets [(36 - stepBits + 1) << stepBits]uint64
	count   uint64
	max     time.Duration
}

// Add counts one duration.
func (h *Histogram) Add(d time.Duration) {
	n := uint64(min(max(d, 0), longest))
	shift := max(0, bits.Len64(n)-stepBits-1)
	h.buckets[shift<<stepBits+int(n>>shift)]++
	h.count++
	h.max = max(h.max, d)
}

func (h *Histogram) merge(other *Histogram) {
	for i, n := range &other.buckets {
		h.buckets[i] += n
	}
	h.count += other.count
	h.max = max(h.max, other.max)
}

// Quantile returns a duration that the fraction q of those counted did not
// exceed: the top of its bucket. It is exact for q = 1, and 0 if none was counted.
func (h *Histogram) Quantile(q float64) time.Duration {
	rank := uint64(math.Ceil(q * float64(h.count)))
	if rank >= h.count {
		return h.max
	}
	i := 0
	for seen := h.buckets[0]; seen < rank; seen += h.buckets[i] {
		i++
	}
	shift := max(0, i>>stepBits-1)
	return min(h.max, time.Duration(i-shift<<stepBits+1)<<shift-1)
}
