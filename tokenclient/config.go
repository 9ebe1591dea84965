package tokenclient

import (
	"log/slog"
	"time"

	"github.com/sluice/sluice/rules"
)

// Config describes a client. Only Servers is required.
type Config struct {
	// Servers are HOST:PORT addresses of nodes. One that answers is enough to
	// find the leader.
	Servers []string
	// Namespace selects the rules. It defaults to the namespace of Rules, and
	// then to "default".
	Namespace string
	// Rules apply until the first rules arrive from the cluster or the cache.
	// They are never sent to the cluster.
	Rules *rules.Set
	// Name is how status lists this process among the clients, in at most 256
	// bytes. It defaults to the host's name and the process id.
	Name string

	// Timeout is the longest that a decision waits for the leader and a stand-in together.
	// Default 50 ms. Under a strict rule it waits until its context's deadline, or 2 s without one.
	Timeout time.Duration
	// ExpectedNodes divides each limit while a process that started during an
	// outage has no share. It defaults to the cached count of clients, or 10.
	ExpectedNodes int
	// CacheFile keeps the last rules for a start during an outage. If empty,
	// the client writes nothing.
	CacheFile string

	// Token is sent to the servers. TokenFile holds it instead, and is read
	// again when it changes.
	Token, TokenFile string
	// TLS alone trusts the system's authorities. The fields below imply it.
	TLS bool
	// TLSCAFile holds the authorities to trust, and TLSCertFile and TLSKeyFile
	// this client's certificate for mutual TLS, all as PEM.
	TLSCAFile, TLSCertFile, TLSKeyFile string
	// TLSServerName is expected in the nodes' certificates, in place of their address.
	TLSServerName string

	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}
