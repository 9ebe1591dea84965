package grpcflow

import (
	"context"
	"errors"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/tokens"
)

var errPanicked = errors.New("grpcflow: the call panicked")

// outcome turns a call's error into what breakers are told: only a fault of
// the service is a failure, and a cancelled call says nothing about it.
func outcome(err error) error {
	if errors.Is(err, context.Canceled) {
		return tokens.ErrNoOutcome
	}
	switch status.Code(err) {
	case codes.Unknown, codes.DeadlineExceeded, codes.Internal, codes.Unavailable, codes.DataLoss:
		return err
	case codes.Canceled:
		return tokens.ErrNoOutcome
	default:
		return nil
	}
}

// refusedError is a gRPC status that also matches flow.ErrRefused.
type refusedError struct {
	status *status.Status
	cause  error
}

func (e refusedError) Error() string              { return e.status.String() }
func (e refusedError) GRPCStatus() *status.Status { return e.status }
func (e refusedError) Unwrap() error              { return e.cause }

func refusal(d *flow.Decision) error {
	cause := d.Err()
	switch d.Reason {
	case flow.ReasonAccess:
		return refusedError{status.New(codes.PermissionDenied, cause.Error()), cause}
	case flow.ReasonInvalid:
		return refusedError{status.New(codes.InvalidArgument, cause.Error()), cause}
	case flow.ReasonTooLarge: // no wait would help
		return refusedError{status.New(codes.ResourceExhausted, cause.Error()), cause}
	case flow.ReasonCancelled:
		return refusedError{status.New(codes.Canceled, cause.Error()), cause}
	}
	delay := d.RetryAfter
	if delay <= 0 {
		delay = time.Second // not known, and zero would invite a busy loop
	}
	exhausted, err := status.New(codes.ResourceExhausted, cause.Error()).WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(delay)})
	if err != nil {
		return err
	}
	return refusedError{exhausted, cause}
}
