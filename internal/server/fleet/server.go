package fleet

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/rules"
)

const (
	forwardTimeout = 2 * time.Second
	maxAnswer      = 64 << 20
)

// Overview implements api.FleetServer.
func (s *Service) Overview(ctx context.Context, req *api.FleetOverviewRequest) (*api.FleetOverview, error) {
	name := cmp.Or(req.GetNamespace(), rules.DefaultNamespace)
	if err := auth.Require(ctx, auth.RoleViewer, name); err != nil {
		return nil, err
	}
	if err := checkOverviewRequest(req); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	o, ok := s.ownOverview(ctx, name, req)
	if !ok {
		var err error
		o, err = relay(ctx, s, api.FleetClient.Overview, req)
		switch {
		case status.Code(err) == codes.Unavailable && !auth.Forwarded(ctx):
			o = s.rulesOnly(name).overview(0, name, req, nil)
			o.Alerts = []*api.FleetAlert{noLeaderAlert(status.Convert(err).Message())}
			o.StandIns = s.ownStandIn(name)
		case err != nil:
			return nil, err
		}
	}
	o.Namespaces = slices.DeleteFunc(s.namespaces(), func(name string) bool {
		return !auth.Allowed(ctx, auth.RoleViewer, name)
	})
	return o, nil
}

func (s *Service) ownOverview(ctx context.Context, name string, req *api.FleetOverviewRequest) (*api.FleetOverview, bool) {
	if !s.leading() {
		return nil, false
	}
	clients, node := s.cfg.Clients(name), s.cfg.Status()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.board == nil {
		return nil, false
	}
	now := s.nowLocked()
	o := s.board.overview(now, name, req, clients)
	unknown, _ := s.board.asked.list(now, func(name string) bool {
		return s.board.unknown(name) && auth.Allowed(ctx, auth.RoleViewer, name)
	})
	o.Leader, o.UnknownNamespaces = node.Address, namesForAPI(unknown)
	o.Alerts = append(o.Alerts, clusterAlerts(now, node, unknown)...)
	return o, true
}

// Detail implements api.FleetServer.
func (s *Service) Detail(ctx context.Context, req *api.FleetDetailRequest) (*api.FleetDetail, error) {
	name := cmp.Or(req.GetNamespace(), rules.DefaultNamespace)
	if err := auth.Require(ctx, auth.RoleViewer, name); err != nil {
		return nil, err
	}
	d, ok := s.ownDetail(name, req.GetRule())
	if !ok {
		var err error
		d, err = relay(ctx, s, api.FleetClient.Detail, req)
		if status.Code(err) != codes.Unavailable || auth.Forwarded(ctx) {
			return d, err
		}
		d = s.rulesOnly(name).detail(name, req.GetRule(), nil)
	}
	if d == nil {
		return nil, status.Errorf(codes.NotFound, "namespace %q has no rule %q", clip(name), clip(req.GetRule()))
	}
	return d, nil
}

func (s *Service) ownDetail(name, rule string) (*api.FleetDetail, bool) {
	if !s.leading() {
		return nil, false
	}
	clients := s.cfg.Clients(name)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.board == nil {
		return nil, false
	}
	return s.board.detail(name, rule, clients), true
}

func (s *Service) ownStandIn(name string) []string {
	if s.cfg.StandIn != nil {
		if address := s.cfg.StandIn(name); address != "" {
			return []string{address}
		}
	}
	return nil
}

// rulesOnly returns a board with all that a node knows without a leader.
func (s *Service) rulesOnly(name string) *board {
	s.mu.Lock()
	rev := s.revisions[name]
	s.mu.Unlock()
	b := newBoard(time.Now().UnixMilli())
	b.setRules(0, name, rev)
	return b
}

// relay makes the call on the leader, in the caller's role. Every failure to
// get an answer from a leader is Unavailable. A call is passed on only once,
// since two nodes may each take the other for the leader.
func relay[Request, Answer any](ctx context.Context, s *Service,
	call func(api.FleetClient, context.Context, *Request, ...grpc.CallOption) (*Answer, error), req *Request,
) (*Answer, error) {
	node := s.cfg.Status()
	if node.Leader == "" || node.Leader == node.Address || auth.Forwarded(ctx) {
		return nil, status.Errorf(codes.Unavailable, "Node %s knows of no leader.", node.ID)
	}
	unreachable := status.Errorf(codes.Unavailable, "Node %s gets no answer from the leader at %s.", node.ID, node.Leader)
	conn, err := s.cfg.Dial(node.Leader)
	if err != nil {
		return nil, unreachable
	}
	ctx, cancel := context.WithTimeout(auth.Forward(ctx), forwardTimeout)
	defer cancel()
	answer, err := call(api.NewFleetClient(conn), ctx, req, grpc.MaxCallRecvMsgSize(maxAnswer))
	if code := status.Code(err); code == codes.Unavailable || code == codes.DeadlineExceeded {
		return nil, unreachable
	}
	return answer, err
}
