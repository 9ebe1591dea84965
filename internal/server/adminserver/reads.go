package adminserver

import (
	"cmp"
	"context"
	"slices"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/server/state"
	"github.com/sluice/sluice/rules"
)

// GetRules implements [api.AdminServer].
func (s *Server) GetRules(ctx context.Context, request *api.GetRulesRequest) (*api.GetRulesResponse, error) {
	name, err := authorize(ctx, auth.RoleViewer, request.Namespace, nil)
	if err != nil {
		return nil, err
	}
	return read(ctx, s, func(stale bool) (*api.GetRulesResponse, error) {
		history := s.catalog()[name]
		r, err := findRevision(history, request.Revision)
		if err != nil {
			return nil, err
		}
		if stale && request.Revision == 0 {
			r = cmp.Or(s.enforcedAhead(name, s.cfg.Node.Links()[name]), r)
		}
		reply := &api.GetRulesResponse{Namespace: name, Info: revisionInfo(history, r), Rules: r.Rules, Stale: stale}
		if r.Number == 0 {
			reply.Rules, err = rules.Set{Namespace: name}.MarshalJSON()
		}
		return reply, err
	}, via(api.AdminClient.GetRules, request))
}

// enforcedAhead returns the revision that this node enforces if that is newer
// than the one it has stored, and otherwise nil. After a restart, Raft gives
// back what followed the last snapshot only once there is a leader.
func (s *Server) enforcedAhead(name string, link flow.ClusterStats) *state.Revision {
	if link.Revision <= s.catalog()[name].Current().Number || link.OverrideLeft > 0 {
		return nil
	}
	r, err := encode(name, s.cfg.Node.Controllers()[name].Rules())
	if err != nil {
		return nil
	}
	r.Number = link.Revision
	return r
}

// GetHistory implements [api.AdminServer].
func (s *Server) GetHistory(ctx context.Context, request *api.GetHistoryRequest) (*api.GetHistoryResponse, error) {
	name, err := authorize(ctx, auth.RoleViewer, request.Namespace, nil)
	if err != nil {
		return nil, err
	}
	return read(ctx, s, func(stale bool) (*api.GetHistoryResponse, error) {
		history := s.catalog()[name]
		reply := &api.GetHistoryResponse{Namespace: name, Stale: stale}
		for _, r := range slices.Backward(history) {
			reply.Revisions = append(reply.Revisions, revisionInfo(history, r))
		}
		var err error
		reply.Pending, err = pendingInfo(history)
		return reply, err
	}, via(api.AdminClient.GetHistory, request))
}

// DiffRevisions implements [api.AdminServer].
func (s *Server) DiffRevisions(ctx context.Context, request *api.DiffRevisionsRequest) (*api.DiffRevisionsResponse, error) {
	name, err := authorize(ctx, auth.RoleViewer, request.Namespace, nil)
	if err != nil {
		return nil, err
	}
	return read(ctx, s, func(stale bool) (*api.DiffRevisionsResponse, error) {
		history := s.catalog()[name]
		to, err := findRevision(history, request.To)
		if err != nil {
			return nil, err
		}
		number := request.From
		if number == 0 && to.Number > 0 {
			number = to.Number - 1
		}
		from, err := keptRevision(history, number)
		if err != nil {
			return nil, err
		}
		_, differences, err := compare(from, to)
		return &api.DiffRevisionsResponse{Namespace: name, From: from.Number, To: to.Number, Differences: differenceInfo(differences), Stale: stale}, err
	}, via(api.AdminClient.DiffRevisions, request))
}
