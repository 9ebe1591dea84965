package store

import (
	"encoding/json"
	"maps"
	"sync"
	"time"
)

// Format returns the format of the cluster, as far as this node has heard.
func (s *Store) Format() int { return int(s.format.Load()) }

// RaiseFormat reports whether format is above the present one, and makes it the present
// one. It does not wait for the disk: the directory is labelled before the next write.
func (s *Store) RaiseFormat(format int) bool {
	for {
		old := s.format.Load()
		if int64(format) <= old {
			return false
		}
		if s.format.CompareAndSwap(old, int64(format)) {
			return true
		}
	}
}

// Readers remembers the newest format that each other node reads.
type Readers struct {
	store *Store

	mu    sync.Mutex
	reads map[string]int       // by ID
	heard map[string]time.Time // of those that were set since the start
	saved map[string]int
}

func (r *Readers) load(stored []byte) {
	_ = json.Unmarshal(stored, &r.saved) // a node that is missing counts as unheard, which is safe
	maps.Copy(r.reads, r.saved)
}

// Of returns the format that a node read when it was last heard of, or 0 if it never was.
func (r *Readers) Of(id string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.reads[id]
}

// Set records the format that a node reads.
func (r *Readers) Set(id string, format int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reads[id], r.heard[id] = format, time.Now()
}

// Keep stores the formats of the members, if they have changed. It forgets other nodes
// once they have had a minute to become members. Calls must not overlap.
func (r *Readers) Keep(members map[string]int) error {
	r.mu.Lock()
	for id := range r.reads {
		if _, member := members[id]; !member && time.Since(r.heard[id]) > time.Minute {
			delete(r.reads, id)
			delete(r.heard, id)
		}
	}
	r.mu.Unlock()
	if maps.Equal(members, r.saved) {
		return nil
	}
	r.saved = members
	data, _ := json.Marshal(members) // strings and numbers
	return r.store.Stable.Set([]byte(keyReaders), data)
}
