package adminserver

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/internal/server/state"
	"github.com/sluice/sluice/rules"
)

// badInput is the caller's mistake. It keeps its cause, from which HTTP takes
// the lines and fields of a bad rule file.
type badInput struct{ error }

func (e badInput) Unwrap() error { return e.error }

func (e badInput) GRPCStatus() *status.Status {
	return status.New(codes.InvalidArgument, e.Error())
}

// withStatus gives an error the gRPC code of its cause.
func withStatus(err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	code := codes.FailedPrecondition
	switch {
	case errors.Is(err, state.ErrConflict):
		code = codes.Aborted
	case errors.Is(err, rules.ErrNotFound):
		code = codes.NotFound
	case errors.Is(err, state.ErrLimit):
		code = codes.ResourceExhausted
	case errors.Is(err, cluster.ErrNotLeader), errors.Is(err, cluster.ErrUnknownOutcome), errors.Is(err, cluster.ErrClosed):
		code = codes.Unavailable
	case errors.Is(err, context.DeadlineExceeded):
		code = codes.DeadlineExceeded
	case errors.Is(err, context.Canceled):
		code = codes.Canceled
	}
	return status.Error(code, err.Error())
}
