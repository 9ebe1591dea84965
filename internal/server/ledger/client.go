package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/wire"
)

const (
	// maxUnread is how many answers a client may leave unread.
	maxUnread = 1 << 18
	// maxCall is above the most claims that a controller puts in one call.
	maxCall = 1 << 15
	// maxText is above the longest key, terms or name that a controller makes.
	maxText = 4096
)

// Errors that end a stream, and one of a listing.
var (
	ErrNotServing = errors.New("this node is not granting tokens")
	ErrSuperseded = errors.New("the client was silent too long, or has opened another stream")
	ErrFull       = fmt.Errorf("the node has its limit of %d clients", MaxClients)
	ErrGoodbye    = errors.New("the client said goodbye")
	ErrBehind     = errors.New("this node's replica is behind what the client knows")
	ErrNoRule     = errors.New("no such rule")

	errNamespace = errors.New("the client id is in use in another namespace")
)

// check refuses a message that no client of ours would send.
func check(m *wire.ClientMessage, lastSeq uint64, unread int) error {
	if m.GetSeq() <= lastSeq {
		return errors.New("a message's seq must be above that of the one before")
	}
	if unread+len(m.GetAsks()) > maxUnread {
		return fmt.Errorf("a client may leave at most %d answers unread", maxUnread)
	}
	longest, call := 0, 0
	for _, ask := range m.GetAsks() {
		longest = max(longest, len(ask.GetKey()), len(ask.GetTerms()), len(ask.GetAdjustment().GetOnce()))
		if call++; call > maxCall {
			return fmt.Errorf("a call may have at most %d asks", maxCall)
		} else if !ask.GetMore() {
			call = 0
		}
	}
	for _, entry := range m.GetEntries() {
		longest = max(longest, len(entry.GetKey()), len(entry.GetTerms()), len(entry.GetOnce()))
	}
	if longest > maxText {
		return fmt.Errorf("a key may have at most %d bytes", maxText)
	}
	return nil
}

// progress is how far a node has counted one client's log. Entries come in the
// order of the log, from the client or from a stand-in, and any may come twice.
type progress struct {
	counted uint64 // this node has seen the log up to here
	stored  uint64 // the checkpoints that it began from hold the durable rules up to here
}

// lacks reports whether the budgets of a rule have yet to count an entry.
func (p *progress) lacks(e *wire.Entry, durable bool) bool {
	if e.GetSeq() == 0 {
		return true
	}
	return e.GetSeq() > p.counted && (!durable || cmp.Or(e.GetAsked(), e.GetSeq()) > p.stored)
}

// advance notes a message whose entries have been counted.
func (p *progress) advance(m *wire.ClientMessage) {
	if !m.GetBacklog() {
		p.counted = max(p.counted, m.GetSeq())
	}
	for _, e := range m.GetEntries() {
		p.counted = max(p.counted, e.GetSeq())
	}
}

// settlement lets the entries of a settlement count only if its name is unused.
type settlement struct {
	seq    uint64
	counts bool
}

func (s *settlement) admits(d *desk, once *rule, e *wire.Entry, p *progress, now int64) bool {
	if e.GetOnce() == "" {
		return true
	}
	if e.GetSeq() != s.seq {
		// A settlement that an earlier leader counted has used its name up itself. It
		// comes again for the sake of the rules that are not checkpointed.
		s.seq, s.counts = e.GetSeq(), d.first(once, e.GetOnce(), now) || e.GetSeq() <= p.stored
	}
	return s.counts
}

// slots are the concurrency slots that one client holds. The zero value has none.
type slots struct{ held map[budgetName]int64 }

type budgetName struct {
	rule *rule
	key  string
}

// change adds to the slots held of a budget, and returns the change that it made.
func (s *slots) change(r *rule, key string, n int64) int64 {
	held := s.held[budgetName{r, key}]
	if n <= -held {
		delete(s.held, budgetName{r, key})
		return -held
	}
	if s.held == nil {
		s.held = map[budgetName]int64{}
	}
	s.held[budgetName{r, strings.Clone(key)}] = held + n
	return n
}

// release frees all the slots.
func (s *slots) release(d *desk, now int64) {
	for name, n := range s.held {
		d.with(name.rule, name.key, "", now, func(b *limit.Budget, p *limit.Params, now int64) {
			b.Refund(p, now, now, n)
			if name.rule.division != nil {
				name.rule.division.observe(b)
			}
		})
	}
	s.held = nil
}

func (s *slots) forget(r *rule) {
	maps.DeleteFunc(s.held, func(name budgetName, _ int64) bool { return name.rule == r })
}
