package adminserver

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/api"
)

// Lead reverts timed changes as they fall due, until ctx, one term of
// leadership, ends. The due times are replicated, so any leader can do it.
func (s *Server) Lead(ctx context.Context) {
	for ctx.Err() == nil {
		catalog, changed := s.cfg.Machine.Catalog()
		// Due times are on the wall clock, which may step, so never sleep long.
		sleep := 5 * time.Second
		for namespace, history := range catalog {
			due := dueTimes(history.Current())
			byTime := func(a, b uint64) int { return cmp.Or(due[a].Compare(due[b]), cmp.Compare(a, b)) }
			for _, number := range slices.SortedFunc(maps.Keys(due), byTime) {
				if left := time.Until(due[number]); left > 0 {
					sleep = min(sleep, left)
				} else if err := s.revertDue(ctx, namespace, number); err != nil && ctx.Err() == nil {
					s.cfg.Logger.Warn("cannot revert yet", "namespace", namespace, "revision", number, "error", err)
					sleep = min(sleep, time.Second)
				}
			}
		}
		select {
		case <-changed:
		case <-time.After(sleep):
		case <-ctx.Done():
		}
	}
}

func (s *Server) revertDue(ctx context.Context, namespace string, number uint64) error {
	options := &api.ChangeOptions{Namespace: namespace, AllowEmpty: true, Reason: fmt.Sprintf("revision %d expired", number)}
	_, err := s.commit(ctx, options, expire(number))
	return err
}

// expire reverts a timed change if it is still due: someone may just have kept it.
func expire(number uint64) edit {
	return func(d *draft) error {
		i := d.pending.index(number)
		if i < 0 || d.pending[i].At.After(d.now) {
			return nil
		}
		d.author = d.pending[i].Author
		return revert(number)(d)
	}
}
