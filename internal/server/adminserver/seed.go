package adminserver

import (
	"context"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/rules"
)

// Seed makes set the first revision of a namespace that never had one. It works only
// on the leader, and waits for no client, so it may come before the first grant.
func (s *Server) Seed(ctx context.Context, set *rules.Set, change admin.Change) error {
	if set.Empty() || s.catalog()[change.Namespace] != nil {
		return nil
	}
	options := &api.ChangeOptions{Namespace: change.Namespace, Author: change.Author, Reason: change.Reason, IfRevision: new(uint64)}
	_, err := s.commit(ctx, options, push(set))
	return err
}
