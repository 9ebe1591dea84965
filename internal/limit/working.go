package limit

import "unsafe"

// The working form of a budget is whole words without pointers, for a key table to
// keep between decisions. Loading and storing it takes the same time however long a
// window's log is, because the marks are used where they lie.
//
//	word 0      the first byte of the stored form, and above it the number of fields
//	fields      as the limiter's code lists them; none for a window that has only marks
//	one word    a window's first live mark in the high half, and the end of its marks in the low
//	one word    the sum of its live marks
//	the rest    its marks, and room for more

// log returns a window's marks, or nil in other modes.
func (b *Budget) log() *Tally {
	if b.kind == kindWindow || b.kind == kindWarmWindow {
		return &b.windowed.window.spent
	}
	return nil
}

// marksIn views words as marks, which are two words each.
func marksIn(words []int64) []mark {
	if len(words) < 2 {
		return nil
	}
	return unsafe.Slice((*mark)(unsafe.Pointer(&words[0])), len(words)/2)
}

// Load reads what [Budget.Store] wrote, and leaves the words alone.
func (b *Budget) Load(words []int64) { b.load(words, false) }

// Borrow is [Budget.Load] for a budget that may change the words. Once it has
// changed, they are valid again only after a Store.
func (b *Budget) Borrow(words []int64) { b.load(words, true) }

func (b *Budget) load(words []int64, borrow bool) {
	first, fields := byte(words[0]), int(words[0]>>8)
	b.forget()
	b.begin(kind(first&^extended), 0)
	if fields > 0 {
		c := codec{words: words[1:], working: true, reading: true}
		b.code(&c, first)
	}
	spent := b.log()
	if spent == nil {
		return
	}
	words = words[1+fields:]
	head, end, marks := int(words[0]>>32), int(uint32(words[0])), marksIn(words[2:])
	spent.sum = words[1]
	if borrow && end < len(marks) {
		spent.marks, spent.head = marks[:end], head
		return
	}
	// With room for one more, a decision allocates nothing.
	b.marks = append(append(b.marks[:0], marks[head:end]...), mark{})
	spent.marks = b.marks[:end-head]
}

// Store writes the working form into words and returns 0. If they are too few it
// writes nothing, and returns how many to call it with.
func (b *Budget) Store(words []int64) (need int) {
	first, w := b.first(), &b.windowed.window
	b.fields = b.fields[:0]
	if first != byte(kindWindow) || w.average.at != never || w.earlier.len() > 0 {
		c := codec{words: b.fields, working: true}
		b.code(&c, first)
		b.fields = c.words
	}
	size := 1 + len(b.fields)
	if spent := b.log(); spent != nil {
		if need := spent.store(words[min(size, len(words)):]); need > 0 {
			return size + need
		}
	} else if len(words) < size {
		return size
	}
	words[0] = int64(first) | int64(len(b.fields))<<8
	copy(words[1:], b.fields)
	return 0
}

// store is Store for a window's marks.
func (t *Tally) store(words []int64) (need int) {
	live := t.len()
	if len(words) < 2 {
		return 2 + 2*(live+live/2)
	}
	head, marks := t.head, marksIn(words[2:])
	if len(t.marks) == 0 || len(t.marks) > len(marks) || &t.marks[0] != &marks[0] {
		// A quarter must be free after the move, so that moves stay rare in a long log.
		if len(marks) < live+live/4 {
			return 2 + 2*(live+live/2)
		}
		head = 0
		copy(marks, t.live())
	}
	words[0], words[1] = int64(head)<<32|int64(head+live), t.sum
	return 0
}
