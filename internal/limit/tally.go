package limit

import (
	"iter"
	"slices"
)

// Tally is a list of token counts in order of time. The zero value is empty.
type Tally struct {
	marks []mark
	head  int // marks before it have expired
	sum   int64
}

type mark struct{ at, n int64 }

// Sum is the number of tokens in the list.
func (t *Tally) Sum() int64 { return t.sum }

func (t *Tally) live() []mark { return t.marks[t.head:] }
func (t *Tally) len() int     { return len(t.marks) - t.head }
func (t *Tally) clear()       { t.marks, t.head, t.sum = t.marks[:0], 0, 0 }

// newest is the latest instant in the list, or one before any other.
func (t *Tally) newest() int64 {
	if t.len() == 0 {
		return never
	}
	return t.marks[len(t.marks)-1].at
}

// pop removes the newest mark.
func (t *Tally) pop() (at, n int64) {
	m := t.marks[len(t.marks)-1]
	t.marks, t.sum = t.marks[:len(t.marks)-1], t.sum-m.n
	return m.at, m.n
}

// Add counts n tokens at an instant, which is usually the newest.
func (t *Tally) Add(at, n int64) { t.fold(at, at+1, at, n) }

// fold counts n tokens at an instant of the bucket [from, until). They join the
// bucket's latest mark, unless one is a grant and the other is not.
func (t *Tally) fold(from, until, at, n int64) {
	t.sum += n
	i := len(t.marks)
	for i > t.head && t.marks[i-1].at >= until {
		i--
	}
	if i > t.head && t.marks[i-1].at >= from {
		m := &t.marks[i-1]
		at = max(at, m.at)
		if (m.n < 0) == (n < 0) {
			m.at, m.n = at, m.n+n
			return
		}
	}
	if len(t.marks) == cap(t.marks) && t.head > len(t.marks)/4 {
		t.marks = t.marks[:copy(t.marks, t.marks[t.head:])]
		i -= t.head
		t.head = 0
	}
	t.marks = slices.Insert(t.marks, i, mark{at, n})
}

// Expire drops what was counted at or before an instant.
func (t *Tally) Expire(through int64) {
	for t.head < len(t.marks) && t.marks[t.head].at <= through {
		t.sum -= t.marks[t.head].n
		t.head++
	}
	if t.head == len(t.marks) {
		t.marks, t.head = t.marks[:0], 0
	}
}

// Remove takes back up to n of the newest tokens counted at or before an
// instant, and returns how many it found.
func (t *Tally) Remove(at, n int64) int64 {
	left := n
	for i := len(t.marks) - 1; i >= t.head && left > 0; i-- {
		if m := &t.marks[i]; m.at <= at && m.n >= 0 {
			taken := min(m.n, left)
			m.n -= taken
			left -= taken
			if m.n == 0 {
				t.marks = slices.Delete(t.marks, i, i+1)
			}
		}
	}
	t.sum -= n - left
	return n - left
}

// After is the number of tokens counted after an instant.
func (t *Tally) After(at int64) (n int64) {
	for i := len(t.marks) - 1; i >= t.head && t.marks[i].at > at; i-- {
		n += t.marks[i].n
	}
	return n
}

// Oldest returns the instant of the n-th oldest token, if there are as many.
func (t *Tally) Oldest(n int64) (at int64, ok bool) {
	for _, m := range t.marks[t.head:] {
		if n -= m.n; n <= 0 {
			return m.at, true
		}
	}
	return 0, false
}

// All yields each instant and its count, oldest first.
func (t *Tally) All() iter.Seq2[int64, int64] {
	return func(yield func(at, n int64) bool) {
		for _, m := range t.marks[t.head:] {
			if !yield(m.at, m.n) {
				return
			}
		}
	}
}

// Record counts n tokens at the resolution of p, for spending that is
// remembered beside a Budget, and drops what no longer matters to p.
func (t *Tally) Record(p *Params, now, at, n int64) {
	t.Forget(p, now)
	t.Add(p.Date(at), n)
}

// Forget drops what no longer matters to p.
func (t *Tally) Forget(p *Params, now int64) { t.Expire(now - p.Horizon) }

// Date is the instant under which p counts a token used at the given one.
func (p *Params) Date(at int64) int64 {
	if p.log || !p.Windowed() {
		at += p.Grain - 1
	}
	return floorTo(at, p.Grain)
}
