package ledger

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/wire"
)

// maxCallers bounds what one door can add to the count for per_node.
const maxCallers = 1 << 16

// pending is an entry that is to be applied.
type pending struct {
	rule  *rule
	entry *wire.Entry
}

// Receive applies a client's message, of which it keeps nothing. The owner calls
// Next afterwards, and ends the stream if there is an error.
//
// What concerns only the budgets of keys is done without the ledger's lock, so
// that the streams of several clients are served side by side.
func (st *Stream) Receive(now int64, m *wire.ClientMessage) error {
	l, s := st.ledger, st.session
	l.cut.RLock()
	defer l.cut.RUnlock()
	l.lock(now)
	if ignored, err := st.admit(m); ignored || err != nil {
		l.mu.Unlock()
		return err
	}
	n, rules := s.namespace, s.namespace.rules
	client := lessee{session: s, clients: len(n.sessions), promises: &l.promises}
	st.plain = l.enterAll(s, n, m, st.plain[:0])
	err := st.hear(m)
	now = l.now
	l.mu.Unlock()

	st.desk.enterPlain(st.plain, now)
	if err != nil {
		return err
	}
	st.decided = st.decided[:0]
	others, durable := false, false
	for call, rest := []*wire.Ask(nil), m.GetAsks(); len(rest) > 0; {
		if call, rest = nextCall(rest); plainCall(rules, call) {
			st.begin(rules, call, &client)
			st.desk.decide(now)
			durable = durable || st.desk.durable()
		} else {
			others = true
		}
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if durable {
		l.markCounted(s)
	}
	if st.err != nil {
		return st.err
	}
	for call, rest := []*wire.Ask(nil), m.GetAsks(); others && len(rest) > 0; {
		if call, rest = nextCall(rest); !plainCall(rules, call) {
			st.answerLocked(call, &client)
		}
	}
	for _, answer := range st.decided {
		s.grants.note(answer)
	}
	if len(st.answers) == 0 {
		st.answers, st.decided = st.decided, st.answers
	} else {
		st.answers, st.decided = append(st.answers, st.decided...), nil
	}
	st.acked, st.due = m.GetSeq(), true
	return nil
}

// admit reports a message that is to be ignored, or why it ends the stream.
func (st *Stream) admit(m *wire.ClientMessage) (ignored bool, err error) {
	l, s := st.ledger, st.session
	switch {
	case st.err != nil:
		return false, st.err
	case l.frozen:
		return true, nil // unacknowledged, it will be said again to the next leader
	case !l.serving():
		err = ErrNotServing
	default:
		err = check(m, st.seq, len(st.answers))
	}
	if err != nil {
		s.disconnect(err)
		return false, err
	}
	if st.seq = m.GetSeq(); s.firstSeq == 0 {
		s.firstSeq = st.seq
	}
	s.heardAt, s.freeAt, s.dead = l.now, l.now+l.config.Hold, false
	if m.GetResetSlots() {
		s.slots.release(&l.desk, l.now)
	}
	return false, nil
}

// hear takes what a message says of its client.
func (st *Stream) hear(m *wire.ClientMessage) error {
	l, s := st.ledger, st.session
	if m.GetGoodbye() {
		s.disconnect(ErrGoodbye)
		l.free(s, m.GetMirrored())
		l.urgent.Store(true)
		return ErrGoodbye
	}
	if m.GetCommit() {
		st.awaited = m.GetSeq()
		l.urgent.Store(true)
	}
	s.ackedVersion = max(s.ackedVersion, m.GetSharesVersion())
	s.revision, s.fallback, s.replayed = m.GetRevision(), m.GetFallback(), !m.GetBacklog()
	s.setAway(s.fallback || s.ackedVersion < s.proofVersion)
	if callers := int(min(m.GetCallers(), maxCallers)); callers != s.callers {
		s.callers = callers
		s.namespace.changed()
		l.markClient(s)
	}
	return nil
}

// Report applies the entries that a stand-in brings on behalf of a client.
func (l *Ledger) Report(now int64, namespace string, m *wire.ClientMessage) error {
	if err := check(m, 0, 0); err != nil {
		return err
	}
	l.cut.RLock()
	defer l.cut.RUnlock()
	l.lock(now)
	s, err := l.session(namespace, strings.Clone(m.GetClientId()))
	if err != nil {
		l.mu.Unlock()
		return err
	}
	if s.namespace == nil {
		l.remember(s)
	}
	plain := l.enterAll(s, l.namespace(namespace), m, nil)
	l.markCounted(s) // the stand-in forgets the entries once its replica says so
	now = l.now
	l.mu.Unlock()
	new(desk).enterPlain(plain, now)
	return nil
}

// enterAll applies those entries of a message that the ledger lacks, except the
// plain ones, which it adds to a list.
func (l *Ledger) enterAll(s *session, n *namespace, m *wire.ClientMessage, plain []pending) []pending {
	var last settlement
	durable := false
	for _, e := range m.GetEntries() {
		r := n.rules[e.GetRule()]
		if r == nil || s.granted(e, l.now) || !s.lacks(e, r.checkpointed(e)) || !last.admits(&l.desk, n.once, e, &s.progress, l.now) {
			continue
		}
		durable = durable || r.spec().Durable || e.GetOnce() != ""
		if e.GetTerms() != "" && l.newFormat() != nil {
			e.Terms = "" // the tokens count all the same
		}
		if r.plain() {
			plain = append(plain, pending{r, e})
			continue
		}
		var a *account
		if r.division != nil {
			a = r.division.account(s)
			a.offer(bounded(e.GetOffered()))
		}
		at, change := l.desk.enter(r, e, l.now, &s.slots)
		a.hear(e.GetSeq(), at, change)
	}
	if s.advance(m); durable {
		l.markCounted(s)
	}
	return plain
}

func (d *desk) enterPlain(entries []pending, now int64) {
	for _, p := range entries {
		d.enter(p.rule, p.entry, now, nil)
	}
}

// plainCall reports a call that needs nothing but the budgets of its keys.
func plainCall(rules map[uint64]*rule, call []*wire.Ask) bool {
	for _, ask := range call {
		if r := rules[ask.GetRule()]; (r != nil && !r.plain()) || ask.GetAdjustment() != nil {
			return false
		}
	}
	return true
}

// begin makes the claims of a call.
func (st *Stream) begin(rules map[uint64]*rule, call []*wire.Ask, client *lessee) {
	d := &st.desk
	claims := d.begin(call, func(id uint64) *rule { return rules[id] }, &st.decided, &st.session.slots)
	for i := range claims {
		claims[i].lessee = client
	}
	if !slices.ContainsFunc(call, needsNewFormat) {
		return
	}
	if err := st.ledger.newFormat(); err != nil {
		for i := range claims {
			claims[i].answer.Error = err.Error()
		}
		d.call = claims[:0]
	}
}

func needsNewFormat(ask *wire.Ask) bool {
	return ask.GetAdjustment() != nil || (ask.GetTerms() != "" && !ask.GetPeek())
}

// answerLocked answers a call that involves shares, slots or a commit.
func (st *Stream) answerLocked(call []*wire.Ask, client *lessee) {
	l, s, d := st.ledger, st.session, &st.desk
	first := len(st.decided)
	st.begin(s.namespace.rules, call, client)
	if len(d.call) > 0 && d.call[0].ask.GetAdjustment() != nil {
		st.postpone(first, l.adjust(s.namespace, d))
		return
	}
	for i := range d.call {
		if c := &d.call[i]; c.rule.division != nil {
			c.account = c.rule.division.account(s)
			c.account.offer(bounded(c.ask.GetOffered()))
		}
	}
	if d.decide(l.now); d.durable() {
		l.markCounted(s)
	}
	for i := range d.call {
		// A refusal waits too: the tokens that cause it might yet be lost.
		if r := d.call[i].rule; r.spec().Strict && (r.budgets.Changed() || r.cutIn > l.committed) {
			st.postpone(first, 0)
			return
		}
	}
}

// postpone keeps the answers from a given one on until the next checkpoint is
// committed and an instant has come.
func (st *Stream) postpone(first int, notBefore int64) {
	l := st.ledger
	l.postponed = append(l.postponed, postponed{st, slices.Clone(st.decided[first:]), l.built + 1, notBefore})
	l.urgent.Store(true)
	clear(st.decided[first:])
	st.decided = st.decided[:first]
}

// durable reports that the last call changed a budget that is checkpointed.
func (d *desk) durable() bool {
	for i := range d.call {
		if a := d.call[i].answer; (a.Charged || a.Banned || a.Lease != nil) && d.call[i].rule.spec().Durable {
			return true
		}
	}
	return false
}
