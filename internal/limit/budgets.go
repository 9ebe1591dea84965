package limit

import "iter"

// Budgets are the limiters of one rule, by key. It is not safe for concurrent use.
type Budgets struct {
	Rule *Rule
	// Dropped, if set, is told of each idle key that is removed.
	Dropped func(key string)

	born  int64
	table Table[Limiter]
	// Keys that were restored and not yet decoded. A million take a second, which
	// nobody should wait for, so each is decoded when it is first used or loaded.
	encoded map[string]string
	damaged error
}

// NewBudgets returns the budgets of a rule that begins now.
func NewBudgets(r *Rule, now int64) Budgets { return Budgets{Rule: r, born: now} }

// Len is the number of keys that have state.
func (b *Budgets) Len() int { return b.table.Len() + len(b.encoded) }

// Find returns a key's limiter if it has one.
func (b *Budgets) Find(key string, now int64) Limiter {
	stored := b.table.Get(key)
	if stored == nil && len(b.encoded) > 0 && b.decode(key) {
		stored = b.table.Get(key)
	}
	if stored == nil {
		return nil
	}
	*stored = Fit(*stored, b.Rule.For(key, ""), now)
	return *stored
}

// Open returns the limiter that decides for a key, making one if need be, and
// the key it is stored under: [Overflow] if the table is full.
func (b *Budgets) Open(key string, now int64) (Limiter, string) {
	if l := b.Find(key, now); l != nil {
		return l, key
	}
	_, overridden := b.Rule.overrides[key]
	if b.Rule.Keyed() && !overridden && key != Overflow && !b.table.Admit(b.Rule.MaxKeys-len(b.encoded), b.idle(now)) {
		return b.Open(Overflow, now)
	}
	l := New(b.Rule.For(key, ""), b.born)
	return l, b.table.Add(key, l)
}

// All yields every key and its limiter, except restored ones that are not loaded yet.
func (b *Budgets) All() iter.Seq2[string, Limiter] { return b.table.All() }

// Restore gives new budgets the states that [Encode] wrote, by key. It keeps the map.
func (b *Budgets) Restore(encoded map[string]string) { b.encoded = encoded }

// Load decodes up to n restored keys, and reports any that has proved damaged.
func (b *Budgets) Load(n int) error {
	for key := range b.encoded {
		if n--; n < 0 {
			return b.damaged
		}
		b.decode(key)
	}
	b.encoded = nil
	return b.damaged
}

// decode moves a restored key into the table, and reports whether there was one.
func (b *Budgets) decode(key string) bool {
	state, ok := b.encoded[key]
	if !ok {
		return false
	}
	delete(b.encoded, key)
	l, err := Decode([]byte(state))
	if err != nil {
		b.damaged = err
		return false
	}
	b.table.Add(key, l)
	return true
}

// Sweep looks at up to n keys and drops the idle ones.
func (b *Budgets) Sweep(now int64, n int) { b.table.Sweep(n, b.idle(now)) }

func (b *Budgets) idle(now int64) func(string, Limiter) bool {
	return func(key string, l Limiter) bool {
		p := b.Rule.For(key, "")
		if !Fit(l, p, now).Idle(p, now) {
			return false
		}
		if b.Dropped != nil {
			b.Dropped(key)
		}
		return true
	}
}
