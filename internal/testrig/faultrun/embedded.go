//go:build unix

package main

import (
	"regexp"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/testrig/faultrig"
	"github.com/sluice/sluice/internal/testrig/faultrig/calls"
)

// embeddedKilled loses a third of the traffic with the leader, and the rest is still twice the limit.
func embeddedKilled(t *trial) {
	t.embed(servers)
	t.overload()
	t.Sleep(2 * time.Second)
	leader := t.nodes.Leader()
	killed := t.mark("leading application killed")
	leader.Kill()
	t.finish(hold + 3*time.Second)

	t.average("Admitted per second before the fault", t.began, 5*time.Second, limit)
	t.callsAnswered()
	t.upperBounds(0)
	t.recovered("the kill", killed, 4*time.Second)
	dead := slices.Index(t.workers, leader.Worker)
	survivors := calls.Merge(slices.Delete(slices.Clone(t.logs), dead, dead+1)...).Where(calls.Admitted)
	// Nine tenths is the slack of the usual lower bound.
	const shares = limit * (servers - 1) / servers
	t.atLeast("Survivors' least in any 2 s during hold, per second", survivors.Least(2*time.Second, killed, killed+hold)/2, shares*9/10)
	t.atLeast("Survivors' admitted per second once hold has passed", round(survivors.Rate(killed+hold, killed+hold+3*time.Second)), limit*95/100)
	t.draw()
}

func embeddedReplaced(t *trial) {
	const size, quarter = 20, 5
	t.embed(size)
	t.overload()
	for group := range slices.Chunk(t.nodes, quarter) {
		t.mark("five replaced")
		for _, n := range group {
			n.Terminate()
		}
		for _, n := range group {
			n.Succeed()
			n.Dir += "-new"
			n.Embed()
			t.workers = append(t.workers, n.Worker)
		}
		group.AwaitReady()
		for _, n := range group {
			n.Worker.AwaitRevision(t.revision)
			n.Worker.Offer(faultrig.Load{Resource: resource, Rate: offered / size})
		}
		t.Sleep(time.Second)
	}
	t.finish(2 * time.Second)

	kept := 0
	for _, n := range t.nodes {
		if r := n.Rules(); r.Number == t.revision && len(r.Set.Rules) == 1 && r.Set.Rules[0].Limit.Count == limit {
			kept++
		}
	}
	t.exactly("Nodes that have the rules", kept, size)
	t.exactly("Clusters that any node ever belonged to", len(clusterIDs(t.nodes)), 1)
	t.exactly("Members at the end", len(t.nodes.Leader().Status().Members), size)
	t.callsAnswered()
	t.upperBounds(0)
	t.draw()
}

// clusterIDs reads the nodes' logs, where even a cluster that lasted a moment shows.
func clusterIDs(nodes faultrig.Cluster) map[string]bool {
	line := regexp.MustCompile(`(?:founded|joined) a cluster.* cluster=(\S+)`)
	ids := map[string]bool{}
	for _, n := range nodes {
		for _, match := range line.FindAllStringSubmatch(n.Output(), -1) {
			ids[match[1]] = true
		}
	}
	return ids
}
