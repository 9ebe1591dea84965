package limit

// Quick makes the usual decision on a budget's working form, where it lies: the budget
// is a plain window or a bucket with no queue, nothing blocks it, and the tokens fit.
// It decides as a [Budget] does, which is left every other case, and every refusal.
type Quick struct {
	Remaining int64 // after the tokens that fitted

	words  []int64
	now, n int64
	joins  bool    // a window's newest mark is of the present bucket
	debt   float64 // of a bucket, with the tokens
}

// The first words of the working forms that Quick reads.
const (
	quickWindow = int64(kindWindow)
	quickBucket = int64(kindBucket) | 2<<8
)

// quickForm is the first word that Quick needs of a budget with these params, or 0.
func (p *Params) quickForm() int64 {
	switch {
	case p.Count <= 0:
	case p.kind == kindBucket && p.delay >= p.capacity:
		return quickBucket
	case p.kind != kindWindow || p.averaged || p.weight != 1 || p.calendar.unit != 0 || p.longer != nil:
	case p.Window%p.Grain == 0 && (!p.log || p.Grain == 1):
		return quickWindow
	}
	return 0
}

// Quick reports that a [Quick] can decide for budgets with these params.
func (p *Params) Quick() bool { return p.quick != 0 }

// Fits reports that n tokens, at least one, certainly fit with no wait. It spends
// nothing, and the words stay valid.
func (q *Quick) Fits(p *Params, words []int64, now, n int64) bool {
	if len(words) < 3 || words[0] != p.quick { // which is never 0
		return false
	}
	q.words, q.now, q.n = words, now, n
	if p.quick == quickBucket {
		b := bucket{debt: floatOf(words[1]), at: words[2]}
		q.debt = b.level(p, now) + float64(n)
		q.Remaining = whole(p.capacity - q.debt)
		return q.debt-p.capacity <= epsilon
	}

	head, end, sum, marks := int(words[1]>>32), int(uint32(words[1])), words[2], marksIn(words[3:])
	from := floorTo(now, p.Grain)
	for edge := from - p.Window + p.Grain - 1; head < end && marks[head].at <= edge; head++ {
		sum -= marks[head].n
	}
	if head < end && marks[end-1].at > now {
		return false // a caller has borrowed from the next bucket
	}
	q.joins = head < end && marks[end-1].at >= from && marks[end-1].n >= 0
	if live := end - head; !q.joins && end == len(marks) {
		if head <= live/4 {
			return false // a Budget finds it more room
		}
		head, end = 0, copy(marks, marks[head:end])
	}
	words[1], words[2] = int64(head)<<32|int64(end), sum
	q.Remaining = int64(p.capacity) - sum - n
	return q.Remaining >= 0
}

// Spend charges the tokens that fitted.
func (q *Quick) Spend() {
	words := q.words
	if words[0] == quickBucket {
		words[1], words[2] = wordOf(q.debt), q.now
		return
	}
	end, marks := int(uint32(words[1])), marksIn(words[3:])
	if q.joins {
		marks[end-1] = mark{q.now, marks[end-1].n + q.n}
	} else {
		marks[end] = mark{q.now, q.n}
		words[1]++
	}
	words[2] += q.n
}
