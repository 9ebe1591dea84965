package wallet

import "slices"

// demandPeriod is the span over which demand is counted. A lease is asked to
// cover a little over half of one, and is refilled when half spent.
const demandPeriod = 50 * millisecond

// demand counts the tokens that callers asked for in this period and the last.
type demand struct {
	began             int64
	current, previous int64
}

func (d *demand) add(now, n int64) {
	switch elapsed := now - d.began; {
	case elapsed >= 2*demandPeriod:
		*d = demand{began: now}
	case elapsed >= demandPeriod:
		*d = demand{began: d.began + demandPeriod, previous: d.current}
	}
	d.current += n
}

// want is how many leased tokens would serve calls of n tokens, or 0 if calls
// are too rare for a lease to be used.
func (d *demand) want(n int64) int64 {
	if want := (max(d.current, d.previous) - n) * 3 / 5; want >= 2*n {
		return want
	}
	return 0
}

// lease is tokens that the ledger has charged and this client may hand out.
type lease struct {
	left    int64
	next    int64   // the earliest instant for the next token
	spacing float64 // between tokens, in a mode that paces
	expiry  int64   // the latest instant for any
	stamp   int64   // on the ledger's clock
}

// usable is how many tokens can still be used before the lease expires.
func (s *lease) usable(now int64) int64 {
	spare := s.expiry - max(s.next, now)
	if spare < 0 {
		return 0
	}
	if s.spacing > 0 && float64(spare) < float64(s.left-1)*s.spacing {
		return 1 + int64(float64(spare)/s.spacing)
	}
	return s.left
}

func (l *line) holding() (n int64) {
	for i := range l.leases {
		n += l.leases[i].left
	}
	return n
}

// covers reports whether the leases have n tokens, and when the last may be used.
func (l *line) covers(now, n int64) (at, stamp int64, ok bool) {
	for i := range l.leases {
		s := &l.leases[i]
		if n <= s.left {
			return max(s.next, now) + int64(float64(n-1)*s.spacing), s.stamp, true
		}
		n -= s.left
	}
	return 0, 0, false
}

// spend takes n tokens from the leases, oldest first.
func (l *line) spend(now, n int64) {
	for n > 0 && len(l.leases) > 0 {
		s := &l.leases[0]
		taken := min(n, s.left)
		s.left, n = s.left-taken, n-taken
		if s.spacing > 0 {
			s.next = max(s.next, now) + int64(float64(taken)*s.spacing)
		}
		if s.left == 0 {
			l.leases = slices.Delete(l.leases, 0, 1)
		}
	}
}

// expire gives back the leased tokens that cannot be used at or after an instant.
func (w *Wallet) expire(l *line, at int64) {
	for i := 0; i < len(l.leases); i++ {
		s := &l.leases[i]
		usable := s.usable(at)
		if usable == s.left {
			continue
		}
		w.giveBack(l, s.stamp, s.left-usable)
		if s.left = usable; usable == 0 {
			l.leases = slices.Delete(l.leases, i, i+1)
			i--
		}
	}
}

// addLease stores a grant. If it is less than was wanted, leases are scarce, and
// what is still on hand at the next ask would only make the next grant smaller.
func (w *Wallet) addLease(l *line, s lease, wanted int64) {
	l.leases = append(l.leases, s)
	if l.refillAt = l.holding() / 2; s.left < wanted {
		l.refillAt /= 2
	}
	if !l.listed {
		l.listed = true
		l.account.leased = append(l.account.leased, l)
	}
	w.activate(l.account)
	w.tickAt = min(w.tickAt, w.now+busyTick)
}

// refill asks for more once half the lease is spent, so that callers need not wait.
func (w *Wallet) refill(l *line, n int64) {
	held := l.holding()
	if l.refilling || held > l.refillAt || w.refuses(l, 1) {
		return
	}
	if want := l.demand.want(n) - held; want > 0 {
		w.launch(flight{line: l, want: want})
	}
}
