// Package adminserver is a node's control plane: it changes rules, reports
// status and manages members, by gRPC and by HTTP. Any node takes any call.
package adminserver

import (
	"context"
	"log/slog"
	"time"

	"google.golang.org/grpc"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/server/state"
	"github.com/sluice/sluice/rules"
)

const (
	// changePatience covers an election in embedded mode, with a second round.
	changePatience = 6 * time.Second
	// readPatience is how long a read waits for a leader before it is answered stale.
	readPatience = time.Second
	// lagPatience is how long a change waits for clients before it names them.
	lagPatience = 2 * time.Second
	// callTimeout bounds a change that a leader has taken, and a change of members.
	callTimeout = 30 * time.Second
	// backupTimeout bounds a backup or a restore.
	backupTimeout = 10 * time.Minute

	maxPendingChanges = 256
	maxRevertAfter    = 30 * 24 * time.Hour
	maxReverts        = 100      // pending in one namespace
	maxRevertBytes    = 16 << 20 // of what the reverts of all namespaces save
	maxShownNames     = 20
	maxOverride       = 24 * time.Hour
)

// Node is what the control plane needs from the rest of its node.
type Node interface {
	// Ready reports whether the node has a leader and current rules.
	Ready() bool
	// ReadsFormat names the members that do not read a format of the stored data, if any.
	ReadsFormat(format int) error
	// Clients lists a namespace's clients while this node leads.
	Clients(namespace string) []*api.ClientStatus
	// AwaitFleet waits, on the leader, until connected clients have a revision
	// or ctx ends, and names those that do not have it.
	AwaitFleet(ctx context.Context, namespace string, revision uint64) (lagging []string)
	// AwaitOwn waits until this node's own controller and doors have a revision, or ctx ends.
	AwaitOwn(ctx context.Context, namespace string, revision uint64)
	// Override replaces a namespace's rules in this process; a nil set ends that.
	Override(namespace string, set *rules.Set, ttl time.Duration) error
	// Controllers returns the node's own controllers, by namespace.
	Controllers() map[string]*flow.Controller
	// Links describes the connections of those controllers.
	Links() map[string]flow.ClusterStats
}

// Config ties a Server to its node. All fields are required.
type Config struct {
	Cluster *cluster.Node
	Machine *state.Machine
	Node    Node
	// Keys answers the routes under /v1/keys, and the calls about keys of [Server.Client].
	Keys api.KeysServer
	// Scratch returns a new machine on which a backup can be tried.
	Scratch func() *state.Machine
	// Dial returns a pooled connection to another node, as a member.
	Dial   func(address string) (grpc.ClientConnInterface, error)
	Logger *slog.Logger
}

// Server implements [api.AdminServer]. It starts no goroutine that outlives a call.
type Server struct {
	api.UnimplementedAdminServer
	cfg  Config
	sets currentSets

	changing  gate // changes in progress on this node
	parsing   gate // a file takes many times its size while it is parsed
	editing   gate // one change at a time is worked out and committed
	backingUp gate
}

// New returns a Server.
func New(cfg Config) *Server {
	return &Server{
		cfg:      cfg,
		changing: make(gate, maxPendingChanges), parsing: make(gate, 2),
		editing: make(gate, 1), backingUp: make(gate, 2),
	}
}

func (s *Server) catalog() state.Catalog {
	catalog, _ := s.cfg.Machine.Catalog()
	return catalog
}

// A gate admits as many callers at once as its capacity.
type gate chan struct{}

func (g gate) enter(ctx context.Context) error {
	select {
	case g <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g gate) tryEnter() bool {
	select {
	case g <- struct{}{}:
		return true
	default:
		return false
	}
}

func (g gate) leave() { <-g }
