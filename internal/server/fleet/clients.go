package fleet

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/internal/guard/breaker"
)

const (
	shownBreakers = 200
	silentReason  = "the leader has lost touch with it"
)

// A Client is what the leader's token service knows of one client.
type Client struct {
	ID, Name string
	// Node is the address of the node that the client lives in, if any.
	Node                      string
	Door, Connected, Fallback bool
	Revision                  uint64
	// TooOldFor names what the rules use that the client's version lacks.
	TooOldFor []string
	// Callers is how many connections behind a door count for per_node.
	Callers int
	// Shares are parts of a limit, from 0 to 1, by the name of each rule in use.
	Shares map[string]float64
	// EvenShare is the client's part of any other rule.
	EvenShare float64
}

func (c *Client) meanShare() float64 {
	if len(c.Shares) == 0 {
		return c.EvenShare
	}
	sum := 0.0
	for _, share := range c.Shares {
		sum += share
	}
	return sum / float64(len(c.Shares))
}

// headcount counts nodes as the ledger does. Doors count as a process only
// while they have traffic.
func (ns *namespace) headcount(clients []Client) headcount {
	var n headcount
	for i := range clients {
		c := &clients[i]
		n.nodes += c.Callers
		if !c.Door {
			n.nodes++
		}
		if r := ns.reports[c.ID]; !c.Door || r != nil && r.offered > 0 {
			n.processes++
		}
	}
	return n
}

// clientState joins what the token service knows with the client's last report.
func (ns *namespace) clientState(c *Client, share float64) *api.FleetClientState {
	s := &api.FleetClientState{
		Id: c.ID, Name: c.Name, Node: c.Node, Door: c.Door, Connected: c.Connected,
		Revision: c.Revision, Lagging: c.Connected && c.Revision < ns.number,
		Fallback: c.Fallback, Share: share,
	}
	if r := ns.reports[c.ID]; r != nil {
		s.Offered, s.Refused, s.OverrideLeftMs = r.offered, r.refused, r.overrideLeft/1e6
		s.StandIn = r.standIn
		if s.Fallback {
			s.FallbackReason = r.fallbackReason
		}
	}
	// A client that cannot reach the leader cannot say so either.
	if !c.Connected {
		s.Fallback, s.FallbackReason = true, silentReason
	}
	return s
}

func (ns *namespace) clientStates(clients []Client) []*api.FleetClientState {
	states := make([]*api.FleetClientState, len(clients))
	for i := range clients {
		states[i] = ns.clientState(&clients[i], clients[i].meanShare())
	}
	urgency := func(s *api.FleetClientState) int {
		switch {
		case s.Fallback:
			return 2
		case s.Lagging:
			return 1
		case s.Door:
			return -1
		}
		return 0
	}
	slices.SortFunc(states, func(a, b *api.FleetClientState) int {
		return cmp.Or(urgency(b)-urgency(a), strings.Compare(a.Name, b.Name), strings.Compare(a.Id, b.Id))
	})
	return states
}

// standIns lists the nodes that the clients ask in the leader's place.
func standIns(clients []*api.FleetClientState) (addresses []string) {
	for _, c := range clients {
		if c.StandIn != "" {
			addresses = append(addresses, c.StandIn)
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

// sharers lists the clients that have a share of the rule.
func (ns *namespace) sharers(clients []Client, rule string) []*api.FleetClientState {
	var states []*api.FleetClientState
	for i := range clients {
		if share := clients[i].Shares[rule]; share > 0 {
			states = append(states, ns.clientState(&clients[i], share))
		}
	}
	slices.SortFunc(states, func(a, b *api.FleetClientState) int {
		return cmp.Or(cmp.Compare(b.Share, a.Share), strings.Compare(a.Id, b.Id))
	})
	return states
}

// breakers counts the clients in each state of each breaker, most open first.
func (ns *namespace) breakers() []*api.FleetBreaker {
	byName := map[[2]string]*api.FleetBreaker{}
	for _, r := range ns.reports {
		for _, s := range r.breakers {
			id := [2]string{s.name, s.resource}
			b := byName[id]
			if b == nil {
				b = &api.FleetBreaker{Name: s.name, Resource: s.resource}
				byName[id] = b
			}
			switch s.state {
			case breaker.Closed:
				b.Closed++
			case breaker.Open:
				b.Open++
			default:
				b.HalfOpen++
			}
		}
	}
	all := slices.SortedFunc(maps.Values(byName), func(a, b *api.FleetBreaker) int {
		return cmp.Or(cmp.Compare(b.Open, a.Open), cmp.Compare(b.HalfOpen, a.HalfOpen),
			strings.Compare(a.Name, b.Name), strings.Compare(a.Resource, b.Resource))
	})
	return all[:min(len(all), shownBreakers)]
}
