package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluice/sluice/cluster/internal/peer"
	"github.com/sluice/sluice/cluster/internal/port"
	"github.com/sluice/sluice/cluster/internal/raftlog"
	"github.com/sluice/sluice/cluster/internal/store"
	"github.com/sluice/sluice/internal/host"
)

// Start opens the data directory and the port, and returns without waiting for a
// leader. It may call the state machine before it returns.
func Start(cfg Config, state StateMachine) (*Node, error) {
	return start(cfg, state, compaction{bytes: 32 << 20, entries: 8192, every: 250 * time.Millisecond})
}

func start(cfg Config, state StateMachine, policy compaction) (*Node, error) {
	cfg, err := cfg.resolved()
	if err != nil {
		return nil, err
	}
	n := &Node{
		cfg: cfg, stopped: make(chan struct{}),
		proposing: make(chan struct{}, maxProposals), changing: make(chan struct{}, 1),
	}
	n.ctx, n.stop = context.WithCancelCause(context.Background())
	if n.store, err = store.Open(cfg.DataDir, cfg.ID, n.halt); err != nil {
		return nil, err
	}
	n.machine = &machine{state: state, store: n.store, failed: n.halt}
	n.log = cfg.Logger.With("node", n.ID())
	n.sparing = raftlog.NewSparing(n.log, 30*time.Second)
	if err := n.listen(); err != nil {
		return nil, errors.Join(err, n.store.Close())
	}
	leads := make(chan bool)
	if err := n.startRaft(leads); err != nil {
		n.halt(err)
		_ = n.transport.Close()
		n.port.Close()
		n.network.Wait()
		return nil, errors.Join(err, n.store.Close())
	}
	*host.InsideOf(n) = host.Inside{
		GRPC: n.port.GRPC, HTTP: n.port.HTTP, Sentinel: n.port.Sentinel, Credentials: port.Credentials{},
		Role: n.role, Term: n.term, ReadsFormat: n.readsFormat, UseFormat: n.useFormat,
	}
	n.close = sync.OnceValue(n.shutDown)
	n.watchLeader()
	n.running.Go(n.follow)
	n.running.Go(func() { n.keepCompact(policy) })
	n.network.Serve()
	go n.run(leads)
	return n, nil
}

func (n *Node) listen() (err error) {
	options := host.OptionsOf(&n.cfg)
	n.port, err = port.Listen(port.Config{
		Address: n.cfg.Listen, TLS: n.cfg.ServerTLS, Clients: options.Clients, Sentinel: options.Sentinel,
		Limits: port.Limits{Strangers: 1024, StrangerBytes: 4 << 20, Clients: 16384, Members: 2048, Silence: 10 * time.Second},
		Full: func(what string, limit int) {
			n.sparing.Warn("the port is at a limit: closing some connections", "of", what, "limit", limit)
		},
		Plain: func(from net.Addr) {
			n.sparing.Warn("a caller speaks plain text to this TLS port, and gets no answer: a proxy may then admit everything", "from", from.String())
		},
	})
	if err != nil {
		return err
	}
	if n.address, err = n.cfg.advertised(n.port.Addr()); err != nil {
		n.port.Close()
		return err
	}
	n.network = peer.NewNetwork(peer.Config{
		Listener: n.port.Members, Secrets: n.cfg.Secrets, TLS: n.cfg.ClientTLS, Verify: n.cfg.VerifyMember,
		Self: n.identity, Met: n.met, Answer: n.answer,
		Refused: func(from net.Addr, cause error) {
			n.sparing.Warn("refused a node", "from", from.String(), "cause", cause)
		},
	})
	n.transport = peer.NewTransport(n.network, n.store.Log, raftlog.ForRaft(n.sparing), n.diskStalled)
	return nil
}

func (n *Node) diskStalled() bool {
	took := n.store.Stalled()
	if took < max(8*n.cfg.HeartbeatTimeout, 2*time.Second) {
		return false
	}
	n.sparing.Warn("a write to the data directory hangs: letting another node lead", "for", took.Round(time.Millisecond))
	return true
}

func raftConfig(id string, heartbeat time.Duration, log *raftlog.Sparing) *raft.Config {
	c := raft.DefaultConfig()
	c.LocalID, c.Logger = raft.ServerID(id), raftlog.ForRaft(log)
	c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout = heartbeat, heartbeat, heartbeat
	c.MaxAppendEntries = 16       // entries may be megabytes each
	c.SnapshotThreshold = 1 << 62 // keepCompact decides, by bytes as well
	c.ShutdownOnRemove = false    // a removed node joins again
	c.NoLegacyTelemetry = true
	return c
}

func (n *Node) startRaft(leads chan<- bool) error {
	c := raftConfig(n.store.ID, n.cfg.HeartbeatTimeout, n.sparing)
	c.NotifyCh = leads
	hasState, err := n.store.HasState()
	if err != nil {
		return err
	}
	if !hasState && n.store.Cluster() == "" && len(n.cfg.Peers) == 0 {
		alone := raft.Configuration{Servers: []raft.Server{server(n.store.ID, n.address, true)}}
		if err := raft.BootstrapCluster(c, n.store.Log, n.store.Stable, n.store.Snapshots, n.transport, alone); err != nil {
			return err
		}
		hasState = true
	}
	// A founder names its cluster after writing the first entry, and nobody hears of
	// the cluster before that. So a crash in between is mended here too.
	if hasState && n.store.Cluster() == "" {
		if err := n.store.SetCluster(store.Random()); err != nil {
			return err
		}
	}
	recent, err := raft.NewLogCache(minTrailing, n.store.Log)
	if err != nil {
		return err
	}
	if n.raft, err = raft.NewRaft(c, n.machine, recent, n.store.Stable, n.store.Snapshots, n.transport); err != nil {
		return fmt.Errorf("cannot load data directory %s: %w", n.cfg.DataDir, errors.Join(err, n.machine.settle()))
	}
	if err := n.machine.settle(); err != nil {
		_ = n.raft.Shutdown().Error()
		return cmp.Or(n.store.Err(), fmt.Errorf("cannot load data directory %s: %w", n.cfg.DataDir, err))
	}
	n.transport.Attach(n.raft)
	if voters := n.voters(); len(voters) == 1 && voters[0].ID == c.LocalID {
		n.campaign()
	}
	return nil
}

// campaign starts an election at once. Raft has no call for that, but it looks for
// its leader whenever the heartbeat timeout is lowered.
func (n *Node) campaign() {
	n.compact.Lock()
	defer n.compact.Unlock()
	usual := n.raft.ReloadableConfig()
	longer := usual
	longer.HeartbeatTimeout++
	longer.ElectionTimeout++
	_ = n.raft.ReloadConfig(longer) // both are valid
	_ = n.raft.ReloadConfig(usual)
}
