package keys

import (
	"slices"
	"unsafe"
)

// slab maps keys to values in two arrays without pointers, which the garbage
// collector never reads. The zero value is empty. It is not safe for concurrent use.
//
// Records only ever move to a new array, so a key or a value that was returned stays
// readable until it is written over or removed, or the slab is cleared.
type slab struct {
	// index is open addressing. A slot has the key's hash in its high half and the
	// position of its record, plus one, in the low half.
	index []uint64
	// words holds the records. Each is one word with the lengths of key and value
	// in bytes, then the key, then the value, both padded to whole words.
	words []int64
	count int
	live  int // words that belong to a record; the others are garbage

	// Removed records of one size are used again, as when new keys replace idle ones.
	// The first word of each has the position of the next, plus one.
	free, freeSize int

	hashed int    // how many keys are names of hashed budgets
	levels uint32 // a bit for each level that those have, or had
}

func wordsFor(bytes int) int { return (bytes + 7) / 8 }

// bytesIn views the first n bytes of words.
func bytesIn(words []int64, n int) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(words))), n)
}

// record returns the position and the lengths of the record in a slot.
func (s *slab) record(slot int) (at, keyBytes, valueBytes int) {
	at = int(uint32(s.index[slot])) - 1
	lengths := s.words[at]
	return at, int(lengths >> 32), int(uint32(lengths))
}

func (s *slab) key(slot int) string {
	at, n, _ := s.record(slot)
	if n == 0 {
		return ""
	}
	return unsafe.String((*byte)(unsafe.Pointer(&s.words[at+1])), n)
}

func (s *slab) value(slot int) []int64 {
	at, keyBytes, valueBytes := s.record(slot)
	from := at + 1 + wordsFor(keyBytes)
	end := from + wordsFor(valueBytes)
	return s.words[from:end:end]
}

func (s *slab) bytes(slot int) []byte {
	_, _, n := s.record(slot)
	return bytesIn(s.value(slot), n)
}

func (s *slab) size(slot int) int {
	_, keyBytes, valueBytes := s.record(slot)
	return 1 + wordsFor(keyBytes) + wordsFor(valueBytes)
}

func (s *slab) hash(slot int) uint32 { return uint32(s.index[slot] >> 32) }
func (s *slab) home(hash uint32) int { return int(uint64(hash) * uint64(len(s.index)) >> 32) }

func (s *slab) next(slot int) int {
	if slot+1 == len(s.index) {
		return 0
	}
	return slot + 1
}

// find returns the slot of a key, or -1. It holds until a key is added or removed.
func (s *slab) find(key string, hash uint32) int {
	if s.count == 0 {
		return -1
	}
	for slot := s.home(hash); s.index[slot] != 0; slot = s.next(slot) {
		if s.hash(slot) == hash && s.key(slot) == key {
			return slot
		}
	}
	return -1
}

// put gives a key a value of the given length, and returns it for the caller to fill.
func (s *slab) put(key string, hash uint32, valueBytes int) []int64 {
	size := 1 + wordsFor(len(key)) + wordsFor(valueBytes)
	lengths := int64(len(key))<<32 | int64(valueBytes)
	if slot := s.find(key, hash); slot >= 0 {
		if old := s.size(slot); size <= old {
			at, _, _ := s.record(slot)
			s.words[at], s.live = lengths, s.live-old+size
			return s.value(slot)
		}
		s.remove(slot)
	}
	if (s.count+1)*5 > len(s.index)*4 {
		s.reindex(max(4, len(s.index)*3/2))
	}
	at := s.allocate(size)
	s.words[at] = lengths
	copy(bytesIn(s.words[at+1:], len(key)), key)
	s.count, s.live = s.count+1, s.live+size
	if level := levelOf(key); level != 0 {
		s.hashed, s.levels = s.hashed+1, s.levels|1<<level
	}
	return s.value(s.place(uint64(hash)<<32 | uint64(at+1)))
}

func (s *slab) allocate(size int) (at int) {
	if s.free != 0 && s.freeSize == size {
		at = s.free - 1
		s.free = int(s.words[at])
		return at
	}
	if len(s.words)+size > cap(s.words) {
		s.compact(size)
	}
	at = len(s.words)
	s.words = s.words[:at+size]
	return at
}

func (s *slab) place(entry uint64) (slot int) {
	slot = s.home(uint32(entry >> 32))
	for s.index[slot] != 0 {
		slot = s.next(slot)
	}
	s.index[slot] = entry
	return slot
}

func (s *slab) reindex(slots int) {
	old := s.index
	s.index = make([]uint64, slots)
	for _, entry := range old {
		if entry != 0 {
			s.place(entry)
		}
	}
}

// compact moves the records to a new array, with room for extra words and a quarter more.
func (s *slab) compact(extra int) {
	words := make([]int64, 0, (s.live+extra)*5/4+8)
	for slot, entry := range s.index {
		if entry != 0 {
			at, _, _ := s.record(slot)
			record := s.words[at : at+s.size(slot)]
			s.index[slot] = entry>>32<<32 | uint64(len(words)+1)
			words = append(words, record...)
		}
	}
	s.words, s.free = words, 0
}

// remove empties a slot. A later key may move into it.
func (s *slab) remove(hole int) {
	size := s.size(hole)
	s.count, s.live = s.count-1, s.live-size
	if levelOf(s.key(hole)) != 0 {
		if s.hashed--; s.hashed == 0 {
			s.levels = 0
		}
	}
	if at, _, _ := s.record(hole); s.free == 0 || s.freeSize == size {
		s.words[at], s.free, s.freeSize = int64(s.free), at+1, size
	}
	// Later keys of the same run move up, so that no search stops short at the hole.
	// A negative distance wraps around to above every other.
	distance := func(from, to int) uint { return uint(to - from) }
	for slot := s.next(hole); s.index[slot] != 0; slot = s.next(slot) {
		if distance(s.home(s.hash(slot)), slot) >= distance(hole, slot) {
			s.index[hole], hole = s.index[slot], slot
		}
	}
	s.index[hole] = 0
}

// shrink gives memory back once most of it is unused.
func (s *slab) shrink() {
	if len(s.index) > 16 && s.count < len(s.index)/8 {
		s.reindex(max(4, s.count*2))
	}
	if cap(s.words) > 128 && s.live < cap(s.words)/4 {
		s.compact(0)
	}
}

// clear removes every key, and keeps the memory.
func (s *slab) clear() {
	clear(s.index)
	*s = slab{index: s.index, words: s.words[:0]}
}

func (s *slab) copy() slab {
	copied := *s
	copied.index, copied.words = slices.Clone(s.index), slices.Clone(s.words)
	return copied
}

// slots yields the slot of every key. The slab must not change meanwhile.
func (s *slab) slots(yield func(slot int) bool) {
	for slot, entry := range s.index {
		if entry != 0 && !yield(slot) {
			return
		}
	}
}
