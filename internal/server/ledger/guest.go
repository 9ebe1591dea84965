package ledger

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/server/replica"
	"github.com/sluice/sluice/internal/wire"
)

const (
	// reportAfter is how long a client that is still connected has to tell the
	// leader itself.
	reportAfter = 3 * second
	// echoTime is how long a client may take to log a grant and send it back.
	echoTime = second
)

// guest is a stand-in's record of one client, across its streams.
type guest struct {
	id, namespace string
	visit         *Visit // nil while it has no stream

	progress
	log     wire.Log
	granted []ownGrant // by this node, and not yet in the log
	slots   slots

	reportAt int64  // when its log is due at the leader; 0 while the leader has all of it
	reported uint64 // to the present leader
}

// ownGrant is a stand-in's grant, and the ask to the leader that it repeats, if any.
type ownGrant struct {
	wire.Record
	repeats uint64
}

// trim forgets what the replica holds by now.
func (g *guest) trim(store *replica.Store, now int64) {
	g.granted = slices.DeleteFunc(g.granted, func(r ownGrant) bool { return now > r.Until })
	if g.log.Bytes() == 0 {
		return
	}
	g.stored = max(g.stored, store.Counted(g.id))
	if g.log.Trim(now, g.stored); g.log.Last() <= g.stored {
		g.reportAt = 0
	}
}

// Visit is one connection of a client to a stand-in.
type Visit struct {
	standIn *StandIn
	guest   *guest
	seq     uint64
}

// Attach begins a stream with a client's hello, which it keeps, and overwrites m
// with the welcome.
func (s *StandIn) Attach(now int64, hello *wire.Hello, m *wire.ServerMessage) (*Visit, error) {
	s.lock(now)
	defer s.mu.Unlock()
	g, set := s.guests[hello.GetClientId()], s.sets[hello.GetNamespace()]
	switch {
	case set == nil || s.store.Progress().Now < hello.GetNeeds():
		return nil, ErrBehind
	case g != nil && g.namespace != hello.GetNamespace():
		return nil, errNamespace
	case g == nil && len(s.guests) >= MaxClients:
		return nil, ErrFull
	case g == nil:
		g = &guest{id: hello.GetClientId(), namespace: hello.GetNamespace()}
		s.guests[g.id], s.order = g, append(s.order, g)
	}
	g.visit, s.firstVisitAt = &Visit{standIn: s, guest: g}, cmp.Or(s.firstVisitAt, s.now)
	*m = wire.ServerMessage{Welcome: &wire.Welcome{}, Now: s.now, Acked: g.counted}
	return g.visit, nil
}

// Answer applies a client's message, of which it keeps nothing, and overwrites
// answer with the reply. An error ends the stream.
func (v *Visit) Answer(now int64, m *wire.ClientMessage, answer *wire.ServerMessage) error {
	s, g := v.standIn, v.guest
	s.lock(now)
	defer s.mu.Unlock()
	replicaAt := s.store.Progress().Now
	switch err := check(m, v.seq, 0); {
	case err != nil:
		return err
	case g.visit != v:
		return ErrSuperseded
	case replicaAt < m.GetNeeds():
		return ErrBehind
	}
	v.seq = m.GetSeq()
	g.stored = max(g.stored, m.GetDurable(), s.store.Counted(g.id))
	*answer = wire.ServerMessage{Now: s.now, Acked: v.seq, Durable: g.stored, CheckpointAt: replicaAt, Answers: answer.Answers[:0]}
	if m.GetResetSlots() {
		s.releaseSlots(g)
		s.releaseUnlisted(s.views[g.namespace], g.id)
	}
	if view := s.views[g.namespace]; view != nil && m.GetResetSlots() && len(m.GetEntries()) > 0 {
		// A replay begins. What the replica has of it is skipped, so the view cannot wait its turn.
		view.builtAt = 0
	}
	if len(m.GetEntries())+len(m.GetAsks()) > 0 {
		view := s.view(g.namespace)
		s.mirror(view, g, m)
		s.decide(view, g, m, answer)
	}
	return nil
}

// mirror copies the entries of a client's log, and charges the view with them.
func (s *StandIn) mirror(v *view, g *guest, m *wire.ClientMessage) {
	var last settlement
	echoed, counted := uint64(0), g.counted
	for _, e := range m.GetEntries() {
		spec := v.specs[e.GetRule()]
		echoed = max(echoed, e.GetAskedHere())
		if spec == nil || !g.lacks(e, spec.Durable) {
			continue
		}
		if e.GetAskedHere() == 0 {
			s.enter(v, g, e, &g.progress, &last)
		}
		if e.GetSeq() == 0 || e.GetSeq() < counted {
			continue
		}
		counted = e.GetSeq()
		r := wire.NewRecord(spec, e.GetKey(), limit.Terms(e.GetTerms()), e.GetAt(), e.GetCount())
		r.Seq, r.Asked, r.ByLeader, r.Warmth = e.GetSeq(), e.GetAsked(), e.GetAsked() != 0, float32(e.GetWarmth())
		r.Once, r.Cost = e.GetOnce(), e.GetCost()
		r.Until = max(r.Until, r.DebtUntil(spec.For(r.Key, r.Terms)))
		if e.GetBanned() {
			r.Ban(spec)
		}
		if g.log.Append(&r); g.reportAt == 0 {
			g.reportAt = s.now + reportAfter
		}
	}
	g.counted = counted
	g.log.Shrink(wire.LogBytes)
	g.granted = slices.DeleteFunc(g.granted, func(r ownGrant) bool { return r.Asked <= echoed })
}

func (s *StandIn) decide(v *view, g *guest, m *wire.ClientMessage, answer *wire.ServerMessage) {
	gathering := s.gathering()
	rules := func(id uint64) *rule {
		if r := s.rule(v, id); r != nil && !r.spec().Strict && !gathering {
			return r
		}
		return nil
	}
	for call, rest := []*wire.Ask(nil), m.GetAsks(); len(rest) > 0; {
		call, rest = nextCall(rest)
		claims := s.desk.begin(call, rules, &answer.Answers, &g.slots)
		claims = slices.DeleteFunc(claims, func(c claim) bool { return s.repeat(g, &c) })
		s.desk.call = claims
		s.desk.decide(s.now)
		for i := range claims {
			if c := &claims[i]; c.answer.Charged && !c.whole.Slots() {
				r := wire.NewRecord(c.rule.spec(), strings.Clone(c.key), limit.Terms(strings.Clone(c.ask.GetTerms())), c.answer.At, c.count)
				r.Asked, r.Until = m.GetSeq(), s.now+echoTime
				g.granted = append(g.granted, ownGrant{r, c.ask.GetRepeats()})
			}
		}
	}
}

func (s *StandIn) releaseSlots(g *guest) {
	if s.views[g.namespace] != nil {
		g.slots.release(&s.desk, s.now)
	}
	g.slots = slots{}
}

// Detach notes that the stream has ended.
func (v *Visit) Detach(now int64) {
	s, g := v.standIn, v.guest
	s.lock(now)
	defer s.mu.Unlock()
	if g.visit == v {
		g.visit, g.reportAt = nil, min(g.reportAt, s.now)
		s.releaseSlots(g)
	}
}

// Unreported lists the namespaces in which something is due at the leader.
func (s *StandIn) Unreported(now int64) (namespaces []string) {
	s.lock(now)
	defer s.mu.Unlock()
	for _, g := range s.order {
		if g.due(s.now) && !slices.Contains(namespaces, g.namespace) {
			namespaces = append(namespaces, g.namespace)
		}
	}
	return namespaces
}

func (g *guest) due(now int64) bool {
	return g.reportAt != 0 && now >= g.reportAt && g.log.Last() > g.reported
}

// NextReport overwrites m with the next entries that are due at the leader, and
// reports whether there were any. They count as reported until ReportAgain.
func (s *StandIn) NextReport(now int64, namespace string, m *wire.ClientMessage, text *wire.Text) bool {
	s.lock(now)
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.order, func(g *guest) bool { return g.namespace == namespace && g.due(s.now) })
	if i < 0 {
		return false
	}
	g := s.order[i]
	*m = wire.ClientMessage{ClientId: g.id, Backlog: true, Entries: m.Entries[:0]}
	text.Reset()
	for r := range g.log.After(g.reported) {
		if len(m.Entries) >= wire.EntriesPerMessage && r.Seq != g.reported {
			break
		}
		e := wire.Add(&m.Entries)
		r.Fill(e)
		text.Own(e)
		g.reported = r.Seq
	}
	m.Seq = g.reported
	return true
}

// ReportAgain is for a new leader, or a report that may not have arrived.
func (s *StandIn) ReportAgain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range s.order {
		g.reported = 0
	}
}
