package adminserver

import (
	"context"
	"fmt"
	"time"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/internal/server/state"
	"github.com/sluice/sluice/rules"
)

// Lead reverts timed changes as they fall due, until ctx, one term of
// leadership, ends. The due time is replicated, so any leader can do it.
func (s *Server) Lead(ctx context.Context) {
	for ctx.Err() == nil {
		catalog, changed := s.cfg.Machine.Catalog()
		// Due times are on the wall clock, which may step, so never sleep long.
		sleep := 5 * time.Second
		for _, history := range catalog {
			current := history.Current()
			if current.RevertAt.IsZero() {
				continue
			}
			if left := time.Until(current.RevertAt); left > 0 {
				sleep = min(sleep, left)
			} else if err := s.revert(ctx, current); err != nil && ctx.Err() == nil {
				s.cfg.Logger.Warn("cannot revert yet", "namespace", current.Namespace, "revision", current.Number, "error", err)
				sleep = min(sleep, time.Second)
			}
		}
		select {
		case <-changed:
		case <-time.After(sleep):
		case <-ctx.Done():
		}
	}
}

func (s *Server) revert(ctx context.Context, due *state.Revision) error {
	options := &api.ChangeOptions{
		Namespace: due.Namespace, IfRevision: &due.Number, AllowEmpty: true,
		Author: due.Author, Reason: fmt.Sprintf("revision %d expired", due.Number),
	}
	_, err := s.commit(ctx, options, func(history state.History) (*rules.Set, string, error) {
		target := history.Find(due.RevertTo)
		if target == nil {
			return nil, "", fmt.Errorf("revision %d is missing from the history", due.RevertTo)
		}
		set, err := Decode(target)
		return set, fmt.Sprintf("revert to %d", due.RevertTo), err
	})
	return err
}
