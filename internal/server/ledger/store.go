package ledger

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/sluice/sluice/internal/server/ledger/stored"
)

const (
	checkpointVersion = 1

	// A checkpoint is cut into entries of about partSize. One budget is never cut,
	// and the largest, a full sliding log, is about as large.
	partSize    = 512 << 10
	largestPart = 64 << 20
)

// Store is the sum of all checkpoints: the ledger's part of the replicated state.
// It is safe for concurrent use.
type Store struct {
	mu sync.Mutex
	contents
}

type contents struct {
	now     int64
	budgets map[ruleKey]map[string]string // encoded limiters, by key
	clients map[string]*stored.Client
}

type ruleKey struct {
	namespace string
	lineage   uint64
}

// NewStore returns an empty store.
func NewStore() *Store { return &Store{contents: newContents()} }

func newContents() contents {
	return contents{budgets: map[ruleKey]map[string]string{}, clients: map[string]*stored.Client{}}
}

// EmptyEntry is a log entry that changes no store.
func EmptyEntry() ([]byte, error) { return proto.Marshal(newParts(0).last()) }

// Apply applies one committed entry of a checkpoint.
func (s *Store) Apply(entry []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.apply(entry)
}

func (c *contents) apply(entry []byte) error {
	var part stored.Checkpoint
	if err := proto.Unmarshal(entry, &part); err != nil {
		return fmt.Errorf("a checkpoint is damaged: %w", err)
	}
	if part.GetVersion() != checkpointVersion {
		return fmt.Errorf("a checkpoint has format %d, and this version reads format %d", part.GetVersion(), checkpointVersion)
	}
	c.now = max(c.now, part.GetNow())
	for _, r := range part.GetRules() {
		id := ruleKey{r.GetNamespace(), r.GetLineage()}
		budgets := c.budgets[id]
		if budgets == nil || r.GetDropped() {
			budgets = map[string]string{}
		}
		for _, b := range r.GetBudgets() {
			if len(b.GetState()) == 0 {
				delete(budgets, b.GetKey())
			} else {
				budgets[b.GetKey()] = string(b.GetState())
			}
		}
		if c.budgets[id] = budgets; len(budgets) == 0 {
			delete(c.budgets, id)
		}
	}
	for _, client := range part.GetClients() {
		if c.clients[client.GetId()] = client; client.GetDropped() {
			delete(c.clients, client.GetId())
		}
	}
	return nil
}

// Snapshot returns the store as it is now, to be written while it goes on changing.
func (s *Store) Snapshot() io.WriterTo {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &contents{now: s.now, budgets: maps.Clone(s.budgets), clients: maps.Clone(s.clients)}
	for id, budgets := range c.budgets {
		c.budgets[id] = maps.Clone(budgets)
	}
	return c
}

// WriteTo writes the entries of one checkpoint that holds everything, each after
// its length in four bytes, and then a length of zero.
func (c *contents) WriteTo(w io.Writer) (int64, error) {
	out := bufio.NewWriter(w)
	var written int64
	write := func(entry []byte) {
		// The writer keeps its first error for Flush.
		_ = binary.Write(out, binary.BigEndian, uint32(len(entry)))
		_, _ = out.Write(entry)
		written += 4 + int64(len(entry))
	}
	p := newParts(c.now)
	flush := func(keep int) error {
		for ; len(p.list) > keep; p.list[0], p.list = nil, p.list[1:] {
			entry, err := proto.Marshal(p.list[0])
			if err != nil {
				return err
			}
			write(entry)
		}
		return nil
	}
	for _, id := range c.ruleKeys() {
		for key, state := range c.budgets[id] {
			p.addBudget(id.namespace, id.lineage, key, []byte(state))
			if err := flush(1); err != nil {
				return written, err
			}
		}
	}
	for _, id := range sortedKeys(c.clients) {
		p.addClient(c.clients[id])
	}
	if err := flush(0); err != nil {
		return written, err
	}
	write(nil)
	return written, out.Flush()
}

// Restore replaces the store with a snapshot, reading no further than its end.
// After an error the store is as it was.
func (s *Store) Restore(r io.Reader) error {
	c := newContents()
	for {
		var size uint32
		if err := binary.Read(r, binary.BigEndian, &size); err != nil {
			return fmt.Errorf("the ledger's snapshot is cut short: %w", err)
		}
		if size == 0 {
			break
		}
		if size > largestPart {
			return fmt.Errorf("the ledger's snapshot is damaged: it has a part of %d bytes", size)
		}
		entry := make([]byte, size)
		if _, err := io.ReadFull(r, entry); err != nil {
			return fmt.Errorf("the ledger's snapshot is cut short: %w", err)
		}
		if err := c.apply(entry); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.contents = c
	return nil
}

func (c *contents) ruleKeys() []ruleKey {
	return slices.SortedFunc(maps.Keys(c.budgets), func(a, b ruleKey) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.lineage, b.lineage))
	})
}

func sortedKeys[K cmp.Ordered, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }

// parts is a checkpoint being cut into entries.
type parts struct {
	list []*stored.Checkpoint
	size int // of the last
}

func newParts(now int64) *parts {
	return &parts{list: []*stored.Checkpoint{{Version: checkpointVersion, Now: now}}}
}

func (p *parts) last() *stored.Checkpoint { return p.list[len(p.list)-1] }

// fit returns the part that takes the next size bytes.
func (p *parts) fit(size int) *stored.Checkpoint {
	if p.size += size; p.size > partSize && p.size > size {
		p.list, p.size = append(p.list, &stored.Checkpoint{Version: checkpointVersion, Now: p.last().GetNow()}), size
	}
	return p.last()
}

func (p *parts) addBudget(namespace string, lineage uint64, key string, state []byte) {
	part := p.fit(len(key) + len(state) + 8)
	n := len(part.Rules)
	if n == 0 || part.Rules[n-1].GetLineage() != lineage || part.Rules[n-1].GetNamespace() != namespace {
		part.Rules, n = append(part.Rules, &stored.Rule{Namespace: namespace, Lineage: lineage}), n+1
	}
	part.Rules[n-1].Budgets = append(part.Rules[n-1].Budgets, &stored.Budget{Key: key, State: state})
}

func (p *parts) addClient(c *stored.Client) {
	part := p.fit(proto.Size(c))
	part.Clients = append(part.Clients, c)
}

func (p *parts) marshal() ([][]byte, error) {
	entries := make([][]byte, len(p.list))
	for i, part := range p.list {
		var err error
		if entries[i], err = proto.Marshal(part); err != nil {
			return nil, err
		}
	}
	return entries, nil
}
