package tokenserver

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/host"
	"github.com/sluice/sluice/internal/namespace"
	"github.com/sluice/sluice/internal/server/adminserver"
	"github.com/sluice/sluice/internal/server/door"
	"github.com/sluice/sluice/internal/server/fleet"
	"github.com/sluice/sluice/internal/server/grant"
	"github.com/sluice/sluice/internal/server/keyserver"
	"github.com/sluice/sluice/internal/server/replica"
	"github.com/sluice/sluice/internal/server/state"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/rules"
)

const (
	defaultListen = "127.0.0.1:7410"
	defaultHold   = 5 * time.Second
	// An application may keep its cores busy, and so gets the longer timeout.
	aloneHeartbeat    = 250 * time.Millisecond
	embeddedHeartbeat = time.Second
)

// Start starts a node, and returns as soon as it listens: it does not wait for
// peers or a leader. It fails for a bad Config, a port or data directory in
// use, or stored state that it cannot read. Call [Node.Close] when done.
func Start(config Config) (*Node, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	guard, err := auth.NewGuard(config.security())
	if err != nil {
		return nil, err
	}
	store := replica.NewStore()
	n := &Node{config: config, log: config.Logger, machine: state.New(store)}
	n.life, n.stop = context.WithCancelCause(context.Background())

	// The cluster may want to hand over before the token service exists.
	assembled := make(chan struct{})
	n.cluster, err = cluster.Start(config.membership(guard, func(ctx context.Context) error {
		<-assembled
		return n.grant.HandOver(ctx)
	}), n.machine)
	if err != nil {
		return nil, err
	}
	n.assemble(guard, store)
	close(assembled)

	if n.own, err = n.links.start(); err == nil {
		err = n.publisher.publish()
	}
	if err != nil {
		n.stop(err) // nobody has been served, so there is nothing to drain
		return nil, errors.Join(err, n.Close())
	}
	if config.DataDir == "" {
		n.log.Warn("this node has no DataDir: it keeps its state in memory, and forgets it when it stops")
	}
	n.publisher.showCached()
	n.servers.start()
	n.workers.Go(n.follow)
	n.workers.Go(n.lead)
	n.workers.Go(n.grant.Run)
	n.workers.Go(n.seed)
	return n, nil
}

func newMachine() *state.Machine { return state.New(replica.NewStore()) }

// assemble makes the parts of a node, and starts none.
func (n *Node) assemble(guard *auth.Guard, store *replica.Store) {
	n.peers = newPeers(n.cluster, guard.DialOptions())
	n.notes = fleet.NewNotes(n.log)
	n.fleet = fleet.New(fleet.Config{
		Status: n.fleetStatus, Clients: n.fleetClients, Keys: n.fleetKeys, StandIn: n.standIn, Dial: n.peers.dial, Notes: n.notes,
	})
	n.grant = grant.New(grant.Config{
		Logger: n.log, Hold: n.config.Hold, Store: store, Clock: n.config.clock,
		Commit: n.commitCheckpoint, Leader: n.otherLeader, Dial: wire.NewDial(guard.Credentials(), nil), Refuses: n.peers.refuses,
		Authorize: func(ctx context.Context, name string) error { return auth.Require(ctx, auth.RoleClient, name) },
		Address:   n.Addr(), Voters: n.voters,
		NewFormat: func() error { return host.InsideOf(n.cluster).UseFormat(2) },
		OnReport:  n.fleet.Report,
	})
	n.links = newLinks(n.config, n.linkTemplate(guard))
	n.limiter = door.NewLimiter(member{doors{n}})
	n.keys = keyserver.New(keyed{n}, n.log)
	n.control = adminserver.New(adminserver.Config{
		Cluster: n.cluster, Machine: n.machine, Node: controlled{n}, Keys: n.keys,
		Scratch: newMachine, Dial: n.peers.dial, Logger: n.log,
	})
	n.publisher = newPublisher(n.machine, n.control, n.grant, n.fleet, n.links)
	n.admin = n.control.Client(auth.Trusted).WithNamespace(n.config.Namespace)
	n.servers = newServers(n, guard)
	n.close = sync.OnceValue(n.shutDown)
}

func (c Config) withDefaults() (Config, error) {
	if min(c.Timeout, c.HeartbeatTimeout, c.Hold, c.DeadAfter, c.Drain) < 0 || c.ExpectedNodes < 0 {
		return c, errors.New("no timeout, hold or count of nodes may be negative")
	}
	c.Listen = cmp.Or(c.Listen, defaultListen)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.Hold = cmp.Or(c.Hold, defaultHold)
	if c.Alone {
		c.HeartbeatTimeout = cmp.Or(c.HeartbeatTimeout, aloneHeartbeat)
	}
	c.HeartbeatTimeout = cmp.Or(c.HeartbeatTimeout, embeddedHeartbeat)

	var err error
	if c.Namespace, err = namespace.Choose(c.Namespace, c.Rules); err != nil {
		return c, err
	}
	if _, err := c.Rules.Resolved(); err != nil || c.Rules == nil {
		return c, err
	}
	// The rules are stored later, when the caller may have changed its set.
	file, err := c.Rules.MarshalJSON()
	if err != nil {
		return c, err
	}
	c.Rules = new(rules.Set)
	return c, c.Rules.UnmarshalJSON(file)
}

func (c Config) security() auth.Config {
	others := slices.ContainsFunc(c.Peers, func(peer string) bool { return peer != c.Listen && peer != c.Advertise })
	hosts := slices.Concat(c.Hosts, c.Peers)
	if c.Advertise != "" {
		hosts = append(hosts, c.Advertise)
	}
	return auth.Config{
		Listen: c.Listen, Clustered: others, Hosts: hosts, Insecure: c.Insecure,
		Tokens: c.Tokens, TokensFile: c.TokensFile,
		CertFile: c.TLSCertFile, KeyFile: c.TLSKeyFile, CAFile: c.TLSCAFile,
		ServerName: c.TLSServerName, MutualTLS: c.MutualTLS, Logger: c.Logger,
	}
}

func (c Config) membership(guard *auth.Guard, handOver func(context.Context) error) cluster.Config {
	config := cluster.Config{
		Listen: c.Listen, Advertise: c.Advertise, ID: c.ID, DataDir: c.DataDir,
		Peers: c.Peers, Expect: c.Expect, Bootstrap: c.Bootstrap,
		HeartbeatTimeout: c.HeartbeatTimeout, DeadAfter: c.DeadAfter,
		Secrets: guard.MemberTokens, ServerTLS: guard.ServerTLS(),
		Logger: c.Logger,
	}
	*host.OptionsOf(&config) = host.Options{Clients: true, Sentinel: c.Sentinel, HandOver: handOver}
	if config.ServerTLS != nil {
		config.ClientTLS, config.VerifyMember = guard.PeerTLS, guard.VerifyMember
	}
	return config
}
