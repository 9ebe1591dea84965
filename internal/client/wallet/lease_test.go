package wallet

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

func TestLeasesOutstandingStayUnderATwentiethOfTheLimit(t *testing.T) {
	const perSecond = 2000
	for _, fields := range []string{"mode: default", "mode: fixed-window", "mode: token-bucket", "mode: smooth", "mode: throttling", "per: user"} {
		for _, clients := range []int{1, 7} {
			t.Run(fmt.Sprint(fields, ", ", clients), func(t *testing.T) {
				f := newFleet(t, fmt.Sprintf("{name: r, resource: r, limit: %d/s, %s}", perSecond, fields), clients)
				random := rand.New(rand.NewPCG(1, 2))
				var most int64
				for ms := range 2500 {
					// Bursts far above the limit, each at other clients, make them all want more than they use.
					for range 20 * random.IntN(2) {
						f.clients[(ms/20+random.IntN(3))%clients].ask("k")
					}
					f.run(time.Millisecond)
					most = max(most, f.leased())
				}
				if most == 0 || most >= perSecond/20 {
					t.Errorf("at most %d tokens were leased, want some and fewer than %d", most, perSecond/20)
				}
			})
		}
	}
}

// leased is the tokens that clients could hand out without asking.
func (f *fleet) leased() (n int64) {
	for _, c := range f.clients {
		for _, b := range c.leased {
			for i := range b.leases {
				n += b.leases[i].usable(f.now)
			}
		}
	}
	return n
}

func TestAShadowRuleCountsWhatAnEnforcedOneWouldRefuse(t *testing.T) {
	fitting := func(shadow bool) (n int) {
		f := newFleet(t, fmt.Sprintf("{name: r, resource: r, limit: 100/s, shadow: %t}", shadow), 4)
		random := rand.New(rand.NewPCG(1, 2))
		for range 1180 {
			made := f.clients[random.IntN(4)].ask("")
			if shadow && !made.Admitted() {
				t.Fatal("a shadow rule refused")
			}
			judged := made.Claims[0]
			if judged.Pending != nil {
				judged = judged.Pending.Claims[0]
			}
			if judged.OK {
				n++
			}
			f.run(time.Second / 118)
		}
		return n
	}
	if shadow, enforced := fitting(true), fitting(false); shadow != enforced || enforced < 950 {
		t.Errorf("in 10 s at 100/s, %d fitted the shadow rule and %d the enforced one", shadow, enforced)
	}
}
