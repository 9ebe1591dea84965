package tokenserver

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/rules"
)

const seedRetry = 100 * time.Millisecond

func (n *Node) seedChange() admin.Change {
	return admin.Change{
		Namespace: n.config.Namespace, IfRevision: new(uint64),
		Author: "node " + n.cluster.ID(), Reason: "the rules that the node was started with",
	}
}

// seed stores Config.Rules if their namespace never had rules.
func (n *Node) seed() {
	defer n.seeded.Store(true)
	for !n.config.Rules.Empty() && poll(n.life, n.cluster.Ready) == nil {
		err := n.trySeed()
		if !errors.Is(err, admin.ErrUnavailable) && !errors.Is(err, admin.ErrConflict) && !errors.Is(err, context.DeadlineExceeded) {
			if err != nil && n.life.Err() == nil {
				n.log.Error("the configured rules were not stored", "namespace", n.config.Namespace, "error", err)
			}
			return
		}
		select {
		case <-time.After(seedRetry):
		case <-n.life.Done():
			return
		}
	}
}

func (n *Node) trySeed() error {
	stored, err := n.admin.Rules(n.life, n.config.Namespace, 0)
	switch {
	case err != nil:
		return err
	case stored.Stale:
		return admin.ErrUnavailable
	case stored.Number == 0:
		_, err := n.admin.Push(n.life, n.config.Rules, n.seedChange())
		return err
	}
	// Another node stored them, and this one is not ready until it has them too.
	controlled{n}.AwaitOwn(n.life, n.config.Namespace, stored.Number)
	changes, err := rules.Diff(stored.Set, n.config.Rules)
	if len(changes) > 0 {
		n.log.Warn("the stored rules differ from the configured ones, and stay in force: push the file to replace them",
			"namespace", n.config.Namespace, "revision", stored.Number, "differences", len(changes))
	}
	return err
}
