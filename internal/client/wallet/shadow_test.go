package wallet

import (
	"fmt"
	"testing"
	"time"
)

func (c *client) wantCounted(admitted, refused uint64) {
	c.fleet.t.Helper()
	m := c.bound[0].Meter
	if a, r := m.Admitted.Load(), m.ShadowRefused.Load(); a != admitted || r != refused {
		c.fleet.t.Errorf("counted %d admitted and %d refused, want %d and %d", a, r, admitted, refused)
	}
}

func TestAShadowRuleMakesNobodyWaitForTheLeader(t *testing.T) {
	for _, fields := range []string{"limit: 3/h", "limit: 3/h, strict: true", "limit: 3/h, per: user", "limit: 3, mode: concurrency"} {
		t.Run(fields, func(t *testing.T) {
			c := newFleet(t, "{name: r, resource: r, shadow: true, "+fields+"}", 1).clients[0]
			for range 5 {
				if made := c.begin("ann"); made.decided != 1 || !made.Admitted() {
					t.Fatalf("the call waits or is refused: %+v", made.Call)
				}
			}
			c.exchange()
			c.wantCounted(3, 2)
		})
	}
}

func TestAShadowSlotReturnsWheneverItsCallEnds(t *testing.T) {
	c := newFleet(t, "{name: r, resource: r, shadow: true, limit: 1, mode: concurrency}", 1).clients[0]
	c.begin("").done() // before the leader answers
	c.ask("").done()   // after
	c.ask("")
	c.wantCounted(3, 0)
	c.ask("").done() // it was given no slot, and must not free the other call's
	c.fleet.run(time.Second)
	c.ask("")
	c.wantCounted(3, 2)
}

func TestShadowClaimsDoNotPileUpBehindASilentLeader(t *testing.T) {
	const calls = maxPending + 100
	f := newFleet(t, "{name: r, resource: r, shadow: true, limit: 100/h, per: user}", 1)
	c := f.clients[0]
	for i := range calls {
		c.begin(fmt.Sprint(i))
	}
	c.wantCounted(100, 0)
	c.write()
	c.Tick(f.now + second)
	c.wantCounted(calls, 0)
	if got := c.bound[0].Meter.Fallback.Load(); got != calls || c.pending != 0 {
		t.Errorf("fallback decided %d of %d, and %d are pending", got, calls, c.pending)
	}
}
