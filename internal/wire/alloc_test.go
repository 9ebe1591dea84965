//go:build !race

package wire

import "testing"

// The race detector makes a sync.Pool drop some of what it is given.
func TestAWarmStreamDoesNotAllocate(t *testing.T) {
	for _, batch := range []int{1, 64, 512} {
		if allocations := testing.AllocsPerRun(200, roundTrip(t, new(countedWrites), batch)); allocations > 0 {
			t.Errorf("a round trip of %d asks allocates %v times", batch, allocations)
		}
	}
}
