package roster

import (
	"fmt"
	"slices"
	"strings"
)

// Sighting is the outcome of calling one address.
type Sighting struct {
	Listed  bool  // the address is among the peers, not merely heard of
	Err     error // set if nobody answered
	ID      string
	Address string // as the node advertises it
	Cluster string
	Leader  string // address
}

// Seeker is a node that has no leader.
type Seeker struct {
	ID, Cluster string
	Expect      int
	// MayFound is false where a DNS name lists the peers and nobody has said that this
	// is the first start. Such a list may lack the very nodes that hold the data.
	MayFound bool
}

// Course is what a seeker does next. One field is set.
type Course struct {
	Join  string     // the address of a leader
	Found []Sighting // the founders, in order of ID
	Wait  string     // the reason
}

// Decide chooses a course from one round of calls.
func (s Seeker) Decide(seen []Sighting) Course {
	nodes := map[string]Sighting{} // one node may have several addresses
	var silent []string
	for _, o := range seen {
		if o.Err == nil && (o.Listed || s.Cluster != "") {
			nodes[o.ID] = o
		} else if o.Err != nil {
			silent = append(silent, o.Err.Error())
		}
	}
	sizes := map[string]int{}
	var all []Sighting
	for _, o := range nodes {
		all = append(all, o)
		if o.Cluster != "" {
			sizes[o.Cluster]++
		}
	}
	slices.SortFunc(all, func(a, b Sighting) int { return strings.Compare(a.ID, b.ID) })
	slices.Sort(silent)

	cluster := s.Cluster
	if cluster == "" && len(sizes) > 0 {
		if cluster = largest(sizes); cluster == "" {
			return Course{Wait: "the peers are of different clusters"}
		}
	}
	if cluster != "" {
		return seekLeader(cluster, all, silent)
	}
	_, listed := nodes[s.ID]
	switch {
	case len(silent) > 0:
		return Course{Wait: "a cluster is founded only when every peer answers: " + strings.Join(silent, "; ")}
	case !s.MayFound:
		return Course{Wait: "no peer has a cluster, and founding one by a DNS name needs expect and bootstrap"}
	case len(all) < s.Expect:
		return Course{Wait: fmt.Sprintf("%d of the %d expected nodes answer", len(all), s.Expect)}
	case !listed:
		return Course{Wait: "no peer has a cluster, and this node is not among the peers, so it cannot found one"}
	}
	return Course{Found: all}
}

// largest returns the cluster with the most nodes, or "" for a tie.
func largest(sizes map[string]int) (cluster string) {
	most := 0
	for c, n := range sizes {
		if n > most {
			cluster, most = c, n
		} else if n == most {
			cluster = ""
		}
	}
	return cluster
}

func seekLeader(cluster string, all []Sighting, trouble []string) Course {
	hearsay := ""
	for _, o := range all {
		switch {
		case o.Cluster != cluster && o.Cluster != "":
			trouble = append(trouble, o.Address+" is of another cluster")
		case o.Cluster != cluster:
			trouble = append(trouble, o.Address+" has no data")
		case o.Leader == o.Address:
			return Course{Join: o.Leader}
		case o.Leader != "":
			hearsay = o.Leader
		}
	}
	if hearsay != "" {
		return Course{Join: hearsay}
	}
	return Course{Wait: strings.Join(append([]string{"the cluster has no leader"}, trouble...), "; ")}
}

// OneName reads the sightings at the addresses of one DNS name. In a list of several
// names, one at which a single node answers is that node's own, and its other
// addresses (IPv6, say) do not matter. Otherwise the name stands for a group.
func OneName(seen []Sighting, onlyPeer bool) (sightings []Sighting, group bool) {
	var node []Sighting
	for _, o := range seen {
		if o.Err == nil && (node == nil || node[0].ID != o.ID) {
			node = append(node, o)
		}
	}
	if onlyPeer || len(node) > 1 {
		return seen, true
	} else if len(node) == 1 {
		return node, false
	}
	return seen, false
}
