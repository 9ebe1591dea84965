package ledger

import (
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/wire"
)

// grants says which of a client's last 64 asks the leader granted with no wait.
//
// A checkpoint can reach the stand-in before a slow leader's answer reaches the client.
// The call would then be refused there for the very token that it was given, so
// checkpoints carry this too.
type grants struct {
	last uint64 // the highest id
	bits uint64 // bit n is for the id n below that
}

func (g *grants) note(answer *wire.Answer) {
	id := answer.GetId()
	if id > g.last {
		g.last, g.bits = id, g.bits<<(id-g.last)
	}
	if answer.GetCharged() && answer.GetWait() == 0 {
		g.bits |= 1 << (g.last - id)
	}
}

func (g *grants) has(id uint64) bool { return id <= g.last && g.bits>>(g.last-id)&1 == 1 }

// replicated reports that the replica has the leader's grant of the ask that another repeats.
func (s *StandIn) replicated(g *guest, repeats uint64) bool {
	if repeats == 0 {
		return false
	}
	stored := s.store.Client(g.id)
	granted := grants{stored.GetLastAsk(), stored.GetGranted()}
	return granted.has(repeats - 1)
}

// repeat answers a claim whose grant the replica has, and reports whether it did. It
// charges nothing: the client logs the tokens itself, and gives the leader's back.
func (s *StandIn) repeat(g *guest, c *claim) bool {
	if !s.replicated(g, c.ask.GetRepeats()) || !c.rule.spec().Durable || c.rule.spec().Params.Slots() {
		return false
	}
	s.desk.with(c.rule, c.key, limit.Terms(c.ask.GetTerms()), s.now, func(b *limit.Budget, p *limit.Params, now int64) {
		c.answer.Ok, c.answer.Remaining = true, max(b.Usage(p, now).Remaining, 0)
	})
	return true
}
