package figures

import (
	"testing"

	"github.com/sluice/sluice/flow"
)

func TestBreakerRefusalsNeverFall(t *testing.T) {
	var last map[string]breakerStates
	for _, step := range []struct{ a, b, want uint64 }{{5, 7, 12}, {5, 0, 12}, {8, 0, 15}} {
		last = byName([]flow.BreakerStats{{Name: "db", Refused: step.a}, {Name: "db", Refused: step.b}}, last)
		if got := last["db"].refused + last["db"].forgotten; got != float64(step.want) {
			t.Errorf("%+v: counter = %v", step, got)
		}
	}
}
