package wallet

import (
	"testing"

	"github.com/sluice/sluice/internal/wire"
)

// A leader that is cut off steps down, and the clients on its side can reach only its own stand-in.
func TestACallPassesOverTwoSilentStandInsWithinItsTimeout(t *testing.T) {
	f := newFleet(t, "{name: r, resource: r, limit: 5/m, per: user}", 1)
	c := f.clients[0]
	c.OfferStandIns([]string{"far", "further", "near"}, true)
	var near Peer
	for peer := Leader + 1; c.StandInAddress(peer) != ""; peer++ {
		c.Hello(f.now, peer, nil)
		c.Receive(f.now, peer, &wire.ServerMessage{Welcome: &wire.Welcome{}, Now: f.now})
		near = peer
	}
	f.now += millisecond
	c.cutOff()
	made, began := c.begin("k"), f.now
	for f.now += millisecond; made.decided == 0; f.now += millisecond {
		c.Tick(f.now)
		// The streams' writers run one after another.
		for peer := Leader + 1; peer <= near && f.now >= began+int64(peer)*millisecond; peer++ {
			m := new(wire.ClientMessage)
			if !c.Next(f.now, peer, m) || peer != near {
				continue
			}
			answer := &wire.ServerMessage{Now: f.now, Acked: m.GetSeq()}
			for _, ask := range m.GetAsks() {
				answer.Answers = append(answer.Answers, &wire.Answer{Id: ask.GetId(), RetryAfter: second})
			}
			c.Receive(f.now, peer, answer)
		}
	}
	if made.Admitted() || f.now-began > 30*millisecond {
		t.Errorf("admitted is %t after %d ms, want the third stand-in's refusal in 30", made.Admitted(), (f.now-began)/millisecond)
	}
}
