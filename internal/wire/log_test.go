package wire

import (
	"fmt"
	"slices"
	"testing"
)

// fill appends records numbered from 1, which expire at their numbers.
func fill(l *Log, n int, durable func(seq uint64) bool) {
	for seq := uint64(1); seq <= uint64(n); seq++ {
		l.Append(&Record{Key: fmt.Sprint("key", seq), Once: "name", Change: Change{Seq: seq, Count: 1, Until: int64(seq), Durable: durable(seq)}})
	}
}

func isEven(seq uint64) bool { return seq%2 == 0 }

func places(t *testing.T, l *Log, after uint64) (all []uint64) {
	t.Helper()
	for r := range l.After(after) {
		if r.Key != fmt.Sprint("key", r.Seq) || r.Once != "name" {
			t.Fatalf("record %d has the text %q and %q", r.Seq, r.Key, r.Once)
		}
		all = append(all, r.Seq)
	}
	return all
}

func TestALogYieldsWhatFollowsAPlace(t *testing.T) {
	var l Log
	fill(&l, 3*pageRecords, isEven)
	for _, after := range []uint64{0, 1, pageRecords - 1, pageRecords, 3*pageRecords - 1} {
		if got := places(t, &l, after); len(got) != 3*pageRecords-int(after) || got[0] != after+1 || !slices.IsSorted(got) {
			t.Errorf("after %d come %d records, from %d", after, len(got), got[0])
		}
	}
	if got := places(t, &l, l.Last()); got != nil {
		t.Errorf("after the last come %v", got)
	}
}

func TestARecordStaysUntilItIsCommittedOrHasExpired(t *testing.T) {
	const n = 2 * pageRecords
	for _, c := range []struct {
		now            int64
		committed      uint64
		brief, durable int
	}{
		{0, 0, n / 2, n / 2},
		{0, pageRecords - 1, n / 2, n / 2},
		{0, pageRecords, n / 2, n / 4},
		{0, n, n / 2, 0},
		{pageRecords, 0, n / 4, n / 4},
		{n, 0, 0, 0},
	} {
		var l Log
		fill(&l, n, isEven)
		l.Trim(c.now, c.committed)
		left := places(t, &l, 0)
		all := len(left)
		if brief := len(slices.DeleteFunc(left, isEven)); brief != c.brief || all-brief != c.durable || (all == 0) != (l.Bytes() == 0) {
			t.Errorf("%+v: %d brief and %d durable records are left, in %d bytes", c, brief, all-brief, l.Bytes())
		}
	}
}

func TestAFullLogDropsBriefRecordsFirstAndCountsTheOthers(t *testing.T) {
	const n = 8 * pageRecords
	var l Log
	fill(&l, n, isEven)
	whole := l.Bytes()
	durable := func() int {
		return len(slices.DeleteFunc(places(t, &l, 0), func(seq uint64) bool { return !isEven(seq) }))
	}
	if l.Shrink(whole * 3 / 4); l.Bytes() > whole*3/4 || l.Lost != 0 || durable() != n/2 {
		t.Errorf("%d of %d bytes are left, with %d durable records; %d were lost", l.Bytes(), whole, durable(), l.Lost)
	}
	if l.Shrink(whole / 4); l.Bytes() > whole/4 || l.Lost == 0 || durable()+int(l.Lost) != n/2 || l.Last() != n {
		t.Errorf("%d of %d bytes are left, with %d durable records; %d were lost", l.Bytes(), whole, durable(), l.Lost)
	}
}
