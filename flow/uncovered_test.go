package flow_test

import (
	"fmt"
	"testing"

	"github.com/sluice/sluice/internal/coverage"
)

func TestAPatternCoversOnlyWhatItsMatchSelects(t *testing.T) {
	for _, start := range []func(*testing.T, string) *rig{newClusterRig, func(t *testing.T, yaml string) *rig { return newRig(t, yaml) }} {
		r := start(t, `rules:
  - {pattern: .*, match: {method: POST}, except: {user: monitor}, per: user, if_missing: skip, limit: 9/h}
  - {resource: login, match: {plan: free}, per: user, limit: 9/h}`)
		coverage.Drain(r.Controller)
		for _, text := range []string{
			"chekout method=GET user=a", "chekout",
			"limited method=POST user=a", "excepted method=POST user=monitor", "skipped method=POST", "login plan=pro",
		} {
			r.admits(text, 2, 2)
		}
		if busiest, total := coverage.Drain(r.Controller); fmt.Sprint(busiest) != "[{chekout 4}]" || total != 4 {
			t.Errorf("%d uncovered: %v", total, busiest)
		}
	}
}
