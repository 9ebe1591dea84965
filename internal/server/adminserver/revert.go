package adminserver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/internal/server/state"
	"github.com/sluice/sluice/rules"
)

// Revert implements [api.AdminServer].
func (s *Server) Revert(ctx context.Context, request *api.RevertRequest) (*api.ChangeResult, error) {
	options, err := admit(ctx, request.Options, nil)
	if err != nil {
		return nil, err
	}
	return s.change(ctx, options, revert(request.Revision),
		via(api.AdminClient.Revert, &api.RevertRequest{Options: options, Revision: request.Revision}))
}

// Keep implements [api.AdminServer].
func (s *Server) Keep(ctx context.Context, request *api.KeepRequest) (*api.ChangeResult, error) {
	options, err := admit(ctx, request.Options, nil)
	if err != nil {
		return nil, err
	}
	e := keep(request.Revision)
	if after := options.RevertAfter.AsDuration(); after > 0 {
		e = postpone(request.Revision, after)
	}
	return s.change(ctx, options, e, via(api.AdminClient.Keep, &api.KeepRequest{Options: options, Revision: request.Revision}))
}

func errNotPending(number uint64) error {
	return status.Errorf(codes.NotFound, "no revert of revision %d is pending", number)
}

func keep(number uint64) edit {
	return func(d *draft) error {
		i := d.pending.index(number)
		if i < 0 {
			return errNotPending(number)
		}
		d.pending, d.endsRevert, d.action = d.pending.keep(i), true, fmt.Sprintf("keep %d", number)
		return nil
	}
}

// postpone moves a revert to the new revision, as giving the same rules again would.
func postpone(number uint64, after time.Duration) edit {
	return func(d *draft) error {
		i := d.pending.index(number)
		if i < 0 {
			return errNotPending(number)
		}
		d.pending = slices.Clone(d.pending)
		d.pending[i].Revision, d.pending[i].At = d.history.Current().Number+1, d.now.Add(after)
		d.endsRevert, d.action = true, fmt.Sprintf("keep %d for %v", number, after)
		return nil
	}
}

func revert(number uint64) edit {
	return func(d *draft) (err error) {
		d.action = fmt.Sprintf("revert %d", number)
		var saved []state.Entry
		if i := d.pending.index(number); i >= 0 {
			d.pending, saved = d.pending.undo(i)
			d.endsRevert = true
		} else if saved, err = stillInForce(d, number); err != nil {
			return err
		}
		d.set, err = restoreEntries(d.set, saved)
		return err
	}
}

// stillInForce returns, as they were before it, the entries that a revision
// changed and that are still as it left them.
func stillInForce(d *draft, number uint64) ([]state.Entry, error) {
	if number == 0 {
		return nil, badInput{errors.New("give the revision to revert")}
	}
	made, err := keptRevision(d.history, number)
	if err != nil {
		return nil, err
	}
	previous, err := keptRevision(d.history, number-1)
	if err != nil {
		return nil, err
	}
	before, own, err := compare(previous, made)
	if err != nil {
		return nil, err
	}
	_, later, err := compare(made, d.history.Current())
	if err != nil {
		return nil, err
	}
	changedSince := changedNames(later)
	left := slices.DeleteFunc(slices.Clone(own), func(d rules.Difference) bool { return changedSince[d.Name] })
	if len(left) == 0 && len(own) > 0 {
		return nil, status.Errorf(codes.FailedPrecondition, "nothing of revision %d is left to revert: %s changed again since",
			number, strings.Join(shownNames(changedNames(own).sorted()), ", "))
	}
	return saveEntries(before, left)
}
