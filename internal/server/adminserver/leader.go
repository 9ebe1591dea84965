package adminserver

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/internal/auth"
)

const retryEvery = 50 * time.Millisecond

// A call is work that only the leader can do: here if this node leads, and
// otherwise there.
type call[Reply any] struct {
	here  func(context.Context) (Reply, error)
	there func(context.Context, api.AdminClient) (Reply, error)
	// movesLeader lets a forwarded call outlive the leader that took it.
	movesLeader bool
}

// via makes a call's there from a method of the generated client.
func via[Request, Reply any](
	method func(api.AdminClient, context.Context, Request, ...grpc.CallOption) (Reply, error), request Request,
) func(context.Context, api.AdminClient) (Reply, error) {
	return func(ctx context.Context, leader api.AdminClient) (Reply, error) { return method(leader, ctx, request) }
}

// atLeader repeats a call until a leader answers or patience runs out, so the
// call must be safe to repeat. Its errors carry a gRPC status.
func atLeader[Reply any](ctx context.Context, s *Server, patience time.Duration, c call[Reply]) (Reply, error) {
	giveUp := time.Now().Add(patience)
	for {
		leader, changed := s.cfg.Cluster.Leader()
		reply, err := c.attempt(ctx, s, leader, changed)
		// The node that forwarded a call does the waiting, so a call never travels in a circle.
		if status.Code(err) != codes.Unavailable || auth.Forwarded(ctx) || !time.Now().Before(giveUp) {
			return reply, err
		}
		select {
		case <-changed:
		case <-time.After(retryEvery):
		case <-s.cfg.Cluster.Done():
			return reply, withStatus(cluster.ErrClosed)
		case <-ctx.Done():
			return reply, err
		}
	}
}

func (c call[Reply]) attempt(ctx context.Context, s *Server, leader string, changed <-chan struct{}) (reply Reply, err error) {
	switch {
	case leader == s.cfg.Cluster.Addr():
		reply, err = c.here(ctx)
		return reply, withStatus(err)
	case leader == "":
		return reply, status.Error(codes.Unavailable, "the cluster has no leader: most of its voters must be up and reach each other")
	case auth.Forwarded(ctx):
		return reply, withStatus(cluster.ErrNotLeader)
	}
	conn, err := s.cfg.Dial(leader)
	if err != nil {
		return reply, status.Errorf(codes.Unavailable, "cannot reach the leader %s: %v", leader, err)
	}
	forward, cancel := context.WithCancel(auth.Forward(ctx))
	defer cancel()
	if !c.movesLeader {
		// A leader that is paused or cut off never answers, so leave it for its successor.
		go func() {
			select {
			case <-changed:
				cancel()
			case <-forward.Done():
			}
		}()
	}
	reply, err = c.there(forward, api.NewAdminClient(conn))
	if status.Code(err) == codes.Canceled && ctx.Err() == nil {
		err = withStatus(cluster.ErrUnknownOutcome)
	}
	return reply, err
}

// read answers from the leader's state once that is known to be current, and
// failing that from this node's, with stale set.
func read[Reply any](
	ctx context.Context, s *Server, answer func(stale bool) (Reply, error),
	there func(context.Context, api.AdminClient) (Reply, error),
) (Reply, error) {
	brief, cancel := context.WithTimeout(ctx, 2*readPatience)
	defer cancel()
	reply, err := atLeader(brief, s, readPatience, call[Reply]{
		there: there,
		here: func(ctx context.Context) (none Reply, err error) {
			if err := s.cfg.Cluster.Barrier(ctx); err != nil {
				return none, err
			}
			return answer(false)
		},
	})
	if code := status.Code(err); (code == codes.Unavailable || code == codes.DeadlineExceeded) && !auth.Forwarded(ctx) {
		reply, err = answer(true)
	}
	return reply, withStatus(err)
}
