package door

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/server/door/ticket"
	"github.com/sluice/sluice/rules"
)

const (
	// commitPatience is how long an answer waits for a leader to commit a cost.
	commitPatience = 5 * time.Second
	// estimatePatience is how long an admission waits for its estimates to be committed.
	estimatePatience = 250 * time.Millisecond
)

// ErrNotMember means that no node of the cluster has an address.
var ErrNotMember = errors.New("no member of the cluster has that address")

// Member is a [Node] with what tickets need of its cluster.
type Member interface {
	Node
	// Addr is where other members reach this one.
	Addr() string
	// Current reports that the node has the cluster's rules, so that a namespace
	// which it does not know does not exist.
	Current() bool
	// Leads reports that the node is the cluster's leader.
	Leads() bool
	// Now is the cluster's time.
	Now() time.Time
	// Secret is the same on every member, or nil if this one has not learnt it.
	Secret() []byte
	// Dial returns a connection to another member, or [ErrNotMember].
	Dial(address string) (grpc.ClientConnInterface, error)
}

// Limiter answers the calls that the HTTP and the gRPC door have in common. It is
// safe for concurrent use. Its errors are gRPC statuses.
type Limiter struct {
	node    Member
	tickets *ticket.Table
	// ownSecret signs tickets while the node does not know the cluster's.
	ownSecret []byte
	// unlimited decides for a namespace that has no rules.
	unlimited *flow.Controller
}

// NewLimiter returns the Limiter of a node. Call [Limiter.Close] when done.
func NewLimiter(node Member) *Limiter {
	unlimited, _ := flow.New(nil) // no rules are valid rules
	return &Limiter{node: node, tickets: ticket.NewTable(ticket.MaxOpen), ownSecret: []byte(rand.Text()), unlimited: unlimited}
}

// Node returns the node, for the doors that hold no tickets.
func (l *Limiter) Node() Node { return l.node }

// Tickets describes the tickets that this node has held, by namespace.
func (l *Limiter) Tickets() map[string]ticket.Counts { return l.tickets.Counts() }

// Close frees the slots of all open tickets. Other nodes can still settle their costs.
func (l *Limiter) Close() { l.tickets.Close() }

// controller returns what decides in a namespace, if the caller is a client there.
func (l *Limiter) controller(ctx context.Context, namespace string) (*flow.Controller, error) {
	if err := auth.Require(ctx, auth.RoleClient, namespace); err != nil {
		return nil, err
	}
	if ctl, ok := l.node.Controller(namespace); ok {
		return ctl, nil
	}
	// A node that lags must not take a namespace that it has yet to hear of for a misspelt one.
	if namespace == rules.DefaultNamespace || !l.node.Current() {
		return l.unlimited, nil
	}
	return nil, status.Errorf(codes.NotFound, "namespace %q never had rules", namespace)
}

// lags reports that a controller stands in for rules that the node may not have heard of yet.
func (l *Limiter) lags(ctl *flow.Controller) bool { return ctl == l.unlimited && !l.node.Current() }

// budgets is controller for a call that has no true answer without the rules.
func (l *Limiter) budgets(ctx context.Context, namespace string) (*flow.Controller, error) {
	ctl, err := l.controller(ctx, namespace)
	if err == nil && l.lags(ctl) {
		return nil, status.Error(codes.Unavailable, "this node does not have the cluster's rules yet; ask another")
	}
	return ctl, err
}

// committed reports whether a leader commits a record in time. If none does,
// the record is kept and delivered later.
func committed(ctx context.Context, wait func(context.Context) error) bool {
	ctx, cancel := context.WithTimeout(ctx, commitPatience)
	defer cancel()
	return wait(ctx) == nil
}

// WithStatus gives an error of a controller the gRPC code of its cause.
func WithStatus(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, flow.ErrNoLeader):
		return status.Error(codes.Unavailable, err.Error())
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return status.FromContextError(err).Err()
	}
	return invalid(err)
}

func invalid(err error) error { return status.Error(codes.InvalidArgument, err.Error()) }
