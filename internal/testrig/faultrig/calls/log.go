package calls

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"
)

// Never is the time until something that did not happen.
const Never = time.Duration(math.MaxInt64)

// Log is calls in the order of their return. Intervals include their start, and
// not their end.
type Log []Call

// Merge returns the calls of all logs as one.
func Merge(logs ...Log) Log {
	all := slices.Concat(logs...)
	slices.SortStableFunc(all, func(a, b Call) int { return cmp.Compare(a.At, b.At) })
	return all
}

// Where returns the calls for which keep is true.
func (l Log) Where(keep func(Call) bool) (kept Log) {
	for _, c := range l {
		if keep(c) {
			kept = append(kept, c)
		}
	}
	return kept
}

// Between returns the calls that returned in an interval.
func (l Log) Between(from, to Instant) Log { return l[l.before(from):l.before(max(from, to))] }

func (l Log) before(t Instant) int {
	return sort.Search(len(l), func(i int) bool { return l[i].At >= t })
}

// Rate returns the calls per second over an interval.
func (l Log) Rate(from, to Instant) float64 {
	return float64(len(l.Between(from, to))) / (to - from).Seconds()
}

// Most returns the most calls in any interval of the given width.
func (l Log) Most(width time.Duration) (most int) {
	first := 0
	for i, c := range l {
		for l[first].At <= c.At-width {
			first++
		}
		most = max(most, i-first+1)
	}
	return most
}

// Least returns the fewest calls in any interval of the given width that lies
// between from and to.
func (l Log) Least(width time.Duration, from, to Instant) int {
	l = l.Between(from, to)
	least := len(l.Between(from, from+width))
	// A sliding interval loses calls only as its start passes one.
	for _, c := range l.Between(from, to-width) {
		least = min(least, len(l.Between(c.At+1, c.At+1+width)))
	}
	return least
}

// Reaches returns how long after from an interval of the given width, begun no
// earlier than from, first holds n calls.
func (l Log) Reaches(n int, width time.Duration, from Instant) time.Duration {
	l = l[l.before(from):]
	for i := n - 1; i < len(l); i++ {
		if l[i].At-l[i-n+1].At < width {
			return l[i].At - from
		}
	}
	return Never
}

// Longest returns how long the slowest call took.
func (l Log) Longest() (longest time.Duration) {
	for _, c := range l {
		longest = max(longest, c.Took)
	}
	return longest
}

// InFallback returns how long one process's latest decision was a fallback.
func (l Log) InFallback() (total time.Duration) {
	for i := 1; i < len(l); i++ {
		if FellBack(l[i-1]) {
			total += l[i].At - l[i-1].At
		}
	}
	return total
}

// Returned returns how long after from one process left fallback, to stay out
// of it for the settling time or until the log ends. That is zero if it never
// fell back, and Never if it stayed there or made no call.
func (l Log) Returned(from Instant, settling time.Duration) time.Duration {
	l = l[l.before(from):]
	if len(l) == 0 {
		return Never
	}
	returned := time.Duration(0)
	for _, c := range l {
		switch {
		case returned > 0 && c.At-from-returned >= settling:
			return returned
		case FellBack(c):
			returned = Never
		case returned == Never:
			returned = c.At - from
		}
	}
	return returned
}
