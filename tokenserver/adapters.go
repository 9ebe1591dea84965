package tokenserver

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/client/link"
	"github.com/sluice/sluice/internal/server/grant"
	"github.com/sluice/sluice/internal/server/state"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/rules"
)

// This file shows a node to each of its parts in the shape that the part asks for.

// doors is the node as its doors see it.
type doors struct{ n *Node }

func (d doors) Controller(namespace string) (*flow.Controller, bool) {
	if l := d.n.links.all()[namespace]; l != nil {
		return l.Controller(), true
	}
	d.n.notes.UnknownNamespace(namespace)
	return nil, false
}

func (d doors) Alert(namespace, rule, summary string) {
	d.n.notes.NotEnforced(namespace, rule, summary)
}

func (d doors) FlowRule(id int64, keyed bool) (namespace, rule string, ok bool) {
	found, ok := d.n.publisher.current.Load().flowRules[state.FlowID{ID: id, Keyed: keyed}]
	return found.namespace, found.name, ok
}

func (d doors) Join(namespace string) (connected int, leave func()) {
	return d.n.links.addCallers(namespace, 1), sync.OnceFunc(func() { d.n.links.addCallers(namespace, -1) })
}

// controlled is the node as its control plane sees it.
type controlled struct{ n *Node }

func (c controlled) Ready() bool { return c.n.ready() }

func (c controlled) ReadsFormat(format int) error { return c.n.readsFormat(format) }

func (c controlled) Clients(namespace string) (clients []*api.ClientStatus) {
	for _, client := range c.n.grant.Clients(namespace) {
		clients = append(clients, &api.ClientStatus{
			Id: client.ID, Name: client.Name, Node: client.Node, Door: client.Door,
			Connected: client.Connected, Fallback: client.Fallback, Revision: client.Revision,
			TooOldFor: c.n.tooOldFor(namespace, client),
		})
	}
	return clients
}

func (c controlled) AwaitFleet(ctx context.Context, namespace string, revision uint64) (lagging []string) {
	if err := c.n.publisher.publish(); err != nil {
		return []string{"node " + c.n.Addr()}
	}
	if revision == 1 {
		// A node opens a link only on learning of the namespace, and its doors admit until then.
		_ = poll(ctx, func() bool {
			lagging = c.nodesWithoutLink(namespace)
			return len(lagging) == 0
		})
	}
	return c.n.nameOldClients(namespace, append(lagging, c.n.grant.AwaitRevision(ctx, namespace, revision)...))
}

func (c controlled) nodesWithoutLink(namespace string) (missing []string) {
	clients := c.n.grant.Clients(namespace)
	for _, member := range c.n.cluster.Members() {
		if member.Healthy && !slices.ContainsFunc(clients, func(client grant.Client) bool { return client.Node == member.Address }) {
			missing = append(missing, "node "+member.Address)
		}
	}
	return missing
}

func (c controlled) AwaitOwn(ctx context.Context, namespace string, revision uint64) {
	if c.n.publisher.publish() != nil || poll(ctx, func() bool { return c.n.publisher.revision(namespace) >= revision }) != nil {
		return
	}
	if l := c.n.links.all()[namespace]; l != nil {
		_ = l.AwaitRevision(ctx, revision) // the change stands even if this node lags
	}
}

func (c controlled) Override(namespace string, set *rules.Set, ttl time.Duration) error {
	if set == nil && c.n.links.all()[namespace] == nil {
		return nil
	}
	l, err := c.n.links.openOnRequest(namespace)
	if err != nil {
		return err
	}
	return l.Override(set, ttl)
}

func (c controlled) Controllers() map[string]*flow.Controller { return c.n.controllers() }

func (c controlled) Links() map[string]flow.ClusterStats {
	links := map[string]flow.ClusterStats{}
	for name, l := range c.n.links.all() {
		links[name] = l.Status()
	}
	return links
}

func (n *Node) linkTemplate(guard *auth.Guard) link.Config {
	return link.Config{
		Node: n.Addr(), Servers: append([]string{n.Addr()}, n.config.Peers...), Leader: n.leader,
		Name: n.config.Name, Timeout: n.config.Timeout, ExpectedNodes: n.config.ExpectedNodes, Logger: n.log,
		Annotate: n.annotate, Parse: n.parse,
		Dial:  wire.NewDial(guard.Credentials(), nil),
		Local: n.grant.Local,
	}
}

func (n *Node) parse(namespace string, revision uint64, json []byte) (*rules.Set, error) {
	return n.control.Current(&state.Revision{Namespace: namespace, Number: revision, Rules: json})
}

func (n *Node) leader() string {
	leader, _ := n.cluster.Leader()
	return leader
}

func (n *Node) voters() (addresses []string) {
	for _, member := range n.cluster.Members() {
		if member.Voter {
			addresses = append(addresses, member.Address)
		}
	}
	return addresses
}

func (n *Node) otherLeader() string {
	if leader := n.leader(); leader != n.Addr() {
		return leader
	}
	return ""
}

func (n *Node) commitCheckpoint(ctx context.Context, checkpoint []byte) error {
	verdict, err := n.cluster.Apply(ctx, state.CheckpointEntry(checkpoint))
	if refusal, ok := verdict.(error); ok {
		return refusal
	}
	return err
}

func (n *Node) controllers() map[string]*flow.Controller {
	controllers := map[string]*flow.Controller{}
	for name, l := range n.links.all() {
		controllers[name] = l.Controller()
	}
	return controllers
}
