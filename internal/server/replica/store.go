// Package replica is the ledger's part of the replicated state: the sum of all
// committed checkpoints, as every node has it. A leader or a stand-in decides on
// top of it, so neither copies or decodes anything when it begins.
package replica

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/keys"
	"github.com/sluice/sluice/internal/server/replica/stored"
)

// Rule names a rule's budgets. Its ID is equal across edits that keep them.
type Rule struct {
	Namespace string
	ID        uint64
}

// Store is the sum of all checkpoints. It is safe for concurrent use, and only
// Raft's state machine changes it.
type Store struct {
	mu sync.Mutex
	contents
	version, restores uint64
}

type contents struct {
	now     int64
	secret  []byte
	tables  map[Rule]*keys.Table
	clients map[string]*stored.Client
	staged  []*part // the first entries of a checkpoint whose last has not come
}

// NewStore returns an empty store.
func NewStore() *Store { return &Store{contents: newContents()} }

func newContents() contents {
	return contents{tables: map[Rule]*keys.Table{}, clients: map[string]*stored.Client{}}
}

// Apply applies one committed entry of a checkpoint, and may keep it. After an
// error the store is as it was.
func (s *Store) Apply(entry []byte) error {
	p, err := parse(entry)
	if err != nil {
		return err
	}
	s.mu.Lock()
	if len(s.staged) > 0 && s.staged[0].GetBatch() != p.GetBatch() {
		s.staged = nil // its leader was lost half way
	}
	parts := append(s.staged, p)
	if s.staged = nil; p.GetMore() {
		s.staged, parts = parts, nil
	}
	s.mu.Unlock()
	for _, p := range parts {
		s.applyPart(p)
	}
	return nil
}

// applyPart takes the store's lock only for moments, since readers wait for it.
func (s *Store) applyPart(p *part) {
	for _, r := range p.rules {
		if r.dropped {
			s.mu.Lock()
			delete(s.tables, r.Rule)
			s.mu.Unlock()
		}
		if len(r.budgets) > 0 {
			r.putInto(s.Table(r.Rule))
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, client := range p.GetClients() {
		if s.clients[client.GetId()] = client; client.GetDropped() {
			delete(s.clients, client.GetId())
		}
	}
	if s.secret == nil {
		s.secret = p.GetSecret()
	}
	s.now = max(s.now, p.GetNow())
	s.version++
}

// Table returns the committed budgets of a rule. It follows later checkpoints
// until the rule is dropped or the store restored.
func (s *Store) Table(r Rule) *keys.Table {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tables[r]
	if t == nil {
		t = keys.NewTable()
		s.tables[r] = t
	}
	return t
}

// Rules lists the rules that have budgets.
func (s *Store) Rules() []Rule {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.rules()
}

func (c *contents) rules() []Rule {
	all := slices.SortedFunc(maps.Keys(c.tables), func(a, b Rule) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.ID, b.ID))
	})
	return slices.DeleteFunc(all, func(r Rule) bool { return c.tables[r].Len() == 0 })
}

// Clients lists the clients by id. They must not be changed.
func (s *Store) Clients() []*stored.Client {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.clientList()
}

func (c *contents) clientList() []*stored.Client {
	return slices.SortedFunc(maps.Values(c.clients), func(a, b *stored.Client) int { return cmp.Compare(a.GetId(), b.GetId()) })
}

// Counted is how far a client's messages are counted in the budgets.
func (s *Store) Counted(clientID string) uint64 { return s.Client(clientID).GetSeq() }

// Client returns the record of a client, which must not be changed, or nil.
func (s *Store) Client(id string) *stored.Client {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.clients[id]
}

// Secret is the cluster's own random bytes, or nil before its first checkpoint.
func (s *Store) Secret() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.secret
}

// Progress says how far a store has come.
type Progress struct {
	Now      int64  // the instant of the newest checkpoint, on the ledger's clock
	Version  uint64 // grows with every change
	Restores uint64 // grows when every table is replaced
}

// Progress returns how far the store has come.
func (s *Store) Progress() Progress {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Progress{Now: s.now, Version: s.version, Restores: s.restores}
}
