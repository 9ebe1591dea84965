// Package host is what a token server needs of package cluster beyond its public API.
//
// Both cluster.Config and cluster.Node embed a [Slot], which has no exported method.
// So only programs that may import this package can reach what the slot holds.
package host

import (
	"context"
	"net"

	"google.golang.org/grpc/credentials"
)

// Format is the newest format that this version reads. One number covers the data
// directory, backups, and whatever the state machine puts in the log and in snapshots.
const Format = 2

// Options are the settings of a node that hosts a token server.
type Options struct {
	// Clients makes the port accept gRPC and HTTP.
	Clients bool
	// Sentinel makes it accept Sentinel's protocol. Sentinel's clients know no TLS,
	// so that protocol stays in the clear on a port under TLS.
	Sentinel bool
	// HandOver, if set, is called on the leader before each planned transfer, before it
	// closes, and before a voter closes without which it has no quorum. Apply still
	// works. An error cancels a Transfer, but not a Close.
	HandOver func(context.Context) error
}

// Inside is the part of a running node that is not public.
type Inside struct {
	// GRPC, HTTP and Sentinel give the port's connections by protocol. Each is nil unless
	// the options ask for it. Closing one leaves the port open.
	GRPC, HTTP, Sentinel net.Listener
	// Credentials let a server of GRPC see each connection's TLS state, if any.
	Credentials credentials.TransportCredentials
	// Role returns "leader", "follower", "candidate", "nonvoter", "joining" or "stopped".
	Role func() string
	// Term returns Raft's term, which grows with each election.
	Term func() uint64
	// ReadsFormat returns nil if every member reads a format, and otherwise names those
	// that do not. It waits for neither the network nor the disk.
	ReadsFormat func(format int) error
	// UseFormat is ReadsFormat for a caller that is about to write in the format. On the
	// leader, its success shuts nodes that read less out of the cluster for good.
	UseFormat func(format int) error
}

// Slot holds a value for the type that embeds it.
type Slot[T any] struct{ value T } //nolint:unused // the linter does not follow a generic method to its interface

func (s *Slot[T]) slot() *T { return &s.value } //nolint:unused // the same

// OptionsOf returns the options in a *cluster.Config.
func OptionsOf(config interface{ slot() *Options }) *Options { return config.slot() }

// InsideOf returns the inside of a *cluster.Node.
func InsideOf(node interface{ slot() *Inside }) *Inside { return node.slot() }
