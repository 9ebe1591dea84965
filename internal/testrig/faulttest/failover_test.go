//go:build unix

package faulttest

import (
	"slices"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/testrig/faultrig"
	"github.com/sluice/sluice/internal/testrig/faultrig/calls"
)

const checkout = "rules: [{resource: checkout, limit: 100/s}]"

func clusterFormsInAnyOrder(f *fixture) {
	for _, order := range [][]int{{2, 1, 0}, {1, 0, 2}, {0, 2, 1}} {
		nodes := f.Cluster(3)
		for _, i := range order[:2] {
			nodes[i].Start()
			f.Await("the node to answer", func() bool { return nodes[i].Status().Role != "" })
		}
		for _, i := range order[:2] {
			if _, err := nodes[i].Request(5*time.Second, "GET", "/readyz", ""); err == nil {
				f.t.Errorf("order %v: node %d is ready before all peers have answered", order, i)
			}
		}
		nodes[order[2]].Start()
		nodes.AwaitReady()
		revision := nodes.Push(checkout)
		for i, n := range nodes {
			if got, members := n.Rules().Number, n.Status().Members; got != revision || len(members) != 3 {
				f.t.Errorf("order %v: node %d has revision %d and members %v", order, i, got, members)
			}
		}
		nodes.Kill()
	}
}

func leaderKilled(f *fixture) {
	f.serve(3, checkout)
	leader := f.nodes.Leader()
	// The second client is given no address but a follower's.
	workers := []*faultrig.Worker{
		f.client(faultrig.WorkerConfig{}),
		f.client(faultrig.WorkerConfig{Servers: []string{f.nodes.Without(leader)[0].Address}}),
	}
	for _, w := range workers {
		w.Offer(faultrig.Load{Resource: "checkout", Rate: 150})
		f.untilDecidedBy(flow.SourceCluster, w, "checkout")
	}
	leader.Kill()
	for _, w := range workers {
		f.Await("another leader", func() bool { return !slices.Contains([]string{"", leader.Address}, w.Status().Leader) })
		since := calls.Now()
		f.Await("the cluster to admit a call", func() bool {
			return slices.ContainsFunc(w.Calls().Between(since, calls.Never), func(c calls.Call) bool {
				return c.Allowed && c.Source == flow.SourceCluster
			})
		})
		if hung, failed := w.Rest(), w.Calls().Where(calls.Failed); hung > 0 || len(failed) > 0 {
			f.t.Errorf("%d calls hung, and these failed: %v", hung, failed)
		}
	}
}

func allServersDownAndBack(f *fixture) {
	f.serve(3, "rules: [{resource: checkout, limit: 100/s}, {resource: report, limit: 50/h}]")
	w := f.client(faultrig.WorkerConfig{})
	spent := admitted(f.untilDecidedBy(flow.SourceCluster, w, "report"))
	f.nodes.Kill()

	f.untilDecidedBy(flow.SourceFallback, w, "checkout")
	f.Await("a call to be admitted in fallback", func() bool { return admitted(take(w, "checkout", 1)) == 1 })
	made := take(w, "report", 200)
	if len(made.Where(calls.FellBack)) != len(made) || len(made.Where(calls.Failed)) > 0 {
		f.t.Errorf("with no server, calls must be decided in fallback by the limit: %v", made)
	}
	spent += admitted(made)

	f.nodes.Start()
	f.untilDecidedBy(flow.SourceCluster, w, "checkout")
	spent += f.exhaust(w, faultrig.Batch{Resource: "report", Calls: 20})
	// The crash may have forgotten the one token that the first leader granted.
	if spent < 45 || spent > 51 {
		f.t.Errorf("admitted %d of 50/h before, during and after the outage", spent)
	}
}

func relayedPastUnreachableLeader(f *fixture) {
	if err := faultrig.CanIsolate(); err != nil {
		f.t.Skip(err)
	}
	f.Isolate()
	f.serve(3, "rules: [{resource: report, limit: 10/h}]")
	// The client is cut off from the two other nodes, and starts before the one it knows.
	leader := f.nodes.Leader()
	follower := f.nodes.Without(leader)[0]
	follower.Stop()
	w := f.Client(faultrig.WorkerConfig{Servers: []string{follower.Address}, Timeout: 5 * time.Second})
	f.Cut(f.nodes.Without(follower), w)
	follower.Start()

	w.AwaitRevision(f.revision)
	if got := f.exhaust(w, faultrig.Batch{Resource: "report", Calls: 5}); got != 10 {
		f.t.Errorf("admitted %d of 10/h through a follower", got)
	}
}
