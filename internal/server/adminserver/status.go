package adminserver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/host"
	"github.com/sluice/sluice/rules"
)

// GetStatus implements [api.AdminServer]. It commits nothing and does not wait
// for an election, so it may be polled.
func (s *Server) GetStatus(ctx context.Context, request *api.GetStatusRequest) (*api.NodeStatus, error) {
	if err := auth.RequireSomewhere(ctx, auth.RoleViewer); err != nil {
		return nil, err
	}
	own := s.ownStatus(ctx)
	if own.Stale && !request.Local {
		brief, cancel := context.WithTimeout(ctx, readPatience)
		defer cancel()
		leaders, err := atLeader(brief, s, 0, call[*api.NodeStatus]{
			here:  func(ctx context.Context) (*api.NodeStatus, error) { return s.ownStatus(ctx), nil },
			there: via(api.AdminClient.GetStatus, &api.GetStatusRequest{Local: true}),
		})
		if err == nil && !leaders.Stale {
			own.Stale, own.Members, own.Namespaces = false, leaders.Members, leaders.Namespaces
		}
	}
	if !auth.Forwarded(ctx) {
		s.addOwnView(ctx, own)
	}
	return own, nil
}

func (s *Server) ownStatus(ctx context.Context) *api.NodeStatus {
	node := s.cfg.Cluster
	leader, _ := node.Leader()
	own := &api.NodeStatus{
		Id: node.ID(), Address: node.Addr(), Role: host.InsideOf(node).Role(), Leader: leader,
		Ready: s.cfg.Node.Ready(), Stale: leader != node.Addr() || !node.Ready(), Members: members(node.Members()),
	}
	catalog := s.catalog()
	for _, name := range catalog.Namespaces() {
		if auth.Allowed(ctx, auth.RoleViewer, name) {
			history := catalog[name]
			reverts, _ := pendingInfo(history) // status must answer; GetHistory reports the error
			own.Namespaces = append(own.Namespaces, &api.NamespaceStatus{
				Name: name, Current: revisionInfo(history, history.Current()), Clients: s.cfg.Node.Clients(name), Pending: reverts,
			})
		}
	}
	return own
}

// addOwnView adds the caller, this node's overrides and, with no leader, the
// revisions that it enforces but has not stored.
func (s *Server) addOwnView(ctx context.Context, own *api.NodeStatus) {
	role, namespaces := auth.Describe(ctx)
	own.Caller = &api.Caller{Name: auth.Name(ctx), Role: role.String(), Namespaces: namespaces}
	entry := func(name string) *api.NamespaceStatus {
		i, found := slices.BinarySearchFunc(own.Namespaces, name, func(n *api.NamespaceStatus, name string) int {
			return strings.Compare(n.Name, name)
		})
		if !found {
			own.Namespaces = slices.Insert(own.Namespaces, i, &api.NamespaceStatus{Name: name})
		}
		return own.Namespaces[i]
	}
	for name, link := range s.cfg.Node.Links() {
		if !auth.Allowed(ctx, auth.RoleViewer, name) {
			continue
		}
		if link.OverrideLeft > 0 {
			entry(name).OverrideLeft = durationpb.New(link.OverrideLeft)
		}
		if own.Stale {
			if r := s.enforcedAhead(name, link); r != nil {
				entry(name).Current = revisionInfo(nil, r)
			}
		}
	}
}

func members(list []cluster.Member) []*api.ClusterMember {
	out := make([]*api.ClusterMember, len(list))
	for i, m := range list {
		out[i] = &api.ClusterMember{Id: m.ID, Address: m.Address, Voter: m.Voter, Leader: m.Leader, Healthy: m.Healthy}
	}
	return out
}

// SetOverride implements [api.AdminServer].
func (s *Server) SetOverride(ctx context.Context, request *api.SetOverrideRequest) (*api.SetOverrideResponse, error) {
	ttl := request.Ttl.AsDuration()
	var set *rules.Set
	if ttl != 0 || len(request.Rules) > 0 {
		var err error
		if set, err = s.parse(ctx, request.Rules); err != nil {
			return nil, err
		}
	}
	name, err := authorize(ctx, auth.RoleAdmin, request.Namespace, set)
	switch {
	case err != nil:
		return nil, err
	case set != nil && (ttl <= 0 || ttl > maxOverride):
		return nil, badInput{fmt.Errorf("an override needs a ttl above 0 and of at most %v", maxOverride)}
	case set != nil && set.Empty():
		return nil, badInput{errors.New("the override is empty: to lift a limit, give its rule with disabled: true")}
	}
	if err := s.cfg.Node.Override(name, set, ttl); err != nil {
		return nil, withStatus(err)
	}
	s.cfg.Logger.Warn("override changed", "namespace", name, "ttl", ttl, "author", auth.Name(ctx))
	return &api.SetOverrideResponse{Node: s.cfg.Cluster.Addr()}, nil
}
