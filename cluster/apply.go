package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/raft"
)

const (
	maxCommand = 32 << 20
	// maxProposals bounds memory, and how far a deposed leader's log can run ahead.
	// Within minTrailing, its successor can mend that log without a snapshot.
	maxProposals = minTrailing
)

// Apply commits a command of at most 32 MiB, and returns the state machine's result
// once this node has applied it. The caller must not change command afterwards.
//
// After [ErrUnknownOutcome] the command may still take effect. After any other error,
// such as [ErrNotLeader], it will not.
func (n *Node) Apply(ctx context.Context, command []byte) (any, error) {
	if len(command) > maxCommand {
		return nil, fmt.Errorf("a command of %d bytes is over the limit of %d", len(command), maxCommand)
	}
	var future raft.ApplyFuture
	err := n.propose(ctx, func() error {
		future = n.raft.Apply(command, 0)
		return future.Error()
	})
	if err != nil {
		return nil, err
	}
	return future.Response(), nil
}

// Barrier commits an empty entry. When it succeeds, this node's state holds every
// command that any node had acknowledged before the call. It fails as Apply does.
func (n *Node) Barrier(ctx context.Context) error {
	return n.propose(ctx, func() error { return n.raft.Barrier(0).Error() })
}

// propose runs a call that appends to Raft's log. Raft's futures take no context.
func (n *Node) propose(ctx context.Context, call func() error) error {
	if err := n.take(ctx, n.proposing); err != nil {
		return err
	}
	return n.await(ctx, call, func() { <-n.proposing })
}

// await runs a call of Raft's, and then done, even if ctx ends first.
func (n *Node) await(ctx context.Context, call func() error, done func()) error {
	result := make(chan error, 1)
	started := n.spawn(func() {
		defer done()
		err := call()
		if err == nil {
			err = n.machine.settle()
		}
		result <- err
	})
	if !started {
		done()
		return n.Err()
	}
	var err error
	select {
	case err = <-result:
	case <-ctx.Done():
		err = ctx.Err()
	case <-n.ctx.Done():
		err = n.Err()
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, raft.ErrNotLeader), errors.Is(err, raft.ErrLeadershipTransferInProgress):
		return ErrNotLeader
	}
	return fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
}

// take waits for a slot.
func (n *Node) take(ctx context.Context, slots chan<- struct{}) error {
	if err := n.Err(); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-n.ctx.Done():
		return n.Err()
	}
}
