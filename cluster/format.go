package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/sluice/sluice/cluster/internal/peer"
	"github.com/sluice/sluice/cluster/internal/store"
)

// Each node reads the formats up to its own, and says so in every handshake. A cluster
// has one format too, which starts at 1 and only rises. These steps keep a node from
// ever holding something that it cannot read:
//
//  1. The leader raises the cluster's format only when every member reads it.
//  2. Raising it ends Raft's connections, so whatever is written afterwards travels
//     behind a handshake that carries the new format.
//  3. A node that hears of the format labels its directory before it stores anything more.
//  4. The handshake turns away a node that reads less, and that node's version refuses
//     a directory or a backup with the newer label.

// readsFormat implements [host.Inside.ReadsFormat].
func (n *Node) readsFormat(format int) error {
	if format <= n.store.Format() {
		return nil
	}
	servers := n.servers()
	if len(servers) == 0 {
		return fmt.Errorf("this needs format %d, and the node does not know its cluster yet", format)
	}
	var lagging []string
	for _, s := range servers {
		reads := n.store.Readers.Of(string(s.ID))
		if string(s.ID) == n.store.ID {
			reads = n.cfg.reads
		}
		if reads >= format {
			continue
		}
		why := fmt.Sprint("reads format ", reads)
		if reads == 0 {
			why = "has not been heard from"
		}
		lagging = append(lagging, fmt.Sprintf("%s at %s %s", store.Name(string(s.ID)), n.addressOf(s), why))
	}
	if len(lagging) > 0 {
		slices.Sort(lagging)
		return fmt.Errorf("every node must read format %d first, so upgrade or remove these: %s", format, strings.Join(lagging, "; "))
	}
	return nil
}

// useFormat implements [host.Inside.UseFormat].
func (n *Node) useFormat(format int) error {
	if err := n.readsFormat(format); err != nil {
		return err
	}
	if n.raft.State() == raft.Leader && n.store.RaiseFormat(format) {
		n.log.Info("the cluster has a new format, and nodes that cannot read it can no longer join", "format", format)
	}
	return nil
}

func (n *Node) identity() peer.Identity {
	return peer.Identity{Cluster: n.store.Cluster(), ID: n.store.ID, Address: n.address, Reads: n.cfg.reads, Format: n.store.Format()}
}

// met takes note of a handshake with a node that is not of another cluster.
func (n *Node) met(other peer.Identity) {
	n.store.Readers.Set(other.ID, cmp.Or(other.Reads, 1))
	if other.Cluster != "" && other.Cluster == n.store.Cluster() && other.Format <= n.cfg.reads {
		n.store.RaiseFormat(other.Format)
	}
}

// memberReaders returns the format that each member is known to read, by ID.
func (n *Node) memberReaders() map[string]int {
	readers := map[string]int{}
	for _, s := range n.servers() {
		if reads := n.store.Readers.Of(string(s.ID)); reads > 0 {
			readers[string(s.ID)] = reads
		}
	}
	return readers
}
