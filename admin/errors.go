package admin

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// The errors of a [Client] match these with [errors.Is], and carry a gRPC
// status for those who need more.
var (
	// ErrConflict means that Change.IfRevision is no longer the current revision.
	ErrConflict = errors.New("the rules have changed meanwhile")
	// ErrNotFound means that there is no such revision, pending revert, rule or member.
	ErrNotFound = errors.New("not found")
	// ErrUnavailable means that no node or no leader answered. A change may
	// have been made all the same.
	ErrUnavailable = errors.New("the cluster is unavailable")
)

// callError shows the server's message without gRPC's prefix.
type callError struct{ status *status.Status }

func toError(err error) error {
	if err == nil {
		return nil
	}
	return callError{status.Convert(err)}
}

func (e callError) Error() string              { return e.status.Message() }
func (e callError) GRPCStatus() *status.Status { return e.status }

func (e callError) Unwrap() error {
	switch e.status.Code() {
	case codes.Aborted:
		return ErrConflict
	case codes.NotFound:
		return ErrNotFound
	case codes.Unavailable:
		return ErrUnavailable
	case codes.DeadlineExceeded:
		return context.DeadlineExceeded
	case codes.Canceled:
		return context.Canceled
	default:
		return nil
	}
}
