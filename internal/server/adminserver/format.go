package adminserver

import (
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/host"
	"github.com/sluice/sluice/internal/server/state"
	"github.com/sluice/sluice/internal/upgrade"
	"github.com/sluice/sluice/rules"
)

// checkFormat refuses rules that would stop a member which reads only format 1.
func (p planner) checkFormat(set *rules.Set) error {
	if p.lagging == nil {
		return nil
	}
	if unreadable, _ := upgrade.NewFeatures(set); len(unreadable) > 0 {
		return fmt.Errorf("the rules use %s: %w", strings.Join(unreadable, ", "), p.lagging)
	}
	return nil
}

// useFormat moves the cluster to format 2 if a revision that is about to be stored needs
// it. Until then, a node can go back to a version that reads only format 1.
func (s *Server) useFormat(next *state.Revision) error {
	set, err := s.sets.decode(next)
	if err != nil {
		return err
	}
	if unreadable, _ := upgrade.NewFeatures(set); len(unreadable) == 0 && len(next.Reverts) == 0 {
		return nil
	}
	return host.InsideOf(s.cfg.Cluster).UseFormat(2)
}
