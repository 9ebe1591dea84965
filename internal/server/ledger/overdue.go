package ledger

// A client falls back after its timeout, long before its silence makes it away.
// Meanwhile it spends its share, which a window must not give to the others too.
const (
	// overdueAfter is the longest that leases keep a busy client silent.
	overdueAfter = 2 * leaseLife
	// overdueTokens is how many a client would have asked for, at its rate, before
	// its silence is unlikely to be chance.
	overdueTokens = 5
)

// keepOverdue is how many tokens of a window without `per` busy clients that
// have gone silent may have spent in fallback. A client whose traffic has only
// stopped ends this with its next heartbeat.
func (p *pool) keepOverdue() int64 {
	if p.now() >= p.busyUntil {
		return 0
	}
	params := p.rule().Params
	if len(p.accounts) < 2 || !params.Windowed() || params.Long() || !p.countsUse() || !p.shared() {
		return 0
	}
	if now := p.now(); now >= p.overdueUntil {
		p.overdue, p.overdueUntil = 0, now+max(10*millisecond, int64(len(p.accounts))*millisecond/4)
		for _, a := range p.accounts {
			a.overdue = a.presumedSpent()
			p.overdue += a.overdue
		}
	}
	return p.overdue
}

func (a *account) presumedSpent() int64 {
	if a.demand < overdueTokens || a.session.away {
		return 0
	}
	heardAt := a.session.heardAt
	silent := a.pool.now() - heardAt
	if silent < overdueAfter || heardAt-a.lastAt > overdueAfter {
		return 0
	}
	asked := a.rateOver(max(a.lastAt-a.firstAt, sustained)) * float64(silent)
	if asked < overdueTokens {
		return 0
	}
	return int64(max(0, min(asked, a.believed()*a.pool.perWindow()-float64(a.usedNow()))))
}
