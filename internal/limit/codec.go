package limit

import (
	"encoding/binary"
	"errors"
	"math"
)

// ErrDamaged reports stored state that [Budget.Encode] did not write.
var ErrDamaged = errors.New("stored limiter state is damaged or of a later version")

// extended is set in the first byte of a state that has more than format 1 knew:
// a block, terms or a calendar period. They follow the limiter's fields.
const extended = 0x80

// Encode appends the stored form to dst: one byte for the kind, then the fields as
// varints. Checkpoints hold this, so a changed layout needs a new kind.
func (b *Budget) Encode(dst []byte) []byte {
	first := b.first()
	c := codec{b: append(dst, first)}
	b.code(&c, first)
	return c.b
}

// EncodeLasting encodes a budget that the last horizon's spending does not explain, since
// it has a block, a grant or a long debt. It returns nil for any other.
func (b *Budget) EncodeLasting(p *Params, now int64) []byte {
	u := b.Usage(p, now)
	switch {
	case p.Slots() && u.BlockedUntil != 0:
		return (&Budget{blockedUntil: u.BlockedUntil}).Encode(nil) // their holders list the slots again
	case u.BlockedUntil != 0 || (!p.Slots() && (float64(u.Remaining) > math.Ceil(p.Burst()) || u.ResetsAt > now+p.Horizon)):
		return b.Encode(nil)
	}
	return nil
}

// Decode reads what [Budget.Encode] wrote. After an error b is an unused budget.
func (b *Budget) Decode(state []byte) error {
	b.forget()
	if len(state) > 0 && state[0] != 0 && b.begin(kind(state[0]&^extended), 0) {
		c := codec{b: state[1:], reading: true}
		b.code(&c, state[0])
		if spent := b.log(); spent != nil {
			b.marks = spent.marks
		}
		if !c.failed && len(c.b) == 0 {
			return nil
		}
	}
	b.forget()
	b.kind = kindNone
	return ErrDamaged
}

// first is the first byte of either form.
func (b *Budget) first() byte {
	if b.blockedUntil != 0 || len(b.terms) > 0 || b.kind == kindNone || (b.kind == kindWindow && b.windowed.window.period.unit != 0) {
		return byte(b.kind) | extended
	}
	return byte(b.kind)
}

// code names each limiter by its type, since a call through the interface would
// move c to the heap.
func (b *Budget) code(c *codec, first byte) {
	switch b.kind {
	case kindNone:
	case kindWindow:
		b.windowed.window.code(c)
	case kindBucket:
		b.bucket.code(c)
	case kindPacer:
		b.paced.pacer.code(c)
	case kindSmooth:
		b.smooth.code(c)
	case kindSlots:
		b.slots.code(c)
	case kindWarmWindow:
		b.windowed.code(c)
	case kindWarmPacer:
		b.paced.code(c)
	}
	if first&extended == 0 {
		return
	}
	c.int(&b.blockedUntil)
	c.bytes(&b.terms)
	if b.kind == kindWindow {
		b.windowed.window.period.code(c)
	}
}

// codec reads or writes fields, so that each limiter lists its own only once.
// The stored form is varints in b, and the working form whole words.
type codec struct {
	b       []byte
	words   []int64
	working bool
	reading bool
	failed  bool
}

func (c *codec) int(v *int64) {
	switch {
	case c.working && c.reading:
		*v, c.words = c.words[0], c.words[1:]
	case c.working:
		c.words = append(c.words, *v)
	case c.reading:
		value, n := binary.Varint(c.b)
		if n <= 0 {
			c.failed = true
			return
		}
		*v, c.b = value, c.b[n:]
	default:
		c.b = binary.AppendVarint(c.b, *v)
	}
}

func (c *codec) float(v *float64) {
	word := wordOf(*v)
	c.int(&word)
	*v = floatOf(word)
}

func wordOf(v float64) int64     { return int64(math.Float64bits(v)) }
func floatOf(word int64) float64 { return math.Float64frombits(uint64(word)) }

func (c *codec) bytes(v *[]byte) {
	length := int64(len(*v))
	c.int(&length)
	switch {
	case c.working:
		c.packed(v, int(length))
	case !c.reading:
		c.b = append(c.b, *v...)
	case length < 0 || length > int64(len(c.b)):
		c.failed = true
	default:
		*v, c.b = append((*v)[:0], c.b[:length]...), c.b[length:]
	}
}

// packed codes bytes eight to a word.
func (c *codec) packed(v *[]byte, length int) {
	for i := 0; i < length; i += 8 {
		var part [8]byte
		if !c.reading {
			copy(part[:], (*v)[i:])
		}
		word := int64(binary.LittleEndian.Uint64(part[:]))
		c.int(&word)
		if c.reading {
			*v = binary.LittleEndian.AppendUint64((*v)[:i], uint64(word))
		}
	}
	*v = (*v)[:length]
}

// tally writes the marks of before and then t's, each instant as the distance from
// the one before. It reads them all into t, which must be empty.
func (c *codec) tally(t *Tally, before []mark) {
	length := int64(len(before) + t.len())
	c.int(&length)
	var at int64
	for i := 0; int64(i) < length && !c.failed; i++ {
		var m mark
		switch {
		case c.reading:
		case i < len(before):
			m = before[i]
		default:
			m = t.live()[i-len(before)]
		}
		m.at -= at
		c.int(&m.at)
		c.int(&m.n)
		at += m.at
		if c.reading {
			t.Add(at, m.n)
		}
	}
}
