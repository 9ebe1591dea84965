package flow

import (
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/internal/keys"
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
)

// ruleState is what a rule keeps through its edits: its counts and, unless the
// token source decides it, its budgets.
type ruleState struct {
	tokens.Meter
	traffic
	serial uint64 // single budgets are locked in this order, and before any key

	// A local rule has one of these.
	single  *single
	keyed   *keys.Budgets
	sweptAt atomic.Int64
}

// single is the one budget of a local rule without `per`. It owns the rule's gate.
type single struct {
	mu        sync.Mutex
	rule      *limit.Rule
	budget    limit.Budget
	now       int64 // the latest instant seen; a caller may bring an older one
	openUntil int64 // when the gate closes by itself
}

const (
	// Idle keys are dropped as new ones come, and besides this many at a time,
	// this often, while the rule is in use.
	sweepKeys     = 256
	sweepInterval = 10e6

	// longestOpen is the most that a gate stays open. Tokens that pass it are dated
	// when it shuts, so this is also the most by which they expire late.
	longestOpen = 1e9
)

func newRuleState(r *rule, serial uint64, clock func() int64, now int64) *ruleState {
	s := &ruleState{serial: serial}
	s.begin(r.Keyed(), clock)
	s.OnShadowRefusal = s.lateRefusal
	switch {
	case r.cluster:
	case r.Keyed():
		s.keyed = keys.NewBudgets(r.Rule, now, nil)
	default:
		s.single = &single{rule: r.Rule, now: now}
		s.single.budget.Renew(r.Params, now)
	}
	return s
}

func (s *ruleState) retune(r *limit.Rule, now int64) {
	if s.keyed != nil {
		s.keyed.SetRule(r)
	}
	if s.single != nil {
		s.lock(now)
		s.single.rule = r
		s.single.mu.Unlock()
	}
}

// lock locks the single budget, charges it with what passed the gate, and returns
// the instant to use with it.
func (s *ruleState) lock(now int64) int64 {
	one := s.single
	one.mu.Lock()
	one.now = max(one.now, now)
	if taken, _ := s.Shut(); taken > 0 {
		// They are dated late, so that no edit of the window can free them early.
		one.budget.Spend(one.rule.Params, min(one.now, one.openUntil-1), taken, 0)
	}
	return one.now
}

// armLocked lets later callers do without the lock. After an admission it opens the gate
// with the tokens that are left, until the present bucket ends. After a refusal that
// leaves none, it bars the gate until a retry would fit.
func (s *ruleState) armLocked(c *claim) {
	p, now := c.params, s.single.now
	left := c.Remaining
	if !c.Charged {
		left += c.Count
	}
	switch {
	case !p.Gated():
	case c.OK && c.Wait == 0 && left > 0:
		s.single.openUntil = min(p.Date(now)+p.Grain, now+longestOpen)
		s.Gate.Open(left, 0, s.single.openUntil)
	case !c.OK && !c.Late && !c.Blocked && !c.Never && c.Remaining == 0 && c.Count == 1:
		s.Gate.Bar(1, now+c.RetryAfter, now+c.RetryAfter)
	}
}

// sweep drops some idle keys, if that is due.
func (s *ruleState) sweep(now int64) {
	if at := s.sweptAt.Load(); now-at >= sweepInterval && s.sweptAt.CompareAndSwap(at, now) {
		s.keyed.Sweep(now, sweepKeys)
	}
}

// open locks the budgets of local claims, which must be in the order of their states'
// serials, and returns the one instant to use with them all. The Txn is nil if none is keyed.
func (c *Controller) open(claims []claim, now int64, pin bool) (txn *keys.Txn, _ int64) {
	for i := range claims {
		if cl, s := &claims[i], claims[i].rule.state; s.keyed != nil {
			if txn == nil {
				txn, _ = c.txns.Get().(*keys.Txn)
			}
			s.sweep(now)
			if n := txn.Add(s.keyed, cl.Key, cl.Terms); pin {
				txn.Pin(n)
			}
		}
	}
	for i := range claims {
		if s := claims[i].rule.state; s.single != nil && firstOfRule(claims, i) {
			now = s.lock(now)
		}
	}
	if txn != nil {
		now = txn.Open(now)
	}
	n := 0
	for i := range claims {
		cl := &claims[i]
		if one := cl.rule.state.single; one != nil {
			one.now = now
			cl.budget, cl.params = &one.budget, one.rule.For("", cl.Terms)
		} else {
			cl.budget, cl.params = txn.Budget(n)
			n++
		}
	}
	return txn, now
}

// close undoes open.
func (c *Controller) close(claims []claim, txn *keys.Txn) {
	if txn != nil {
		txn.Close()
		c.txns.Put(txn)
	}
	for i := range claims {
		claims[i].budget = nil
		if one := claims[i].rule.state.single; one != nil && firstOfRule(claims, i) {
			one.mu.Unlock()
		}
	}
}

func firstOfRule(claims []claim, i int) bool {
	return i == 0 || claims[i-1].rule.state != claims[i].rule.state
}

// withBudget calls use with one locked budget of a local rule. Pin gives the key a
// budget of its own even past max_keys.
func (c *Controller) withBudget(r *rule, key string, terms limit.Terms, pin bool, use func(b *limit.Budget, p *limit.Params, now int64)) {
	claims := [1]claim{{Claim: tokens.Claim{Rule: r.Rule, Key: key, Terms: terms}, rule: r}}
	txn, now := c.open(claims[:], c.clock(), pin)
	use(claims[0].budget, claims[0].params, now)
	c.close(claims[:], txn)
}

// decideLocal judges local claims at one instant. If none refuses and the verdict is
// final, it charges them too.
func (c *Controller) decideLocal(claims []claim, now int64, how style, patience int64, final bool) bool {
	if len(claims) == 0 {
		return true
	}
	txn, now := c.open(claims, now, false)
	judge := func(i int) bool {
		claims[i].judge(claims[:i], now, how.priority, patience)
		return claims[i].Vetoes()
	}
	charge := func(i int) { claims[i].charge(now) }
	if how.peek || !final {
		charge = nil
	}
	admitted := limit.AllOrNone(len(claims), judge, charge)
	for i := 0; !admitted && !how.peek && i < len(claims); i++ {
		if cl := &claims[i]; cl.Vetoes() {
			cl.Verdict = cl.budget.Refused(cl.params, now, cl.Verdict)
		}
	}
	for i := 0; how.usual && i < len(claims); i++ {
		if s := claims[i].rule.state; s.single != nil {
			s.armLocked(&claims[i])
		}
	}
	c.close(claims, txn)
	return admitted
}

// judge checks a locked claim. It must fit beside the earlier claims of the request
// on the same budget, which keys past max_keys may share.
func (c *claim) judge(earlier []claim, now int64, priority bool, patience int64) {
	if !c.checks {
		c.Verdict = limit.Verdict{OK: true}
		return
	}
	ask := limit.Ask{Count: c.Count, Priority: priority}
	for i := range earlier {
		if earlier[i].budget == c.budget && earlier[i].counts {
			ask.Count += earlier[i].Count
		}
	}
	if c.Rule.Shadow {
		patience = limit.Forever
	}
	c.Verdict = c.budget.CheckWithin(c.params, now, ask, patience)
}

// charge spends a locked claim of an admitted request.
func (c *claim) charge(now int64) {
	switch {
	case !c.OK:
		c.budget.Refused(c.params, now, c.Verdict) // a shadow's ban is followed too
		return
	case !c.counts:
		return
	case c.checks:
		c.budget.Spend(c.params, now, c.Count, c.Wait)
	default:
		// Nothing limits a related resource, and its debt must not outlast the window.
		c.budget.Carry(c.params, now, now, c.Count)
	}
	c.Charged, c.At = true, now+c.Wait
}
