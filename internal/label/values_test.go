package label

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
)

func TestRangesAgreeWithLookingAtEach(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	// Few distinct bytes make ranges that nest, touch and crowd into one cell.
	draw := func() netip.Prefix {
		bytes := make([]byte, []int{4, 16}[random.IntN(2)])
		for i := range bytes {
			if i < 3 || i >= len(bytes)-1 {
				bytes[i] = []byte{0, 1, 128, 255}[random.IntN(4)]
			}
		}
		addr, _ := netip.AddrFromSlice(bytes)
		return netip.PrefixFrom(addr, max(random.IntN(addr.BitLen()+1), random.IntN(addr.BitLen()+1))).Masked()
	}
	for range 300 {
		var prefixes []netip.Prefix
		var texts []string
		for range random.IntN(40) {
			p := draw()
			prefixes, texts = append(prefixes, p), append(texts, p.String())
		}
		values := NewValues(texts, nil, false)
		for range 100 {
			asked := draw()
			want := slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Contains(asked.Addr()) && p.Bits() <= asked.Bits() })
			if values.Has(RangeText(asked)) != want {
				t.Fatalf("%v in %v: want %v", asked, prefixes, want)
			}
		}
	}
}
