// Package cluster replicates a state machine with Raft, and shares Raft's port
// with gRPC, HTTP and Sentinel's protocol.
//
// A [Node] founds a cluster with its peers or joins theirs, and from then on the
// cluster keeps its own membership: it promotes nodes until there are three or
// five voters, replaces voters that leave or die, and follows changes of address.
// The package knows nothing of rules or tokens; most programs want tokenserver.
package cluster

import (
	"errors"
	"io"
)

// StateMachine is the state that a cluster replicates. A node never calls two of
// its methods at once.
type StateMachine interface {
	// Apply carries out a committed command, and must be deterministic. Its result
	// is what [Node.Apply] returns on the leader. It may keep command, but not change it.
	Apply(command []byte) any
	// Snapshot returns the present state, quickly. The result is written while
	// Apply goes on, so it must not change.
	Snapshot() io.WriterTo
	// Restore replaces the whole state with one that a snapshot wrote. After an
	// error the state must be as it was.
	Restore(io.Reader) error
}

// Member is one node of a cluster.
type Member struct {
	ID      string
	Address string
	Voter   bool
	Leader  bool
	// Healthy says that the node answers the leader and has nearly all of its log.
	// Only the leader knows this of the others; elsewhere it is false for them.
	Healthy bool
}

var (
	// ErrNotLeader means that nothing was done, because this node does not lead or
	// is handing leadership over. It is safe to try again at the leader.
	ErrNotLeader = errors.New("this node is not the leader")
	// ErrUnknownOutcome means that a change may or may not take effect.
	ErrUnknownOutcome = errors.New("the change may or may not have been committed")
	// ErrClosed means that the node has been closed.
	ErrClosed = errors.New("the node is closed")
)
