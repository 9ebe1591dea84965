package link

import (
	"fmt"
	"testing"

	"github.com/sluice/sluice/flow"
)

func TestEachTokenOfAKeyIsReportedOnce(t *testing.T) {
	type keys = []flow.KeyStats
	key := func(name string, offered, refused uint64) flow.KeyStats {
		return flow.KeyStats{Key: name, Offered: offered, Refused: refused}
	}
	var was flow.RuleStats
	for i, step := range []struct {
		busiest, refused keys
		want             string
	}{
		{keys{key("a", 10, 0), key("b", 8, 3)}, keys{key("b", 3, 3), key("c", 2, 2)}, "a 10/0 b 8/3 c 2/2 "},
		{keys{key("b", 20, 5)}, keys{key("b", 15, 5), key("c", 2, 2)}, "b 12/2 "},
		{keys{key("a", 14, 0)}, nil, "a 4/0 "}, // it returns to the list
		{keys{key("a", 1, 0)}, nil, "a 1/0 "},  // it lost its place, and is counted anew
	} {
		is := flow.RuleStats{Admitted: was.Admitted + 100, Refused: was.Refused + 100, TopKeys: step.busiest, TopRefused: step.refused}
		got := ""
		for _, k := range ruleReport(was, is).TopKeys {
			got += fmt.Sprintf("%s %d/%d ", k.Key, k.Offered, k.Refused)
		}
		if got != step.want {
			t.Errorf("report %d: %q, want %q", i, got, step.want)
		}
		is.TopKeys, is.TopRefused = remember(was.TopKeys, is.TopKeys), remember(was.TopRefused, is.TopRefused)
		was = is
	}
}
