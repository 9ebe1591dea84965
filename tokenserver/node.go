// Package tokenserver runs one node of a Sluice cluster: inside an
// application, which then calls [Node.Controller], or alone, as "sluice serve"
// does. The nodes replicate the rules with Raft, and their leader grants the
// tokens that make one limit hold across a fleet.
//
// Call [Start] with the same Peers on three or five processes, each with a
// DataDir of its own. Any further process should use package tokenclient.
//
// A damaged file or a full disk never ends the program. [Start] fails, or the
// running node closes [Node.Done] and its controller goes on as a client.
package tokenserver

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/client/link"
	"github.com/sluice/sluice/internal/host"
	"github.com/sluice/sluice/internal/namespace"
	"github.com/sluice/sluice/internal/server/adminserver"
	"github.com/sluice/sluice/internal/server/door"
	"github.com/sluice/sluice/internal/server/fleet"
	"github.com/sluice/sluice/internal/server/grant"
	"github.com/sluice/sluice/internal/server/keyserver"
	"github.com/sluice/sluice/internal/server/state"
	"github.com/sluice/sluice/rules"
)

// ErrClosed is what a node reports after [Node.Close].
var ErrClosed = cluster.ErrClosed

// Node is a running node. It is safe for concurrent use.
type Node struct {
	config Config // with its defaults
	log    *slog.Logger

	machine   *state.Machine
	cluster   *cluster.Node
	peers     *peers
	grant     *grant.Service
	fleet     *fleet.Service
	notes     *fleet.Notes
	control   *adminserver.Server
	keys      *keyserver.Server
	limiter   *door.Limiter
	admin     *admin.Client
	links     *links
	own       *link.Link
	publisher *publisher
	servers   *servers
	seeded    atomic.Bool // Config.Rules are stored, or found not to be needed

	life    context.Context // its cause says why the node stopped
	stop    context.CancelCauseFunc
	workers sync.WaitGroup
	close   func() error
}

// Controller returns the controller of the node's namespace, always the same
// one. It works at once, in fallback until there is a leader.
func (n *Node) Controller() *flow.Controller { return n.own.Controller() }

// ControllerFor returns the controller of any namespace, always the same one, so
// that one process can keep the limits of several. It admits everything until
// the namespace has rules. It fails for an invalid name, past 256 namespaces,
// and after [Node.Close].
func (n *Node) ControllerFor(name string) (*flow.Controller, error) {
	if name == "" || name == n.config.Namespace {
		return n.Controller(), nil
	}
	l, err := n.links.use(name)
	if err != nil {
		return nil, err
	}
	return l.Controller(), nil
}

// Addr returns the HOST:PORT at which clients and peers reach the node.
func (n *Node) Addr() string { return n.cluster.Addr() }

// WaitReady returns nil once the node has a leader and current rules, and its
// controller is connected. It returns an error when ctx ends or the node stops.
func (n *Node) WaitReady(ctx context.Context) error {
	err := poll(ctx, func() bool { return n.ready() || n.Err() != nil })
	if err != nil {
		return fmt.Errorf("the node is not ready, and its role is %s: %w", host.InsideOf(n.cluster).Role(), err)
	}
	return n.Err()
}

func (n *Node) ready() bool {
	return n.Err() == nil && !n.servers.draining.Load() && n.cluster.Ready() && n.seeded.Load() && n.publisher.inForce()
}

// PushRules replaces the rules of the namespace that set names, or else of the
// node's own, and returns their revision once connected clients have them. It
// waits up to 6 s for a leader, and refuses an empty set. [Node.Admin] has the options.
func (n *Node) PushRules(ctx context.Context, set *rules.Set) (revision uint64, err error) {
	result, err := n.admin.Push(ctx, set, admin.Change{Author: n.config.Name})
	if err != nil {
		return 0, err
	}
	return result.Revision, nil
}

// Admin returns a client of this node that may do everything, and for which an
// empty namespace means the node's own. It works until [Node.Close].
func (n *Node) Admin() *admin.Client { return n.admin }

// Override makes this process alone enforce set, in place of the rules of the
// node's namespace, for ttl, at most 24 h. Its limits count in this process
// alone, and an empty set lifts them all. It needs no quorum. A nil set ends
// the override.
func (n *Node) Override(set *rules.Set, ttl time.Duration) error {
	if _, err := namespace.Choose(n.config.Namespace, set); err != nil {
		return err
	}
	return n.own.Override(set, ttl)
}

// Done is closed when the node stops being a member: after [Node.Close], or by
// itself, as when its disk is full or a stored file is damaged. Its port then
// closes, and [Node.Admin] and [Node.PushRules] can change nothing. Its controller
// goes on as a client of the other nodes, and Close must still be called.
func (n *Node) Done() <-chan struct{} { return n.life.Done() }

// Err says why the node stopped, or is nil while it runs.
func (n *Node) Err() error { return context.Cause(n.life) }

// Close waits for Config.Drain. It then gives the node's shares back, hands
// leadership and what was spent over to another node, and stops every goroutine.
// It may be called more than once.
func (n *Node) Close() error { return n.close() }

// shutDown keeps the token service up until last, since the goodbyes and the
// hand-over travel through it.
func (n *Node) shutDown() error {
	n.servers.draining.Store(true)
	select {
	case <-time.After(n.config.Drain):
	case <-n.life.Done():
	}
	n.stop(ErrClosed)
	n.servers.refuseNew()
	n.limiter.Close()
	err := errors.Join(n.links.close(), n.cluster.Close())
	n.grant.Close()
	n.servers.stop()
	n.workers.Wait()
	return errors.Join(err, n.peers.close())
}

// Recover is the last resort when most voters are lost for good. It turns the
// data directory of a stopped node into a new cluster of one, with the rules
// and keys that this node had. Other nodes must then join with empty directories.
func Recover(dataDir string) error {
	return cluster.Recover(dataDir, newMachine())
}

// poll waits until done reports true or ctx ends.
func poll(ctx context.Context, done func() bool) error {
	for pause := time.Millisecond; !done(); pause = min(2*pause, 20*time.Millisecond) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
