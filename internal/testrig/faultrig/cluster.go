//go:build unix

package faultrig

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/sluice/sluice/admin"
)

// Cluster is nodes with one list of peers, or some of them. It is never empty.
type Cluster []*Node

// Cluster returns places for size nodes, none of them started.
func (r *Rig) Cluster(size int) Cluster {
	c := make(Cluster, size)
	for i := range c {
		n := &Node{rig: r, name: r.name("node"), host: r.newHost()}
		if n.host != nil {
			n.Address = n.host.ip + ":7410"
		} else {
			n.Address = r.FreeAddress()
		}
		n.Listen, n.Dir = n.Address, r.Path(n.name)
		c[i] = n
	}
	for _, n := range c {
		n.peers = c.Addresses()
	}
	return c
}

// Addresses returns the nodes' advertised addresses.
func (c Cluster) Addresses() (addresses []string) {
	for _, n := range c {
		addresses = append(addresses, n.Address)
	}
	return addresses
}

// Without returns the other nodes.
func (c Cluster) Without(n *Node) Cluster {
	return slices.DeleteFunc(slices.Clone(c), func(o *Node) bool { return o == n })
}

// Start runs "sluice serve" for each node.
func (c Cluster) Start() {
	for _, n := range c {
		n.Start()
	}
}

// Kill is kill -9 for each node. All are frozen first, so that none outlives
// the others for long enough to act.
func (c Cluster) Kill() {
	for _, n := range c {
		n.Pause()
	}
	for _, n := range c {
		n.Kill()
	}
}

// AwaitReady waits until every node has a leader and current rules.
func (c Cluster) AwaitReady() {
	c[0].rig.Helper()
	for _, n := range c {
		n.AwaitReady()
	}
}

// Leader waits until one of the nodes leads and is ready.
func (c Cluster) Leader() (leader *Node) {
	c[0].rig.Helper()
	c[0].rig.Await("a leader", func() bool {
		for _, leader = range c {
			if s := leader.Status(); s.Role == "leader" && s.Ready {
				return true
			}
		}
		return false
	})
	return leader
}

// Push commits a rule file through the first node, and returns its revision. It
// tries again if an election comes between, as a push is safe to repeat.
func (c Cluster) Push(file string) (revision uint64) {
	r := c[0].rig
	r.Helper()
	for deadline := time.Now().Add(Patience); ; r.Sleep(100 * time.Millisecond) {
		answer, err := c[0].Request(Patience, "PUT", "/v1/rules", file)
		if err != nil && time.Now().Before(deadline) {
			continue
		}
		r.Must(err)
		var result admin.Result
		r.Must(json.Unmarshal(answer, &result))
		return result.Revision
	}
}
