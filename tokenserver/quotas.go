package tokenserver

import (
	"context"
	"errors"
	"iter"
	"time"

	"google.golang.org/grpc"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/keys"
	"github.com/sluice/sluice/internal/server/door"
	"github.com/sluice/sluice/rules"
)

// This file shows a node to the parts that issue tickets and look after keys.

// member is the node as the acquire doors see it.
type member struct{ doors }

func (m member) Addr() string   { return m.n.Addr() }
func (m member) Current() bool  { return m.n.ready() }
func (m member) Now() time.Time { return time.Now().Add(-m.n.grant.Skew()) }
func (m member) Secret() []byte { return m.n.grant.Secret() }

func (m member) Leads() bool {
	leader, _ := m.n.cluster.Leader()
	return leader == m.n.Addr()
}

func (m member) Dial(address string) (grpc.ClientConnInterface, error) {
	if !m.n.peers.isMember(address) {
		return nil, door.ErrNotMember
	}
	return m.n.peers.dial(address)
}

// keyed is the node as the service of keys sees it.
type keyed struct{ n *Node }

func (k keyed) CatchUp(ctx context.Context, namespace string) bool {
	history, err := k.n.admin.History(ctx, namespace)
	if err != nil || history.Stale {
		return false
	}
	if len(history.Revisions) > 0 {
		controlled(k).AwaitOwn(ctx, namespace, history.Revisions[0].Number)
	}
	return ctx.Err() == nil
}

func (k keyed) Rules(namespace string) *rules.Set {
	return k.n.publisher.current.Load().namespaces[namespace].resolved
}

func (k keyed) Controller(namespace string) (*flow.Controller, bool) {
	l := k.n.links.all()[namespace]
	if l == nil || l.Status().OverrideLeft > 0 {
		return nil, false
	}
	return l.Controller(), true
}

func (k keyed) Leader() (conn grpc.ClientConnInterface, changed <-chan struct{}, err error) {
	leader, changed := k.n.cluster.Leader()
	switch leader {
	case "":
		err = errors.New("the cluster has no leader: most of its voters must be up and reach each other")
	case k.n.Addr():
	default:
		conn, err = k.n.peers.dial(leader)
	}
	return conn, changed, err
}

func (k keyed) List(namespace, rule, cursor string) (listed iter.Seq[keys.Listed], total int, err error) {
	for _, state := range k.n.grant.Rules(namespace) {
		if state.Name == rule {
			total = state.Keys
		}
	}
	listed, err = k.n.grant.ListKeys(namespace, rule, cursor)
	return listed, total, err
}
