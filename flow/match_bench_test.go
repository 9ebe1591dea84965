package flow_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"testing"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/coverage"
	"github.com/sluice/sluice/rules"
)

// A list of 100,000 ranges should cost at most twice what one of ten does. Half
// of the requests are from an address on the list.
func BenchmarkAccessList(b *testing.B) {
	for _, family := range []string{"IPv4", "IPv6"} {
		for _, size := range []int{10, 100_000} {
			b.Run(fmt.Sprintf("%s/%d", family, size), func(b *testing.B) {
				random := rand.New(rand.NewPCG(1, 2))
				draw := func() netip.Prefix {
					n := random.Uint32()
					high := [4]byte{byte(n >> 24), byte(n >> 16), byte(n >> 8), byte(n)}
					if family == "IPv4" {
						return netip.PrefixFrom(netip.AddrFrom4(high), 22+random.IntN(11))
					}
					return netip.PrefixFrom(netip.AddrFrom16([16]byte{0x20, 0x01, high[0], high[1], high[2], high[3], 15: 1}), 44+random.IntN(21))
				}
				list, listed := rules.Access{Resource: "r", Label: "ip"}, make([]netip.Prefix, size)
				for i := range listed {
					listed[i] = draw()
					list.Deny = append(list.Deny, listed[i].Masked().String())
				}
				ctl, err := flow.New(&rules.Set{Access: []rules.Access{list}})
				if err != nil {
					b.Fatal(err)
				}
				requests := make([]flow.Request, 1024)
				for i := range requests {
					from := []netip.Prefix{draw(), listed[random.IntN(size)]}[i%2]
					requests[i] = request("r ip=" + from.Addr().String())
				}
				b.ReportAllocs()
				for i := 0; b.Loop(); i++ {
					if ctl.Try(context.Background(), requests[i%len(requests)]).Allowed && i%2 == 1 {
						b.Fatal("a listed address was admitted")
					}
				}
			})
		}
	}
}

// A call for a resource without a rule should take under half the time of one
// with a rule, and hold no more memory however many names there are.
func BenchmarkUncovered(b *testing.B) {
	flood := make([]string, 1<<20)
	for i := range flood {
		flood[i] = fmt.Sprintf("/u/%07d", i)
	}
	covered := make([]string, len(flood))
	for i := range covered {
		covered[i] = fmt.Sprintf("/u/%s", "covered")
	}
	for _, c := range []struct {
		name, more string
		resources  []string
	}{{"with-rule", "", covered}, {"distinct-names", "", flood}, {"distinct-names-beside-a-pattern", ", {pattern: api-.*, limit: 1/s}", flood}} {
		b.Run(c.name, func(b *testing.B) {
			ctl, ctx := live(b, "rules: [{resource: /u/covered, limit: 1000000000/s}"+c.more+"]"), context.Background()
			coverage.Drain(ctl) // it counts from now on, as when it reports to a cluster
			before := heapInUse()
			for i := 0; b.Loop(); i++ {
				if !ctl.Try(ctx, flow.Request{Resource: c.resources[i&(len(flood)-1)]}).Allowed {
					b.Fatal("refused")
				}
			}
			b.ReportMetric(max(0, float64(heapInUse())-float64(before))/1024, "KiB-held")
			runtime.KeepAlive(ctl)
		})
	}
}
