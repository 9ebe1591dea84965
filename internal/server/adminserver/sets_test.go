package adminserver

import (
	"sync"
	"testing"

	"github.com/sluice/sluice/internal/server/state"
	"github.com/sluice/sluice/rules"
)

// On a follower, the link and the publisher each get a revision's bytes at about one time.
func TestCallersWithTheSameBytesShareOneParse(t *testing.T) {
	var sets currentSets
	var callers sync.WaitGroup
	got := make([]*rules.Set, 8)
	for i := range got {
		callers.Go(func() {
			var err error
			got[i], err = sets.decode(&state.Revision{Namespace: "shop", Number: 4, Rules: []byte(`{"rules":[{"resource":"a","limit":"5/s"}]}`)})
			if err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	for _, set := range got {
		if set != got[0] || set.Namespace != "shop" || len(set.Rules) != 1 {
			t.Fatalf("got %p, beside %p: %+v", set, got[0], set)
		}
	}
}
