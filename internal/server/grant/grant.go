// Package grant is the shell of the token service. It runs a ledger while its node
// leads and commits its checkpoints, and a stand-in at all times. It carries clients'
// streams to them, and redirects or relays those that are meant for another node.
package grant

import (
	"cmp"
	"context"
	"iter"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/keys"
	"github.com/sluice/sluice/internal/server/ledger"
	"github.com/sluice/sluice/internal/server/replica"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/rules"
)

// pollInterval is how often a wait for clients, or for a leader, looks again.
const pollInterval = 4 * time.Millisecond

// Config connects the service to its node.
type Config struct {
	Logger *slog.Logger
	Hold   time.Duration
	Store  *replica.Store
	// Commit stores one entry of a checkpoint through Raft, and returns nil only
	// once it is applied to Store.
	Commit func(ctx context.Context, entry []byte) error
	// NewFormat is as in [ledger.Config].
	NewFormat func() error
	// Leader is the address of the leader, or "" if there is none or it is this node.
	Leader func() string
	// Address is this node's own, and Voters lists the nodes that may lead next.
	Address string
	Voters  func() []string
	// Dial begins a stream to another member, for a relay or a report.
	Dial wire.Dial
	// Refuses reports that the node at an address is known to be gone.
	Refuses func(ctx context.Context, address string) bool
	// Authorize returns a gRPC status error unless the caller may use the namespace.
	Authorize func(ctx context.Context, namespace string) error
	// OnReport must copy the strings that it keeps.
	OnReport func(namespace, clientID string, r *wire.Report)
	// Clock, if set, replaces the node's own.
	Clock func() int64
}

// Client describes a client for operators.
type Client = ledger.Client

// RuleState describes a rule's key table for operators.
type RuleState = ledger.RuleState

// Service is the token service of one node.
type Service struct {
	config  Config
	clock   func() int64
	standIn *ledger.StandIn
	life    context.Context
	close   context.CancelFunc

	term       atomic.Pointer[term]          // nil unless the node leads
	lastLeader atomic.Pointer[string]        // the last that this node knew of
	redirect   atomic.Pointer[wire.Redirect] // for the stand-in's answers; nil while there is no leader
	shift      atomic.Int64                  // the ledger's time less the node's

	mu    sync.Mutex
	sets  map[string]*ledger.RuleSet
	watch replica.Clock
}

// New returns a service that does not lead yet. Call [Service.Run] for it to stand in.
func New(config Config) *Service {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	s := &Service{config: config, clock: config.Clock, standIn: ledger.NewStandIn(config.Store), sets: map[string]*ledger.RuleSet{}}
	if s.clock == nil {
		s.clock = tokens.NewClock()
	}
	s.lastLeader.Store(new(""))
	s.life, s.close = context.WithCancel(context.Background())
	return s
}

// Close ends every stream, and Run.
func (s *Service) Close() { s.close() }

// SetRules takes a committed revision of a namespace, as JSON and resolved.
func (s *Service) SetRules(namespace string, revision uint64, json []byte, resolved *rules.Set) {
	set := ledger.NewRuleSet(revision, json, resolved)
	s.standIn.SetRules(namespace, set)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sets[namespace] = set
	if t := s.term.Load(); t != nil {
		t.ledger.SetRules(s.clock(), namespace, set)
	}
}

// Clients describes the clients of a namespace. Only the leader knows any.
func (s *Service) Clients(namespace string) []Client {
	if t := s.term.Load(); t != nil {
		return t.ledger.Clients(namespace)
	}
	return nil
}

// Rules describes the key tables of a namespace. Only the leader knows any.
func (s *Service) Rules(namespace string) []RuleState {
	if t := s.term.Load(); t != nil {
		return t.ledger.Rules(namespace)
	}
	return nil
}

// ListKeys yields the keys of a rule after a cursor, which may be another leader's.
// It returns [ledger.ErrNotServing] unless this node leads.
func (s *Service) ListKeys(namespace, rule, cursor string) (iter.Seq[keys.Listed], error) {
	if t := s.term.Load(); t != nil {
		return t.ledger.ListKeys(s.clock(), namespace, rule, cursor)
	}
	return nil, ledger.ErrNotServing
}

// Secret is random bytes that every node of the cluster has, or nil until a first
// leader has committed them.
func (s *Service) Secret() []byte { return s.config.Store.Secret() }

// standIns lists the voters in the order in which clients try them: by address,
// with the one that leads, or last led, at the end.
func (s *Service) standIns(leader string) []string {
	voters := slices.Sorted(slices.Values(s.config.Voters()))
	if i := slices.Index(voters, leader); i >= 0 {
		voters = append(slices.Delete(voters, i, i+1), leader)
	}
	return voters
}

// AwaitRevision waits until connected clients have a revision in force, or ctx
// ends, and names the clients that do not have it.
func (s *Service) AwaitRevision(ctx context.Context, namespace string, revision uint64) (lagging []string) {
	s.poll(ctx, func() bool {
		coming := false
		if t := s.term.Load(); t != nil {
			lagging, coming = t.ledger.Lagging(namespace, revision)
		}
		return !coming
	})
	return lagging
}

// poll waits until done reports true, ctx ends or the service closes.
func (s *Service) poll(ctx context.Context, done func() bool) {
	for !done() {
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return
		case <-s.life.Done():
			return
		}
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
