package link

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/rules"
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

// Of 200 calls a second from 100,000 users hardly any is refused, and 5 are from one more.
func TestASmallOffenderIsReportedWithItsTrueCounts(t *testing.T) {
	for _, shadow := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			ctl, err := flow.New(&rules.Set{Rules: []rules.Rule{{
				Resource: "r", Per: []string{"user"}, Limit: rules.Limit{Count: 5, Window: time.Minute}, Shadow: shadow,
			}}})
			if err != nil {
				t.Fatal(err)
			}
			random := rand.New(rand.NewPCG(1, 2))
			var was flow.RuleStats
			for second := range 30 {
				for call := range 205 {
					user := strconv.Itoa(random.IntN(100_000))
					if call%41 == 0 {
						user = "mallory"
					}
					ctl.Try(t.Context(), flow.Request{Resource: "r", Labels: map[string]string{"user": user}})
					time.Sleep(time.Second / 205)
				}
				is := ctl.Stats().Rules[0]
				keys := ruleReport(was, is).TopKeys
				first := slices.MaxFunc(keys, func(a, b *wire.KeyCount) int { return cmp.Compare(a.Refused, b.Refused) })
				if second > 0 && (first.Key != "mallory" || first.Refused != 5 || first.Offered != 5) {
					t.Fatalf("shadow %v, second %d: the report has %v", shadow, second, keys)
				}
				was = is
			}
		})
	}
}
