// Package fleet adds up what clients report to the leader, and shows it from
// any node: rates and their history for each rule, the state of each client,
// and the alerts that hold.
package fleet

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/rules"
)

// Config ties a Service to its node. All fields but Keys, StandIn and Notes are required.
// The functions are never called with a lock of the Service held.
type Config struct {
	Status func() NodeStatus
	// Clients lists the namespace's clients while this node leads.
	Clients func(namespace string) []Client
	// Keys describes the key tables of a namespace's cluster rules while this node leads.
	Keys func(namespace string) []KeyState
	// StandIn is the address of the node that this node's own link for a namespace
	// asks in the leader's place, or "".
	StandIn func(namespace string) string
	// Dial returns a pooled connection to another node.
	Dial func(addr string) (grpc.ClientConnInterface, error)
	// Notes logs the namespaces without rules that clients are asked about.
	Notes *Notes
}

// NodeStatus is a node's own view of its cluster.
type NodeStatus struct {
	ID, Address string
	// Leader is the leader's address, or empty if there is none.
	Leader          string
	Term            uint64
	Voters, Members int
	// VotersDown has the IDs of the voters that are not healthy. Only the leader knows them.
	VotersDown []string
	// Skew is the node's wall clock less the cluster's time.
	Skew time.Duration
}

// KeyState describes the key table of one cluster rule.
type KeyState struct {
	Rule string
	Keys int
	// Overflow counts the tokens of keys past max_keys.
	Overflow uint64
}

// Service implements api.FleetServer. It is safe for concurrent use.
type Service struct {
	api.UnimplementedFleetServer
	cfg Config

	mu        sync.Mutex
	revisions map[string]revision
	board     *board // nil unless this node leads
	termStart time.Time
}

// New returns a Service that has no rules and does not lead.
func New(cfg Config) *Service {
	return &Service{cfg: cfg, revisions: map[string]revision{}}
}

// SetRules records a committed revision. The set must be resolved, and must not
// change afterwards.
func (s *Service) SetRules(namespace string, number uint64, set *rules.Set) {
	rev := revision{number: number}
	if set != nil {
		rev.rules = set.Rules
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.revisions[namespace] = rev
	if s.board != nil {
		s.board.setRules(s.nowLocked(), namespace, rev)
	}
}

// Report takes in one client's report. It is dropped unless this node leads.
func (s *Service) Report(namespace, clientID string, r *wire.Report) {
	s.mu.Lock()
	unknown := s.board != nil && s.board.unknown(namespace)
	if s.board != nil {
		s.board.report(s.nowLocked(), namespace, clientID, r)
	}
	s.mu.Unlock()
	if unknown && s.cfg.Notes != nil && requestsIn(r) > 0 {
		s.cfg.Notes.logUnknown(clip(namespace))
	}
}

// Lead collects reports until ctx, one term of leadership, ends. Then it
// forgets them.
func (s *Service) Lead(ctx context.Context) {
	b := s.beginTerm()
	defer s.endTerm(b)
	ticker := time.NewTicker(time.Second / 4)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			s.settle(b)
		}
	}
}

func (s *Service) beginTerm() *board {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.termStart = time.Now()
	s.board = newBoard(s.termStart.UnixMilli())
	for name, rev := range s.revisions {
		s.board.setRules(0, name, rev)
	}
	return s.board
}

func (s *Service) endTerm(b *board) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.board == b { // the next term may have begun already
		s.board = nil
	}
}

func (s *Service) settle(b *board) {
	s.mu.Lock()
	due := s.board == b && b.due(s.nowLocked())
	s.mu.Unlock()
	if !due {
		return
	}
	clients, keys := map[string][]Client{}, map[string][]KeyState{}
	for _, name := range s.namespaces() {
		clients[name] = s.cfg.Clients(name)
		if s.cfg.Keys != nil {
			keys[name] = s.cfg.Keys(name)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.board != b {
		return
	}
	for name, states := range keys {
		b.setKeys(s.nowLocked(), name, states)
	}
	b.settle(s.nowLocked(), clients)
}

func (s *Service) nowLocked() int64 { return int64(time.Since(s.termStart)) }

func (s *Service) namespaces() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.revisions))
}

func (s *Service) leading() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.board != nil
}
