package coverage

import (
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestFewRequestsAreCountedExactly(t *testing.T) {
	var c Counter
	Count(&c, "before the first drain")
	Drain(&c)
	for _, name := range []string{"a", "b", "b", strings.Repeat("预", 100)} {
		Count(&c, name)
	}
	busiest, total := Drain(&c)
	if want := []Resource{{"b", 2}, {"a", 1}, {strings.Repeat("预", 42) + "?", 1}}; total != 4 || !slices.Equal(busiest, want) {
		t.Errorf("%v of %d, want %v of 4", busiest, total, want)
	}
}

// The bounds lie more than ten standard deviations from what is expected.
func TestABusyResourceShowsThroughAFloodOfDistinctNames(t *testing.T) {
	const requests = 200_000
	var c Counter
	Drain(&c)
	for range 2 { // the first interval has to find its rate of sampling
		for i := range requests {
			if i%2 == 0 {
				Count(&c, "busy")
			} else {
				Count(&c, strconv.Itoa(i))
			}
		}
		if len(c.names) > maxNames {
			t.Fatalf("%d names are held", len(c.names))
		}
		busiest, total := Drain(&c)
		if busiest[0].Name != "busy" || busiest[0].Requests < requests/4 || busiest[0].Requests > requests*3/4 || total < requests*2/3 || total > requests*4/3 {
			t.Errorf("%v of %d", busiest[0], total)
		}
		if len(busiest) > 1 && busiest[1].Requests > 1 {
			t.Errorf("%v was asked for once", busiest[1])
		}
	}
}
