package label

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"net/netip"
	"slices"
)

// ranges is a set of addresses of one family. A lookup takes about the same time
// whatever their number: a table leads from an address to the few spans near it,
// where a binary search of them all would take 17 steps among 100,000.
type ranges struct {
	spans []span // in order, and none inside another
	// The spans in cell i are spans[cells[i]:cells[i+1]]. See cellOf.
	cells []uint32
	shift int
}

// A span is a prefix as numbers, with an IPv4 address in the highest bits.
type span struct {
	high, low uint64
	bits      int
}

func spanOf(p netip.Prefix) span {
	if p.Addr().Is4() {
		bytes := p.Addr().As4()
		return span{high: uint64(binary.BigEndian.Uint32(bytes[:])) << 32, bits: p.Bits()}
	}
	bytes := p.Addr().As16()
	return span{binary.BigEndian.Uint64(bytes[:8]), binary.BigEndian.Uint64(bytes[8:]), p.Bits()}
}

func (s span) compare(t span) int {
	if s.high != t.high {
		return cmp.Compare(s.high, t.high)
	}
	return cmp.Or(cmp.Compare(s.low, t.low), cmp.Compare(s.bits, t.bits))
}

func (s span) holds(t span) bool {
	common := bits.LeadingZeros64(s.high ^ t.high)
	if common == 64 {
		common += bits.LeadingZeros64(s.low ^ t.low)
	}
	return s.bits <= min(common, t.bits)
}

// newRanges takes over the slice.
func newRanges(spans []span) ranges {
	if len(spans) == 0 {
		return ranges{}
	}
	slices.SortFunc(spans, span.compare)
	r := ranges{spans: spans[:1]}
	for _, s := range spans[1:] {
		if !r.spans[len(r.spans)-1].holds(s) {
			r.spans = append(r.spans, s)
		}
	}
	cellBits := bits.Len(uint(len(r.spans)))
	r.shift = max(0, bits.Len64(r.spans[len(r.spans)-1].high-r.spans[0].high)-cellBits)
	r.cells = make([]uint32, 1<<cellBits+1)
	for _, s := range r.spans {
		r.cells[r.cellOf(s)+1]++
	}
	for i := 1; i < len(r.cells); i++ {
		r.cells[i] += r.cells[i-1]
	}
	return r
}

// cellOf divides the distance from the first span to the last into even cells.
// The last cell also takes everything beyond.
func (r *ranges) cellOf(s span) uint64 {
	return min((s.high-r.spans[0].high)>>r.shift, uint64(len(r.cells)-2))
}

// holds looks at the last span that does not come after s, since no other can hold it.
func (r *ranges) holds(s span) bool {
	if len(r.spans) == 0 || s.high < r.spans[0].high {
		return false
	}
	cell := r.cellOf(s)
	from, to := r.cells[cell], r.cells[cell+1]
	i, found := slices.BinarySearchFunc(r.spans[from:to], s, span.compare)
	i += int(from)
	return found || i > 0 && r.spans[i-1].holds(s)
}
