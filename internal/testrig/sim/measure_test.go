package sim

import (
	"cmp"
	"slices"
	"time"
)

// admissions are the admitted calls in the order they go on.
func (w *World) admissions() []*Call {
	var calls []*Call
	for _, call := range w.Calls {
		if call.Admitted {
			calls = append(calls, call)
		}
	}
	slices.SortStableFunc(calls, func(a, b *Call) int { return cmp.Compare(a.GoesAt, b.GoesAt) })
	return calls
}

// intervals calls f with the tokens in each interval of the given length that
// begins with an admission.
func intervals(calls []*Call, length time.Duration, f func(from time.Duration, tokens float64)) {
	var sum int64
	next := 0
	for _, first := range calls {
		for ; next < len(calls) && calls[next].GoesAt < first.GoesAt+length; next++ {
			sum += calls[next].Count
		}
		f(first.GoesAt, float64(sum))
		sum -= first.Count
	}
}

// busiest is the most tokens in any interval of a length that begins in a range.
func (w *World) busiest(length, from, to time.Duration) (most float64) {
	intervals(w.admissions(), length, func(at time.Duration, tokens float64) {
		if at >= from && at < to {
			most = max(most, tokens)
		}
	})
	return most
}

// quietest is the fewest tokens in any interval of a length that lies in a range.
func (w *World) quietest(length, from, to time.Duration) float64 {
	calls := w.admissions()
	fewest := -1.0
	for ; from+length <= to; from += 10 * time.Millisecond {
		index := func(at time.Duration) int {
			i, _ := slices.BinarySearchFunc(calls, at, func(c *Call, at time.Duration) int { return cmp.Compare(c.GoesAt, at) })
			return i
		}
		if n := float64(index(from+length) - index(from)); fewest < 0 || n < fewest {
			fewest = n
		}
	}
	return fewest
}
