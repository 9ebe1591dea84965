// Package grant is the shell of the token service: it runs a ledger while its
// node leads, commits its checkpoints, and carries clients' streams to it. On
// other nodes it redirects or relays them.
package grant

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/server/ledger"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/internal/wire"
)

// pollInterval is how often a wait for clients, or for a leader, looks again.
const pollInterval = 4 * time.Millisecond

// Config connects the service to its node.
type Config struct {
	Logger *slog.Logger
	Hold   time.Duration
	Store  *ledger.Store
	// Commit stores one entry of a checkpoint through Raft, and returns nil only
	// once it is applied to Store.
	Commit func(ctx context.Context, entry []byte) error
	// Leader is the address of the leader, or "" if there is none or it is this node.
	Leader func() string
	// Address is this node's own, and Voters lists the nodes that may lead next.
	Address string
	Voters  func() []string
	// Dial begins a stream to another member, for a relay.
	Dial wire.Dial
	// Refuses reports that the node at an address is known to be gone.
	Refuses func(ctx context.Context, address string) bool
	// Authorize returns a gRPC status error unless the caller may use the namespace.
	Authorize func(ctx context.Context, namespace string) error
	OnReport  func(namespace, clientID string, r *wire.Report)
}

// Client describes a client to operators.
type Client = ledger.Client

// Service is the token service of one node.
type Service struct {
	config Config
	clock  func() int64
	life   context.Context
	close  context.CancelFunc

	mu   sync.Mutex // guards the ledger too
	sets map[string]*ledger.RuleSet
	term *term // nil unless the node leads
}

// New returns a service that does not lead yet.
func New(config Config) *Service {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	s := &Service{config: config, clock: tokens.NewClock(), sets: map[string]*ledger.RuleSet{}}
	s.life, s.close = context.WithCancel(context.Background())
	return s
}

// Close ends every stream, so that the gRPC server can stop.
func (s *Service) Close() { s.close() }

// SetRules takes a committed revision of a namespace, in the native JSON format.
func (s *Service) SetRules(namespace string, revision uint64, json []byte) error {
	set, err := ledger.ParseRuleSet(revision, json)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sets[namespace] = set; s.term != nil {
		s.term.ledger.SetRules(s.clock(), namespace, set)
	}
	return nil
}

// Clients describes the clients of a namespace. Only the leader knows any.
func (s *Service) Clients(namespace string) []Client {
	s.mu.Lock()
	t := s.term
	if t == nil {
		s.mu.Unlock()
		return nil
	}
	clients := t.ledger.Clients(namespace)
	s.mu.Unlock()
	// A large fleet's shares take tens of milliseconds to copy, so asks are answered in between.
	for i := range clients {
		s.mu.Lock()
		clients[i].Shares = t.ledger.Shares(clients[i].ID)
		s.mu.Unlock()
	}
	return clients
}

// AwaitRevision waits until connected clients have a revision in force, or ctx
// ends, and names the clients that do not have it.
func (s *Service) AwaitRevision(ctx context.Context, namespace string, revision uint64) (lagging []string) {
	s.poll(ctx, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		coming := false
		if s.term != nil {
			lagging, coming = s.term.ledger.Lagging(namespace, revision)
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
