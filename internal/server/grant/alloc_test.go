//go:build !race

package grant

import (
	"testing"
	"testing/synctest"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/client/link"
)

func TestTheLeasedPathDoesNotAllocate(t *testing.T) {
	for _, fields := range []string{"mode: default", "mode: token-bucket", "per: user"} {
		t.Run(fields, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := newCluster(t, 1, "{resource: r, limit: 100000000/s, "+fields+"}").join(link.Config{})
				request, ctx := flow.Request{Resource: "r", Labels: map[string]string{"user": "u"}}, t.Context()
				call := func() {
					if d := client.Controller().Acquire(ctx, request); !d.Allowed || d.Source != flow.SourceCluster {
						t.Fatalf("%+v", d)
					}
				}
				for range 20_000 {
					call()
				}
				synctest.Wait()
				if n := testing.AllocsPerRun(2000, call); n > 0 {
					t.Errorf("%v allocations a call", n)
				}
			})
		})
	}
}
