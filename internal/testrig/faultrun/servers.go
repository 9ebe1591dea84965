//go:build unix

package main

import (
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/testrig/faultrig"
	"github.com/sluice/sluice/internal/testrig/faultrig/calls"
	"github.com/sluice/sluice/internal/testrig/plot"
)

// failoverWithin is how soon servers that run alone must decide again after losing their leader.
const failoverWithin = 1500 * time.Millisecond

// failover is the product's main job in one run.
func failover(t *trial) {
	const lowered = limit / 2
	t.serve(perSecond(limit))
	t.overload()
	t.Sleep(2 * time.Second)

	leader := t.nodes.Leader()
	killed := t.mark("leader killed")
	leader.Kill()
	t.Sleep(4 * time.Second)
	outage := t.mark("all servers killed")
	t.nodes.Kill()
	t.Sleep(4 * time.Second)
	restarted := t.mark("restarted")
	t.nodes.Start()
	t.Sleep(4 * time.Second)

	pushed := t.mark("500/s pushed")
	t.revision = t.nodes.Push(perSecond(lowered))
	t.awaitRules()
	inForce := calls.Now() - pushed
	t.finish(4*time.Second + 100*time.Millisecond)

	t.average("Admitted per second before any fault", t.began, 5*time.Second, limit)
	t.within("Cluster decides again, after the leader's death", t.returned(killed, outage), failoverWithin)
	t.average("Admitted per second with all servers down", outage, 4*time.Second, limit)
	t.within("Cluster decides again, after the restart", t.returned(restarted, pushed), returnWithin)
	t.callsAnswered()
	t.upperBounds(0)
	t.lowerBound(pushed)
	t.within("Every client has the pushed limit", inForce, time.Second)
	t.average("Admitted per second from 1 s after the push", pushed+time.Second, 3*time.Second, lowered)
	t.draw(plot.Point{X: (pushed - t.began).Seconds(), Y: lowered})

	t.revision = t.nodes.Push(perSecond(limit))
	t.nodes.Kill()
	t.nodes.Start()
	t.exactly("Revision after a push and kill -9 of every node", int(t.nodes[0].Rules().Number), int(t.revision))
}

// interrupt does harm for a time, undoes it, and returns the instants of both.
func (t *trial) interrupt(label string, span time.Duration, harm func() (undo func())) (from, to calls.Instant) {
	from = t.mark(label)
	undo := harm()
	t.Sleep(span)
	to = t.mark("back")
	undo()
	t.finish(5 * time.Second)
	t.draw()
	return from, to
}

func leaderKilled(t *trial) {
	t.serve(perSecond(limit))
	t.overload()
	leader := t.nodes.Leader()
	killed := t.mark("leader killed")
	leader.Kill()
	t.finish(7 * time.Second)
	t.limitHeld()
	t.recovered("the kill", killed, failoverWithin)
	t.draw()
}

func leaderPaused(t *trial) {
	t.serve(perSecond(limit))
	t.overload()
	leader := t.nodes.Leader()
	paused, _ := t.interrupt("leader paused", 5*time.Second, func() func() {
		leader.Pause()
		return leader.Resume
	})
	t.limitHeld()
	t.recovered("the pause begins", paused, 5*time.Second+returnWithin)
}

// behindProxies makes places for the servers, each behind a proxy.
func (t *trial) behindProxies() map[*faultrig.Node]*faultrig.Proxy {
	t.nodes = t.Cluster(servers)
	proxies := map[*faultrig.Node]*faultrig.Proxy{}
	for _, n := range t.nodes {
		proxies[n] = n.Proxy()
	}
	return proxies
}

func leaderSlow(t *trial) {
	proxies := t.behindProxies()
	t.serve(perSecond(limit))
	t.overload()
	proxy := proxies[t.nodes.Leader()]
	_, healed := t.interrupt("leader slow", 5*time.Second, func() func() {
		proxy.Delay(80 * time.Millisecond)
		return func() { proxy.Delay(0) }
	})
	t.limitHeld()
	t.recovered("the delay ends", healed, returnWithin)
}

// leaderPartitioned leaves the clients in reach of both the old leader and the new.
func leaderPartitioned(t *trial) {
	t.serve(perSecond(limit))
	t.overload()
	leader := t.nodes.Leader()
	cut, _ := t.interrupt("leader cut off", 6*time.Second, func() func() { return t.Cut(t.nodes.Without(leader), leader) })
	t.limitHeld()
	t.recovered("the cut", cut, 6*time.Second+returnWithin)
}

// quorumLost kills the followers, so that the leader must notice and stop granting.
func quorumLost(t *trial) {
	t.serve(perSecond(limit))
	t.overload()
	t.outage("both followers killed", t.nodes.Without(t.nodes.Leader()), 20*time.Second)
}

func allKilled(t *trial) {
	t.serve(perSecond(limit))
	t.overload()
	t.outage("all servers killed", t.nodes, 5*time.Second)
}

func (t *trial) outage(label string, victims faultrig.Cluster, span time.Duration) {
	_, restarted := t.interrupt(label, span, func() func() {
		victims.Kill()
		return victims.Start
	})
	t.limitHeld()
	t.recovered("the restart", restarted, returnWithin)
}

// rollingRestart takes the leader whenever it has not had its turn, as that is the hard case.
func rollingRestart(t *trial) {
	t.serve(perSecond(limit))
	t.overload()
	var stops []calls.Instant
	var roles []string
	for left := t.nodes; len(left) > 0; {
		next, role := left[0], "follower"
		if leader := t.nodes.Leader(); len(left.Without(leader)) < len(left) {
			next, role = leader, "leader"
		}
		stops, roles = append(stops, t.mark(role+" stopped")), append(roles, role)
		next.Stop()
		next.Start()
		next.AwaitReady()
		t.Sleep(2 * time.Second)
		left = left.Without(next)
	}
	t.finish(2 * time.Second)
	t.limitHeld()
	stops = append(stops, t.ended)
	for i, role := range roles {
		fallback := t.worst(stops[i], stops[i+1], calls.Log.InFallback)
		t.within(fmt.Sprintf("Time in fallback, worst client, restart %d (%s)", i+1, role), fallback, 200*time.Millisecond)
	}
	t.draw()
}
