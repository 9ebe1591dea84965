package tokenserver

import (
	"log/slog"
	"time"

	"github.com/sluice/sluice/rules"
)

// Config describes a node. The zero value is a cluster of one on
// 127.0.0.1:7410 that keeps its state in memory.
type Config struct {
	// Listen is the HOST:PORT for Raft, gRPC and HTTP. Port 0 takes a free one.
	// Any host but loopback needs credentials, or Insecure.
	Listen string
	// Advertise is the HOST:PORT at which others reach this node, if not Listen.
	Advertise string
	// ID names the node among the members. It is stored at the first start.
	ID string
	// DataDir holds the replicated state. If empty, a restart forgets it.
	DataDir string
	// Peers is the same list of HOST:PORT on every node, itself included. A
	// name may stand for many addresses. If empty, the node is a cluster of one.
	Peers []string
	// Expect is how many nodes must answer before a cluster is founded, where
	// Peers is one name for them all. Bootstrap must then be set too, at the
	// first start only, so that nodes cut off from the rest never found another.
	Expect    int
	Bootstrap bool

	// Alone is for a process that only serves others, as "sluice serve" does.
	// It counts as a client of a rule only once a door asks for that rule, and
	// it finds a dead leader sooner.
	Alone bool
	// Sentinel also serves Sentinel's token protocol, which has no credentials.
	Sentinel bool
	// EnvoyHeaders has Envoy add RateLimit-Limit, RateLimit-Remaining and RateLimit-Reset
	// to its responses.
	EnvoyHeaders bool

	// Namespace is that of [Node.Controller]. It defaults to the namespace of
	// Rules, and then to "default".
	Namespace string
	// Rules apply until the cluster's arrive, and become the first revision of
	// a namespace that never had any. They never replace stored rules.
	Rules *rules.Set
	// Name is how status lists this process among the clients.
	Name string
	// Timeout is the longest that a decision waits for the leader and a stand-in together.
	// Default 50 ms. Under a strict rule it waits until its context's deadline, or 2 s without one.
	Timeout time.Duration
	// ExpectedNodes divides each limit while a process that started during an
	// outage has no share. It defaults to the last known count of clients, or 10.
	ExpectedNodes int

	// HeartbeatTimeout is the silence after which a leader counts as lost.
	// Default 1 s, or 250 ms with Alone.
	HeartbeatTimeout time.Duration
	// Hold is how long the leader keeps a silent client's share in reserve. Default 5 s.
	Hold time.Duration
	// DeadAfter is the silence after which a member is removed. Default 1 minute.
	DeadAfter time.Duration
	// Drain is how long [Node.Close] first goes on serving while it reports that it
	// is not ready, so that a load balancer can take the node out. Default 0.
	Drain time.Duration

	// Tokens holds entries "ROLE[:NAMESPACE,...] TOKEN [NAME]", one to a line or
	// separated by ";". TokensFile holds more, and is read again when it changes.
	Tokens, TokensFile string
	// TLSCertFile and TLSKeyFile turn TLS on. TLSCAFile verifies peers and
	// callers' certificates. All are PEM, and are read again when they change.
	TLSCertFile, TLSKeyFile, TLSCAFile string
	// TLSServerName is expected in peers' certificates, in place of their address.
	TLSServerName string
	// MutualTLS demands of every caller a certificate from TLSCAFile.
	MutualTLS bool
	// Hosts are further names by which a node without credentials may be called.
	Hosts []string
	// Insecure lets a node without credentials listen beyond loopback, where
	// anyone who reaches it can change the rules.
	Insecure bool

	// Logger defaults to [slog.Default].
	Logger *slog.Logger

	clock func() int64 // lets a test set the token service's clock wrong
}
