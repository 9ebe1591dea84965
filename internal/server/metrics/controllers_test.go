package metrics

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/rules"
)

func TestRefusalsOutliveTheBreakerOfOneResource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		breakerFor := func(pattern string) *rules.Set {
			set, err := rules.Parse([]byte("breakers: [{name: db, pattern: '" + pattern + "', strategy: error-count, threshold: 1, min_requests: 1}]"))
			if err != nil {
				t.Fatal(err)
			}
			return set
		}
		ctl, err := flow.New(breakerFor("a|b"))
		if err != nil {
			t.Fatal(err)
		}
		call := func(resource string) bool {
			d := ctl.Try(t.Context(), flow.Request{Resource: resource})
			d.Done(errors.New("failed"))
			return d.Allowed
		}
		c := &controllers{list: func() map[string]*flow.Controller { return map[string]*flow.Controller{"shop": ctl} }}
		wantOneRefusal := func() {
			t.Helper()
			const want = `
# HELP sluice_breaker_refused_total Refusals by the breaker.
# TYPE sluice_breaker_refused_total counter
sluice_breaker_refused_total{breaker="db",sluice_namespace="shop"} 1
`
			if err := testutil.CollectAndCompare(c, strings.NewReader(want), "sluice_breaker_refused_total"); err != nil {
				t.Error(err)
			}
		}
		for range 10 {
			if !call("a") {
				break
			}
		}
		wantOneRefusal()
		if err := ctl.Update(breakerFor("b")); err != nil {
			t.Fatal(err)
		}
		call("b")
		wantOneRefusal()
	})
}
