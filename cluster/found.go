package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluice/sluice/cluster/internal/peer"
	"github.com/sluice/sluice/cluster/internal/roster"
	"github.com/sluice/sluice/cluster/internal/store"
)

// promiseHolds is how long an empty node keeps itself for one founder. The founder
// uses at most half of it; from then on it answers as a node with a cluster.
const promiseHolds = 4 * time.Second

// founding guards the one moment at which a node gains its cluster.
type founding struct {
	mu       sync.Mutex
	founder  string
	promised time.Time
}

// promise keeps this node for one founder. Nodes may see different peers, and without
// promises two founders could count on the same node.
func (n *Node) promise(founder string) error {
	f := &n.founding
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case n.store.Cluster() != "":
		return errors.New("it has a cluster already")
	case f.founder != founder && f.founder != "" && time.Since(f.promised) < promiseHolds:
		return fmt.Errorf("%s is founding the cluster", store.Name(f.founder))
	}
	f.founder, f.promised = founder, time.Now()
	return nil
}

// found starts a cluster of the given nodes, which hear of it through Raft.
func (n *Node) found(founders []roster.Sighting) error {
	if len(founders) > roster.MaxMembers {
		return fmt.Errorf("%d nodes answer, and a cluster has at most %d", len(founders), roster.MaxMembers)
	}
	ctx, cancel := context.WithTimeout(n.ctx, promiseHolds/2)
	defer cancel()
	members := []raft.Server{server(n.store.ID, n.address, true)}
	for _, o := range founders { // all ask in the same order, so one of them gets through
		if _, err := n.network.Call(ctx, peer.Target{Address: o.Address}, peer.Request{Op: peer.OpPromise, To: o.ID}); err != nil {
			return err
		}
		if o.ID != n.store.ID {
			members = append(members, server(o.ID, o.Address, len(members) < roster.Voters(len(founders))))
		}
	}
	n.founding.mu.Lock()
	defer n.founding.mu.Unlock()
	if err := ctx.Err(); err != nil || n.store.Cluster() != "" {
		return err
	}
	if err := n.raft.BootstrapCluster(raft.Configuration{Servers: members}).Error(); err != nil {
		return err
	}
	if err := n.store.SetCluster(store.Random()); err != nil {
		return err
	}
	n.log.Info("founded a cluster", "cluster", n.store.Cluster(), "nodes", len(members))
	n.campaign()
	return nil
}

// adopt makes an empty node a member of the cluster whose Raft calls it by its ID.
// That is in a configuration only if the node asked to join, or promised.
func (n *Node) adopt(cluster string) error {
	n.founding.mu.Lock()
	defer n.founding.mu.Unlock()
	switch own := n.store.Cluster(); {
	case cluster == "":
		return errors.New("the caller has no cluster")
	case own == cluster:
		return nil
	case own != "":
		return errors.New("this node is of another cluster")
	}
	if err := n.store.SetCluster(cluster); err != nil {
		return err
	}
	n.log.Info("joined a cluster", "cluster", cluster)
	return nil
}

// answer handles a request from another node.
func (n *Node) answer(ctx context.Context, req peer.Request) (peer.Reply, error) {
	switch req.Op {
	case peer.OpRaft:
		return peer.Reply{}, n.adopt(req.From.Cluster)
	case peer.OpPromise:
		return peer.Reply{}, n.promise(req.From.ID)
	case peer.OpStatus:
		leader, _ := n.Leader()
		return peer.Reply{Leader: leader, Leaving: n.leaving.Load(), Known: n.network.Book.Addresses(roster.MaxMembers)}, nil
	case peer.OpJoin:
		err := n.admit(ctx, req.From)
		return peer.Reply{Index: n.machine.applied.Load(), Readers: n.memberReaders()}, err
	case peer.OpLeave:
		return peer.Reply{}, n.release(ctx, req.From.ID, req.ForGood)
	}
	return peer.Reply{}, fmt.Errorf("unknown operation %q", req.Op)
}
