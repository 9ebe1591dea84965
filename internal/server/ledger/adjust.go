package ledger

import (
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/sluice/sluice/internal/limit"
)

// adjust resets, credits, blocks or unblocks the budgets of a call. It returns the
// instant by which every lease and refusal that clients hold of them has ended, so
// that the change is in force everywhere, whether or not those clients can be reached.
func (l *Ledger) adjust(n *namespace, d *desk) (inForceAt int64) {
	asked := d.call[0].ask.GetAdjustment()
	adjustment := limit.Adjustment{Kind: limit.AdjustKind(asked.GetKind()), Amount: asked.GetAmount()}
	repeated := asked.GetOnce() != "" && !d.first(n.once, asked.GetOnce(), l.now)
	for i := range d.call {
		c := &d.call[i]
		d.withOwn(c.rule, c.key, limit.Terms(c.ask.GetTerms()), l.now, func(b *limit.Budget, p *limit.Params, now int64) {
			c.budget, c.whole, c.now = b, p, now
			err := adjustment.Check(p)
			if !repeated {
				err = b.Adjust(p, now, adjustment)
			}
			if c.describe(); err != nil {
				c.answer.Ok, c.answer.Error = false, err.Error()
			}
		})
		if division := c.rule.division; division != nil {
			division.levelUntil = 0
			division.look()
			division.allot(true)
		}
		inForceAt = max(inForceAt, l.promises.until(c.rule, c.key, l.now))
	}
	return inForceAt
}

// promises remember until when clients may decide on a budget by themselves, from
// a lease or a refusal. They take fixed memory and no lock. Budgets that meet in
// one place share the later instant, which only makes an adjustment wait longer.
type promises struct {
	// Each holds an instant in milliseconds, rounded up, above a tag of its budget.
	places [1 << 15]atomic.Uint64
}

const (
	tagBits = 16
	anyTag  = 0 // the place stands for several budgets
)

func (p *promises) find(r *rule, key string) (place *atomic.Uint64, tag uint64) {
	hash := xxhash.Sum64String(key) ^ r.stored.ID
	return &p.places[hash%uint64(len(p.places))], max(1, hash>>(64-tagBits))
}

func unpack(promise uint64) (until int64, tag uint64) {
	return int64(promise>>tagBits) * millisecond, promise & (1<<tagBits - 1)
}

func (p *promises) add(r *rule, key string, now, until int64) {
	place, own := p.find(r, key)
	for {
		before, tag := place.Load(), own
		earlier, other := unpack(before)
		if earlier > now && other != own {
			tag = anyTag
		}
		if place.CompareAndSwap(before, uint64((max(until, earlier)+millisecond-1)/millisecond)<<tagBits|tag) {
			return
		}
	}
}

func (p *promises) until(r *rule, key string, now int64) int64 {
	place, own := p.find(r, key)
	if until, tag := unpack(place.Load()); tag == own || tag == anyTag {
		return max(until, now)
	}
	return now
}
