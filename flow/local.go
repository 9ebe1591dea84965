package flow

import (
	"sync"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
)

// ruleState is what a rule keeps through its edits: its counts and, unless the
// token source decides it, its budgets.
type ruleState struct {
	tokens.Meter
	top    topKeys
	clock  func() int64
	serial uint64 // states are locked in this order

	mu       sync.Mutex
	local    bool // the gate is ours, not the token source's
	budgets  limit.Budgets
	now      int64 // the latest instant seen; a caller may bring an older one
	openedAt int64 // when the gate was opened
	sweptAt  int64
}

const (
	// Idle keys are dropped as new ones come, and besides this many at a time,
	// this often, while the rule is in use.
	sweepKeys     = 256
	sweepInterval = 10e6
)

func newRuleState(r *limit.Rule, serial uint64, clock func() int64, now int64) *ruleState {
	return &ruleState{clock: clock, serial: serial, budgets: limit.NewBudgets(r, now), now: now}
}

func (s *ruleState) retune(r *limit.Rule, now int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.local {
		s.settleLocked(now)
	}
	s.budgets.Rule = r
}

// lock brings the budgets up to date and returns the instant to use with them.
func (s *ruleState) lock(now int64) int64 {
	s.mu.Lock()
	s.local = true
	s.settleLocked(now)
	return s.now
}

func (s *ruleState) settleLocked(now int64) {
	if taken, _ := s.Shut(); taken > 0 {
		l, _ := s.budgets.Open("", s.now)
		l.Spend(s.budgets.Rule.Params, s.openedAt, taken, 0)
	}
	s.now = max(s.now, now)
	if s.budgets.Rule.Keyed() && s.now-s.sweptAt >= sweepInterval {
		s.sweptAt = s.now
		s.budgets.Sweep(s.now, sweepKeys)
	}
}

// armLocked lets the gate decide, until the present bucket ends, what is certain
// after the given verdict.
func (s *ruleState) armLocked(v limit.Verdict, count int64) {
	p := s.budgets.Rule.Params
	if !p.Gated() {
		return
	}
	end := p.Date(s.now) + p.Grain
	switch {
	case v.OK && v.Remaining > 0:
		s.openedAt = s.now
		s.Gate.Open(v.Remaining, 0, end)
	case !v.OK && !v.Late && v.Remaining == 0 && count == 1:
		s.Gate.Bar(count, s.now+v.RetryAfter, s.now+v.RetryAfter)
	}
}

// claim is one rule's part in a request.
type claim struct {
	tokens.Claim
	rule    *rule
	limiter limit.Limiter
	checks  bool // the rule judges the request
	counts  bool // the rule is charged for it
}

// decideLocal checks the claims and, if spend is set and none refuses, charges
// them, all at one instant. They must be in the order of their states' serials.
func decideLocal(claims []claim, now int64, ask limit.Ask, patience int64, spend, arm bool) bool {
	admitted := true
	for i := range claims {
		c, s := &claims[i], claims[i].rule.state
		if i == 0 || claims[i-1].rule.state != s {
			s.lock(now)
		}
		c.limiter, c.Key = s.budgets.Open(c.Key, s.now)
		c.Verdict = limit.Verdict{OK: true}
		if c.checks {
			c.Verdict = c.limiter.Check(s.budgets.Rule.For(c.Key, ""), s.now, ask)
			if !c.Rule.Shadow {
				c.Verdict = c.Within(patience)
			}
		}
		admitted = admitted && !c.Vetoes()
	}
	for i := range claims {
		c, s := &claims[i], claims[i].rule.state
		last := i == len(claims)-1 || claims[i+1].rule.state != s
		if admitted && spend && c.OK && c.counts {
			if !last || (i > 0 && claims[i-1].rule.state == s) {
				// Opening another key of the same rule may have swept this one away.
				c.limiter, c.Key = s.budgets.Open(c.Key, s.now)
			}
			if p := s.budgets.Rule.For(c.Key, ""); c.checks {
				c.limiter.Spend(p, s.now, ask.Count, c.Wait)
			} else {
				// Nothing limits a related resource, and its debt must not outlast the window.
				c.limiter.Carry(p, s.now, s.now, ask.Count)
			}
			c.Charged, c.At = true, s.now+c.Wait
		}
		if arm {
			s.armLocked(c.Verdict, ask.Count)
		}
		if last {
			s.mu.Unlock()
		}
	}
	return admitted
}

// refund returns the tokens, or frees the slots, of a charged local claim.
func (s *ruleState) refund(c *tokens.Claim, count, now int64) {
	now = s.lock(now)
	defer s.mu.Unlock()
	if l := s.budgets.Find(c.Key, now); l != nil {
		l.Refund(s.budgets.Rule.For(c.Key, ""), now, c.At, count)
	}
}
