package wallet

import (
	"testing"
	"time"
)

func TestACallInFlightTakesNoSlotOfTheRuleThatReplacesItsOwn(t *testing.T) {
	f := newFleet(t, "{name: r, resource: r, limit: 5/s}", 1)
	c := f.clients[0]
	f.push("{name: r, resource: r, limit: 3, mode: concurrency}")
	early := c.begin("")
	c.write()
	c.exchange()
	early.done()
	if got := c.take(""); got != 3 {
		t.Errorf("%d of 3 slots are free", got)
	}
}

func TestSpendingInAnOutageTakesNoSlotOfTheRuleThatReplacedIt(t *testing.T) {
	f := newFleet(t, "{name: r, resource: r, limit: 2/h}", 1)
	c := f.clients[0]
	c.cutOff()
	if got := c.take(""); got != 2 {
		t.Fatalf("fallback admitted %d of 2", got)
	}
	f.push("{name: r, resource: r, limit: 3, mode: concurrency}")
	c.connect()
	if got := c.take(""); got != 3 {
		t.Errorf("%d of 3 slots are free", got)
	}
}

func TestACallRefusedByARuleThatHasJustBecomeAShadowKeepsNoSlot(t *testing.T) {
	const slots = "{name: slots, resource: r, limit: 3, mode: concurrency}"
	f := newFleet(t, slots+", {name: rate, resource: r, limit: 0/s}", 1)
	c := f.clients[0]
	f.push(slots + ", {name: rate, resource: r, limit: 0/s, shadow: true}")
	early := c.begin("")
	c.write()
	c.exchange()
	early.done()
	if got := c.take(""); got != 3 {
		t.Errorf("%d of 3 slots are free", got)
	}
}

func TestASlotOfTheOverflowBudgetReturnsToIt(t *testing.T) {
	f := newFleet(t, "{name: r, resource: r, limit: 1, mode: concurrency, per: user, max_keys: 2}", 2)
	a, b := f.clients[0], f.clients[1]
	for round := range 2 {
		// Only the leader's table is full, so b knows the last call by its own key.
		for _, made := range []*call{a.ask("x"), a.ask("y"), b.ask("z")} {
			if !made.Admitted() {
				t.Fatalf("round %d: two keys and the overflow budget should each have a slot", round)
			}
			made.done()
			f.run(time.Second)
		}
	}
}
