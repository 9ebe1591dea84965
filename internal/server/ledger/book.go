package ledger

import (
	"slices"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/rules"
)

// smallFleet is the size up to which a change of shares is sent at once. In a
// larger one changes are gathered and go with the next answer, or each client
// that starts would message all.
const smallFleet = 64

// accountsPerTick is about the most shares that one tick works out.
const accountsPerTick = 10_000

// book is the ledger of one namespace.
type book struct {
	ledger    *Ledger
	namespace string
	rules     *RuleSet
	pools     map[uint64]*pool
	active    []*pool // those in use, whose clients each have an account

	sessions []*session
	away     []*session // those that may be spending their shares
	// inherited counts the away sessions that only an earlier leader has heard
	// from, so that what they hold is unknown.
	inherited int
	expiredIn uint64 // the checkpoint that will say whose hold ended last
	clients   int    // the multiplier of per_node
	changes   uint64 // grows when the away sessions change

	ticks     int
	evenStale bool
	evenAt    int64
}

// compile makes the pools match the rules and the number of clients.
func (b *book) compile() {
	before := b.pools
	b.pools = make(map[uint64]*pool, len(before))
	for i := range b.rules.set.Rules {
		r := &b.rules.set.Rules[i]
		if r.Scope != rules.ScopeCluster {
			continue
		}
		compiled := limit.Compile(r, b.clients)
		p := before[compiled.ID]
		if p != nil {
			delete(before, compiled.ID)
			p.retune(compiled)
		} else {
			p = newPool(b, compiled)
		}
		b.pools[compiled.ID] = p
	}
	for _, id := range sortedKeys(before) {
		before[id].close()
	}
}

func (b *book) tick() {
	now := b.ledger.now
	for _, s := range b.sessions {
		if !s.away && now-s.heardAt > silence {
			// What arrives next may have waited in the network since before the client
			// gave this stream up. It is back only once it answers something newer.
			s.proofVersion, s.stream.lowered = s.sharesVersion+1, true
			s.stream.wake()
			s.setAway(true)
		}
	}
	for _, s := range slices.Clone(b.away) {
		// A leader that has been deposed unawares must not give shares away: its
		// clients would claim them from the next. A commit proves that it has not.
		if b.ledger.provedAt >= s.freeAt {
			b.expiredIn, b.ledger.urgent = b.ledger.built+1, true
			b.ledger.free(s, true)
		} else if now >= s.freeAt {
			b.ledger.urgent = true
		}
	}
	if b.evenStale && now-b.evenAt >= int64(len(b.sessions))*millisecond/4 {
		b.divideEvenly()
	}
	// Pools take turns at moving their shares, so that no tick keeps asks waiting.
	turns := 1 + len(b.active)*len(b.sessions)/accountsPerTick
	b.ticks++
	turn := b.ticks
	b.active = slices.DeleteFunc(b.active, func(p *pool) bool {
		turn++
		return !p.tick(turn%turns == 0)
	})
}

// expiring reports that the end of a hold is not committed yet. Shares must not
// rise until it is: the next leader would let that client claim its old ones too.
func (b *book) expiring() bool { return b.expiredIn > b.ledger.committed }

// sharesStand reports that no share may move, since a part of the whole is
// unknown or could still be claimed.
func (b *book) sharesStand() bool { return b.inherited > 0 || b.expiring() }

// changed is called when a client has come, gone, fallen back or returned.
func (b *book) changed() {
	b.changes++
	b.evenStale = true
	for _, p := range b.active {
		p.unsettled = true
	}
	if len(b.sessions) <= smallFleet {
		b.divideEvenly()
	}
}

// even is a client's part of the rules that are not in use.
type even struct {
	fraction, offset  float64
	clients, sessions int
}

// divideEvenly sets each client's even share, and the count for per_node.
func (b *book) divideEvenly() {
	b.evenStale, b.evenAt = b.expiring(), b.ledger.now
	plain, callers := 0, 0
	for _, s := range b.sessions {
		callers += s.callers
		if !s.door {
			plain++
		}
	}
	if clients := max(1, plain+callers); clients != b.clients {
		b.clients = clients
		for _, p := range b.pools {
			if p.rule().PerNode {
				p.retune(limit.Compile(p.rule().Rule, clients))
			}
		}
	}

	// Doors stand in only where there is no other client.
	takesPart := func(s *session) bool { return !s.away && (!s.door || plain == 0) }
	free, takers := 1.0, 0
	for _, s := range b.sessions {
		if s.away {
			free -= s.even.fraction
		} else if takesPart(s) {
			takers++
		}
	}
	free = max(free, 0)
	offset := 1 - free
	for _, s := range b.sessions {
		next := s.even
		next.clients, next.sessions = b.clients, len(b.sessions)
		if !s.away && !b.sharesStand() {
			next.fraction, next.offset = 0, offset
			if takesPart(s) {
				next.fraction = free / float64(takers)
			}
			offset += next.fraction
		}
		if next != s.even {
			if s.even = next; s.stream != nil {
				if s.stream.even = true; len(b.sessions) <= smallFleet {
					s.stream.wake()
				}
			}
		}
	}
}
