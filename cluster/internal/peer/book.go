package peer

import (
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// Seat returns the address that Raft's configuration holds for a node. With the ID
// in it, two members never clash, even when one inherits the other's IP address.
func Seat(id, address string) raft.ServerAddress { return raft.ServerAddress(id + "@" + address) }

// Split takes a seat apart.
func Split(seat raft.ServerAddress) (id, address string) {
	id, address, _ = strings.Cut(string(seat), "@")
	return id, address
}

// Book holds the addresses that nodes have given in their own handshakes. Changing
// Raft's configuration takes a quorum, so when most nodes move at once, only the book
// lets them elect a leader. The zero value is empty and ready.
type Book struct {
	mu      sync.Mutex
	entries map[string]*entry // by ID
}

type entry struct {
	address string
	met     time.Time
	dialled map[*func()]struct{} // each ends a dial or a connection; nil if Raft never dialled
}

func (b *Book) set(id, address string) {
	var stale map[*func()]struct{}
	b.mu.Lock()
	e := b.entryLocked(id, address)
	if e.address != address {
		stale = maps.Clone(e.dialled)
	}
	e.address, e.met = address, time.Now()
	b.mu.Unlock()
	for end := range stale { // or calls to the old address would wait out their timeouts
		(*end)()
	}
}

func (b *Book) entryLocked(id, address string) *entry {
	if b.entries == nil {
		b.entries = map[string]*entry{}
	}
	if b.entries[id] == nil {
		b.entries[id] = &entry{address: address}
	}
	return b.entries[id]
}

// onMove has end called if the member's address changes before forget is called.
func (b *Book) onMove(seat raft.ServerAddress, end func()) (forget func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	e := b.entryLocked(Split(seat))
	if e.dialled == nil {
		e.dialled = map[*func()]struct{}{}
	}
	e.dialled[&end] = struct{}{}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(e.dialled, &end)
	}
}

// Address returns the best known address of a member.
func (b *Book) Address(seat raft.ServerAddress) string {
	id, address := Split(seat)
	b.mu.Lock()
	defer b.mu.Unlock()
	if e := b.entries[id]; e != nil {
		return e.address
	}
	return address
}

// Addresses returns up to limit of the addresses in the book.
func (b *Book) Addresses(limit int) []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	var all []string
	for _, e := range b.entries {
		if len(all) < limit {
			all = append(all, e.address)
		}
	}
	return all
}

// prune forgets nodes that are not members and were last met before the given
// instant. It reports whether Raft had dialled one of them.
func (b *Book) prune(members map[string]bool, before time.Time) (dialled bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for id, e := range b.entries {
		if !members[id] && e.met.Before(before) {
			dialled = dialled || e.dialled != nil
			delete(b.entries, id)
		}
	}
	return dialled
}
