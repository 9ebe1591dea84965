// Package cluster replicates a program's own state machine with Raft, and looks
// after the membership by itself. It is the layer below tokenserver, and knows nothing
// of rules or tokens: to limit requests, use that package.
//
// Implement [StateMachine], and call [Start] on each machine with the same Peers and
// a DataDir of its own. The nodes found a cluster once all of them answer, and a later
// node joins it. The cluster promotes nodes until it has three or five voters, replaces
// voters that leave or die, and follows changes of address.
//
// # Writing and reading
//
// Only the leader takes commands. [Node.Apply] fails with [ErrNotLeader] elsewhere, and
// the program carries the command to the leader, which [Node.Leader] and [Node.Members]
// name. Work that must run on one node starts when [Node.Leadership] returns.
//
// Every node reads its own state machine, which may be a little behind. To read all
// that was ever acknowledged, call [Node.Barrier] on the leader first. The node calls
// the state machine on goroutines of its own, so such reads need the program's own lock.
//
// # Failure and security
//
// A node that cannot use its data directory stops, and [Node.Done] and [Node.Err] say
// so. The others go on if most voters remain. If most are lost for good, [Recover]
// makes a new cluster of one survivor.
//
// Whoever reaches a node's port can become a member, unless Config.Secrets is set.
// Traffic is in the clear, unless Config.ServerTLS is set.
package cluster

import (
	"errors"
	"io"
)

// StateMachine is the state that a cluster replicates. A node never calls two of
// its methods at once. A panic in one of them stops the node, and not the program.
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
