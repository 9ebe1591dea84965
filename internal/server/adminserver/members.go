package adminserver

import (
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/internal/auth"
)

// ListMembers implements [api.AdminServer].
func (s *Server) ListMembers(ctx context.Context, request *api.ListMembersRequest) (*api.ListMembersResponse, error) {
	if err := auth.Require(ctx, auth.RoleViewer, ""); err != nil {
		return nil, err
	}
	return read(ctx, s, func(stale bool) (*api.ListMembersResponse, error) {
		return &api.ListMembersResponse{Members: members(s.cfg.Cluster.Members()), Stale: stale}, nil
	}, via(api.AdminClient.ListMembers, request))
}

// RemoveMember implements [api.AdminServer].
func (s *Server) RemoveMember(ctx context.Context, request *api.RemoveMemberRequest) (*api.RemoveMemberResponse, error) {
	if err := auth.Require(ctx, auth.RoleAdmin, ""); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return atLeader(ctx, s, changePatience, call[*api.RemoveMemberResponse]{
		there: via(api.AdminClient.RemoveMember, request),
		here: func(ctx context.Context) (*api.RemoveMemberResponse, error) {
			if _, err := s.member(request.Member); err != nil {
				return nil, err
			}
			return &api.RemoveMemberResponse{}, s.cfg.Cluster.Remove(ctx, request.Member)
		},
	})
}

// TransferLeadership implements [api.AdminServer].
func (s *Server) TransferLeadership(ctx context.Context, request *api.TransferLeadershipRequest) (*api.TransferLeadershipResponse, error) {
	if err := auth.Require(ctx, auth.RoleAdmin, ""); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return atLeader(ctx, s, changePatience, call[*api.TransferLeadershipResponse]{
		movesLeader: true,
		there:       via(api.AdminClient.TransferLeadership, request),
		here: func(ctx context.Context) (*api.TransferLeadershipResponse, error) {
			leader, err := s.transfer(ctx, request.Member)
			return &api.TransferLeadershipResponse{Leader: leader}, err
		},
	})
}

// transfer returns the address of the new leader.
func (s *Server) transfer(ctx context.Context, to string) (string, error) {
	node := s.cfg.Cluster
	if to != "" {
		if target, err := s.member(to); err != nil || target.Leader {
			return target.Address, err
		}
	}
	if err := node.Transfer(ctx, to); err != nil {
		return "", err
	}
	for {
		leader, changed := node.Leader()
		if leader != "" {
			return leader, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

func (s *Server) member(idOrAddress string) (cluster.Member, error) {
	list := s.cfg.Cluster.Members()
	i := slices.IndexFunc(list, func(m cluster.Member) bool { return m.ID == idOrAddress || m.Address == idOrAddress })
	if i < 0 {
		return cluster.Member{}, status.Errorf(codes.NotFound, "no member has the id or address %q", idOrAddress)
	}
	return list[i], nil
}
