package tokenserver

import (
	"github.com/sluice/sluice/internal/host"
	"github.com/sluice/sluice/internal/server/fleet"
	"github.com/sluice/sluice/internal/wire"
)

// This file shows a node to the service that describes the fleet.

func (n *Node) fleetStatus() fleet.NodeStatus {
	members := n.cluster.Members()
	status := fleet.NodeStatus{
		ID: n.cluster.ID(), Address: n.Addr(), Leader: n.leader(), Term: host.InsideOf(n.cluster).Term(),
		Members: len(members), Skew: n.grant.Skew(),
	}
	for _, member := range members {
		if member.Voter {
			status.Voters++
		}
		if member.Voter && !member.Healthy && status.Leader == status.Address {
			status.VotersDown = append(status.VotersDown, member.ID)
		}
	}
	return status
}

func (n *Node) fleetClients(namespace string) (clients []fleet.Client) {
	for _, c := range n.grant.Clients(namespace) {
		clients = append(clients, fleet.Client{
			ID: c.ID, Name: c.Name, Node: c.Node, Door: c.Door, Connected: c.Connected, Fallback: c.Fallback,
			Revision: c.Revision, Shares: c.Shares, EvenShare: c.EvenShare, Callers: c.Callers,
			TooOldFor: n.tooOldFor(namespace, c),
		})
	}
	return clients
}

func (n *Node) fleetKeys(namespace string) (states []fleet.KeyState) {
	for _, r := range n.grant.Rules(namespace) {
		states = append(states, fleet.KeyState{Rule: r.Name, Keys: r.Keys, Overflow: r.Overflow})
	}
	return states
}

func (n *Node) standIn(namespace string) string {
	if l := n.links.all()[namespace]; l != nil {
		return l.Status().StandIn
	}
	return ""
}

// annotate adds what only a node knows to the report of one of its links.
func (n *Node) annotate(namespace string, r *wire.Report) {
	n.notes.Drain(namespace, r)
	r.ClockSkewNs = int64(n.grant.Skew())
}
