//go:build unix

package main

import (
	"time"

	"github.com/sluice/sluice/internal/testrig/faultrig"
	"github.com/sluice/sluice/internal/testrig/faultrig/calls"
)

func (t *trial) cutTwoClients(span time.Duration) (cut, healed calls.Instant) {
	t.serve(perSecond(limit))
	t.overload()
	return t.interrupt("two clients cut off", span, func() func() {
		return t.Cut(t.nodes, t.workers[0], t.workers[1])
	})
}

func clientsCutShort(t *trial) {
	_, healed := t.cutTwoClients(3 * time.Second)
	t.limitHeld()
	t.recovered("the cut ends", healed, returnWithin)
}

// clientsCutLong goes past hold. The leader then gives the silent clients'
// shares to the others, while they still spend them.
func clientsCutLong(t *trial) {
	cut, healed := t.cutTwoClients(11 * time.Second)
	t.callsAnswered()
	admitted := t.admitted()
	t.atMost("Most admitted in any second before hold has passed", admitted.Between(0, cut+hold).Most(time.Second), mostInASecond)
	t.upperBounds(2 * limit / clients)
	t.lowerBound(t.ended)
	t.recovered("the cut ends", healed, returnWithin)
	t.atMost("Most admitted in any second from 2 s after the cut ends", admitted.Between(healed+returnWithin, t.ended).Most(time.Second), mostInASecond)
}

func busyClientKilled(t *trial) {
	const trickle = 10 // calls a second from each of the others
	t.serve(perSecond(limit))
	t.spread(faultrig.Load{Resource: resource, Rate: clients * trickle})
	busy := t.workers[0]
	busy.Offer(faultrig.Load{Resource: resource, Rate: offered - (clients-1)*trickle})
	t.Sleep(leadIn + time.Second)
	killed := t.mark("busiest client killed")
	busy.Kill()
	t.spread(faultrig.Load{Resource: resource, Rate: offered})
	t.finish(5 * time.Second)

	t.callsAnswered()
	t.upperBounds(0)
	others := calls.Merge(t.logs[1:]...).Where(calls.Admitted)
	t.within("Until the others have admitted 950 within one second", others.Reaches(limit*95/100, time.Second, killed), 2*time.Second)
	t.average("Admitted per second from 2 s after the kill", killed+2*time.Second, 3*time.Second, limit)
	t.draw()
}
