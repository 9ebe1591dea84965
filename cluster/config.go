package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/cluster/internal/peer"
	"github.com/sluice/sluice/cluster/internal/roster"
	"github.com/sluice/sluice/internal/host"
)

// Config describes a node. The zero value is a cluster of one, in memory, on
// 127.0.0.1:7410.
type Config struct {
	// Listen is the address of the node's one port. Port 0 picks a free one.
	Listen string
	// Advertise is the address by which others reach the node. It defaults to Listen.
	// A node that has peers and listens on all interfaces must set it.
	Advertise string
	// ID names the node. It defaults to the name in DataDir, or a random one.
	ID string
	// DataDir holds the node's state, and is created if need be. Without it the state
	// is in memory, and every start is that of a new node.
	DataDir string

	// Peers are the addresses of the nodes, this one included. A new node joins the
	// cluster that they have. If all of them answer and none has one, they found it.
	// A DNS name stands for all its addresses.
	Peers []string
	// Expect is the least number of nodes that may found a cluster.
	Expect int
	// Bootstrap allows nodes found by DNS alone (Peers is one name, or has a name with
	// several nodes) to found a cluster. It needs Expect. Set it for the first start
	// only: DNS does not list the nodes that are down, and those may hold the data.
	Bootstrap bool

	// HeartbeatTimeout is the silence after which followers give up on a leader; they
	// have a new one in one to three times as long. It defaults to 1 s, which suits a
	// busy process. The least is 20 ms.
	HeartbeatTimeout time.Duration
	// DeadAfter is the silence after which a member is removed, by default a minute.
	// A silent voter loses its vote after a sixth of it, if a nonvoter can take over.
	DeadAfter time.Duration

	// Secrets returns the member secrets. It is called often, so that it can follow a
	// rotation. The node proves that it knows the first, and accepts proof of any; none is
	// ever sent. If Secrets is nil, anyone who reaches the port can become a member.
	Secrets func() []string
	// ServerTLS puts the port under TLS. ClientTLS is then called for each connection to
	// another node, so that it can follow a rotation. Set both or neither. NextProtos
	// is ignored, and an empty ServerName means the host that is dialled.
	ServerTLS *tls.Config
	ClientTLS func() *tls.Config
	// VerifyMember, if set, must also accept each node that dials this one.
	VerifyMember func(tls.ConnectionState) error

	// Logger defaults to slog.Default.
	Logger *slog.Logger

	lookupHost func(ctx context.Context, host string) ([]string, error) // tests replace the system's resolver
	reads      int                                                      // the newest format that the node reads; tests lower it
	options                                                             //nolint:unused // host.OptionsOf reaches it
}

type options = host.Slot[host.Options] //nolint:unused // it is embedded above

// resolved returns the configuration with its defaults, or what is wrong with it.
func (c Config) resolved() (Config, error) {
	c.Listen = cmp.Or(c.Listen, "127.0.0.1:7410")
	c.HeartbeatTimeout = cmp.Or(c.HeartbeatTimeout, time.Second)
	c.DeadAfter = cmp.Or(c.DeadAfter, max(time.Minute, 12*c.HeartbeatTimeout))
	c.reads = cmp.Or(c.reads, host.Format)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.lookupHost == nil {
		c.lookupHost = net.DefaultResolver.LookupHost
	}
	var peers []string
	for _, p := range c.Peers {
		if p = strings.TrimSpace(p); p == "" {
			continue
		}
		if err := checkAddress(p); err != nil {
			return c, fmt.Errorf("peer %w", err)
		}
		peers = append(peers, p)
	}
	c.Peers = peers
	if c.Advertise != "" {
		if err := checkAddress(c.Advertise); err != nil {
			return c, fmt.Errorf("advertised address %w", err)
		}
	}
	listenHost, _, err := net.SplitHostPort(c.Listen)
	switch {
	case err != nil:
		return c, fmt.Errorf("listen address %q is not HOST:PORT", c.Listen)
	case everywhere(listenHost) && c.Advertise == "" && len(c.Peers) > 0:
		return c, fmt.Errorf("a node that listens on %s and has peers must advertise an address that they can reach", c.Listen)
	case c.ID != "" && (!peer.Printable(c.ID) || len(c.ID) > 253 || strings.Contains(c.ID, "#")):
		return c, fmt.Errorf("node id %q must be at most 253 ASCII characters, without spaces, # or @", c.ID)
	case len(c.Peers) > roster.MaxMembers || c.Expect > roster.MaxMembers:
		return c, fmt.Errorf("a cluster has at most %d nodes", roster.MaxMembers)
	case c.Expect < 0:
		return c, fmt.Errorf("expect is %d, and must not be negative", c.Expect)
	case c.Expect > 1 && len(c.Peers) == 0:
		return c, fmt.Errorf("expect is %d, but there are no peers among which to find them", c.Expect)
	case c.Bootstrap && c.Expect == 0:
		return c, errors.New("bootstrap needs expect, the number of nodes to wait for")
	case c.HeartbeatTimeout < 20*time.Millisecond:
		return c, fmt.Errorf("the heartbeat timeout is %v, and must be at least 20ms", c.HeartbeatTimeout)
	case c.DeadAfter < 6*c.HeartbeatTimeout:
		return c, fmt.Errorf("dead-after is %v, and must be at least six heartbeat timeouts (%v)", c.DeadAfter, 6*c.HeartbeatTimeout)
	case (c.ServerTLS == nil) != (c.ClientTLS == nil):
		return c, errors.New("TLS needs both ServerTLS and ClientTLS")
	case c.VerifyMember != nil && c.ServerTLS == nil:
		return c, errors.New("VerifyMember needs TLS")
	}
	return c, nil
}

func checkAddress(address string) error {
	host, port, err := net.SplitHostPort(address)
	number, _ := strconv.ParseUint(port, 10, 32)
	if err != nil || !peer.Printable(address) || number == 0 || number > 65535 || everywhere(host) {
		return fmt.Errorf("%q is not the HOST:PORT of one machine, such as 10.0.0.1:7410", address)
	}
	return nil
}

func everywhere(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "" || err == nil && ip.IsUnspecified()
}

// advertised returns the node's address, once the port is known.
func (c Config) advertised(bound net.Addr) (address string, err error) {
	if c.Advertise != "" {
		return c.Advertise, nil
	}
	host, _, _ := net.SplitHostPort(c.Listen)
	if everywhere(host) {
		if host, err = os.Hostname(); err != nil {
			return "", fmt.Errorf("cannot tell which address to advertise: %w", err)
		}
	}
	return net.JoinHostPort(host, strconv.Itoa(bound.(*net.TCPAddr).Port)), nil
}
