package limit

// Quick makes the usual decision on a budget's working form, where it lies: the budget
// is a plain window or a bucket with no queue, and nothing blocks it. It decides as a
// [Budget] does for a caller without priority, and leaves every other case to one.
type Quick struct {
	Count      int64
	Remaining  int64 // as in a Verdict
	RetryAfter int64 // 0 if the tokens fit

	words []int64
	now   int64
	debt  float64 // of a bucket, with the tokens
	joins bool    // a window's newest mark is of the present bucket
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

// Check judges n tokens, at least one, and reports whether it could. It spends nothing,
// and the words stay valid.
func (q *Quick) Check(p *Params, words []int64, now, n int64) (judged bool) {
	if len(words) < 3 || words[0] != p.quick { // no first word is 0
		return false
	}
	q.words, q.now, q.Count, q.RetryAfter = words, now, n, 0
	if p.quick == quickBucket {
		q.checkBucket(p)
	} else if !q.checkWindow(p) {
		return false
	}
	return q.RetryAfter == 0 || (p.ban == 0 && float64(n) <= p.most)
}

func (q *Quick) checkBucket(p *Params) {
	b := bucket{debt: floatOf(q.words[1]), at: q.words[2]}
	level := b.level(p, q.now)
	q.debt = level + float64(q.Count)
	if excess := q.debt - p.capacity; excess > epsilon {
		q.Remaining, q.RetryAfter = whole(p.capacity-level), span(excess*p.Interval())
	} else {
		q.Remaining = whole(-excess)
	}
}

func (q *Quick) checkWindow(p *Params) (judged bool) {
	words := q.words
	head, end, sum, marks := int(words[1]>>32), int(uint32(words[1])), words[2], marksIn(words[3:])
	from := floorTo(q.now, p.Grain)
	for edge := from - p.Window + p.Grain - 1; head < end && marks[head].at <= edge; head++ {
		sum -= marks[head].n
	}
	if head < end && marks[end-1].at > q.now {
		return false // a caller has borrowed from the next bucket
	}
	q.joins = head < end && marks[end-1].at >= from && marks[end-1].n >= 0
	switch q.Remaining = int64(p.capacity) - sum - q.Count; {
	case q.Remaining < 0:
		w := window{spent: Tally{marks: marks[head:end]}}
		q.Remaining, q.RetryAfter = max(0, q.Remaining+q.Count), w.timeToFree(p, q.now, -q.Remaining)
	case q.joins || end < len(marks):
	case head <= (end-head)/4:
		return false // a Budget finds room for another mark
	default:
		head, end = 0, copy(marks, marks[head:end])
	}
	words[1], words[2] = int64(head)<<32|int64(end), sum
	return true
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
		marks[end-1] = mark{q.now, marks[end-1].n + q.Count}
	} else {
		marks[end] = mark{q.now, q.Count}
		words[1]++
	}
	words[2] += q.Count
}
