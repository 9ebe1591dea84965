// Package keyserver serves sluice.v1.Keys: it lists the budgets of a cluster
// rule, and shows or changes one. Any node takes any call.
package keyserver

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/keys"
	"github.com/sluice/sluice/internal/namespace"
	"github.com/sluice/sluice/internal/server/input"
	"github.com/sluice/sluice/rules"
)

const (
	// leaderPatience covers an election in embedded mode, with a second round.
	leaderPatience = 6 * time.Second
	retryEvery     = 50 * time.Millisecond

	// maxListings is how many pages a leader works on at once, so that listings
	// leave cores for decisions.
	maxListings = 2
	// maxKey is as long as a label's value may be at a door.
	maxKey = 16 << 10
)

// Node is what the service needs from the rest of its node.
type Node interface {
	// Rules returns the cluster's rules of a namespace, resolved and not to be
	// changed, or nil if it never had any.
	Rules(namespace string) *rules.Set
	// Controller returns the node's own controller of a namespace, unless it has
	// none that follows the cluster's rules.
	Controller(namespace string) (*flow.Controller, bool)
	// CatchUp waits until the node has the leader's rules of a namespace. It reports
	// false if there is no leader, or ctx ends.
	CatchUp(ctx context.Context, namespace string) bool
	// Leader returns a connection to the leader, or nil if this node leads. The
	// channel is closed when that changes.
	Leader() (conn grpc.ClientConnInterface, changed <-chan struct{}, err error)
	// List yields the keys of a rule after a cursor, and says how many it
	// stores. It fails unless this node leads.
	List(namespace, rule, cursor string) (listed iter.Seq[keys.Listed], total int, err error)
}

// Server implements [api.KeysServer]. It starts no goroutine that outlives a call.
type Server struct {
	api.UnimplementedKeysServer
	node     Node
	log      *slog.Logger
	listings chan struct{} // has one element for each page in progress
}

// New returns a Server, which logs each change.
func New(node Node, log *slog.Logger) *Server {
	return &Server{node: node, log: log, listings: make(chan struct{}, maxListings)}
}

// rulesOf returns the rules of the namespace that a call means, if the caller has
// the role there. If the call names a rule, they have it.
func (s *Server) rulesOf(ctx context.Context, role auth.Role, asked, rule string) (name string, set *rules.Set, err error) {
	if name, err = namespace.Choose(asked, nil); err != nil {
		return "", nil, status.Error(codes.InvalidArgument, err.Error())
	}
	if err := auth.Require(ctx, role, name); err != nil {
		return "", nil, err
	}
	if set, err = s.find(name, rule); err == nil {
		return name, set, nil
	}
	// They may have been pushed a moment ago, through another node.
	ctx, cancel := context.WithTimeout(ctx, leaderPatience)
	defer cancel()
	current := s.node.CatchUp(ctx, name)
	switch set, err = s.find(name, rule); {
	case err == nil:
		return name, set, nil
	case current:
		return "", nil, status.Error(codes.NotFound, err.Error())
	}
	return "", nil, status.Errorf(codes.Unavailable, "this node has no leader, and as far as it knows %v", err)
}

func (s *Server) find(namespace, rule string) (*rules.Set, error) {
	set := s.node.Rules(namespace)
	if set == nil {
		return nil, fmt.Errorf("namespace %q never had rules", namespace)
	}
	if rule != "" && named(set, rule) == nil {
		return nil, fmt.Errorf("namespace %q has no rule %.256q", namespace, rule)
	}
	return set, nil
}

func named(set *rules.Set, name string) *rules.Rule {
	for i := range set.Rules {
		if set.Rules[i].Name == name {
			return &set.Rules[i]
		}
	}
	return nil
}

// clusterRule returns the rule that a call names, if the cluster counts its keys.
func clusterRule(set *rules.Set, name string) (*rules.Rule, error) {
	r := named(set, name)
	switch {
	case r == nil:
		return nil, status.Error(codes.InvalidArgument, "rule is required")
	case r.Scope != rules.ScopeCluster:
		return nil, status.Errorf(codes.InvalidArgument, "rule %q has the scope %v: each process counts it alone, and the cluster has none of its keys", name, r.Scope)
	}
	return r, nil
}

func (s *Server) controller(namespace string) (*flow.Controller, error) {
	ctl, ok := s.node.Controller(namespace)
	if !ok {
		return nil, status.Errorf(codes.Unavailable, "this node does not follow the cluster's rules of namespace %q, as under an override; ask another", namespace)
	}
	return ctl, nil
}

func checkKey(r *rules.Rule, key string) error {
	switch {
	case len(r.Per) == 0 && key != "":
		return status.Errorf(codes.InvalidArgument, "rule %q has no per, so it takes no key", r.Name)
	case len(r.Per) > 0 && key == "":
		return status.Errorf(codes.InvalidArgument, "rule %q counts per %v, so it needs a key", r.Name, r.Per)
	}
	return invalid(input.CheckText("key", key, maxKey))
}

// invalid gives an error the status of bad input, and leaves nil as it is.
func invalid(err error) error {
	if err == nil {
		return nil
	}
	return status.Error(codes.InvalidArgument, err.Error())
}

// untilLed repeats an attempt that finds no leader, for as long as an election
// may take. The attempt must be safe to repeat.
func untilLed(ctx context.Context, attempt func() error) error {
	giveUp := time.Now().Add(leaderPatience)
	for {
		err := attempt()
		// The node that forwarded a call does the waiting.
		if status.Code(err) != codes.Unavailable || auth.Forwarded(ctx) || !time.Now().Before(giveUp) {
			return err
		}
		select {
		case <-time.After(retryEvery):
		case <-ctx.Done():
			return err
		}
	}
}
