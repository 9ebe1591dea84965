package cluster

import (
	"errors"
	"time"

	"github.com/hashicorp/raft"
)

// minTrailing is the least number of entries that a snapshot leaves in the log.
const minTrailing = 16

// compaction says when the log is folded into a snapshot. Raft's own policy counts
// entries alone, which may be megabytes each.
type compaction struct {
	bytes   int64
	entries int
	every   time.Duration
}

func (n *Node) keepCompact(policy compaction) {
	for pause(n.ctx, policy.every) {
		n.store.Check()
		n.transport.Prune(n.servers())
		_ = n.store.Readers.Keep(n.memberReaders()) // a failed write stops the node
		if err := n.compactIfDue(policy); err != nil && n.Err() == nil {
			n.sparing.Warn("cannot take a snapshot, so the log keeps growing", "cause", err)
			pause(n.ctx, 20*policy.every)
		}
	}
}

func (n *Node) compactIfDue(policy compaction) error {
	n.compact.Lock()
	defer n.compact.Unlock()
	astray := n.transport.Astray(n.term())
	if entries, size := n.store.Log.After(0); astray == 0 && entries < policy.entries && size < policy.bytes {
		return nil
	}
	snapshots, err := n.store.Snapshots.List()
	if err != nil {
		return err
	}
	var last raft.SnapshotMeta
	if len(snapshots) > 0 {
		last = *snapshots[0]
	}
	// Raft sends a snapshot only for entries that it no longer has, so some must go.
	if past := max(astray, minTrailing); astray > 0 && last.Index <= past && past < n.machine.applied.Load() {
		return n.snapshotLocked(minTrailing)
	}
	// Waiting for as many bytes as the state has keeps the cost of snapshots in
	// proportion to the traffic, and gives a follower time to install one.
	entries, size := n.store.Log.After(last.Index)
	if entries < policy.entries && size < max(policy.bytes, last.Size) || n.raft.AppliedIndex() <= last.Index {
		return nil
	}
	return n.snapshotLocked(max(minTrailing, min(n.store.Log.Fitting(policy.bytes/2), policy.entries/2)))
}

func (n *Node) snapshotLocked(trailing int) error {
	c := n.raft.ReloadableConfig()
	c.TrailingLogs = uint64(trailing)
	if err := n.raft.ReloadConfig(c); err != nil {
		return err
	}
	if err := n.raft.Snapshot().Error(); !errors.Is(err, raft.ErrNothingNewToSnapshot) {
		return err
	}
	return nil
}
