package flow

import (
	"context"
	"errors"
	"fmt"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
)

// Settle replaces an admitted request's estimates with its true costs, by unit, and
// charges or refunds the difference. The name "count" stands for the request's count.
// A true cost is always recorded, even if it leaves a budget in debt.
//
// Settle works before or after Done, and does not wait for a server. Each unit is
// settled once, and one that is left out keeps its estimate. It does nothing on a refusal.
//
// A unit can always be settled. To settle "count" after Acquire or Try, give the request
// Costs, even empty ones; without them it may be an error, as a cost out of range is.
// After an error, which wraps [ErrInvalid], nothing is settled.
func (d Decision) Settle(costs map[string]int64) error {
	if err := checkAmounts("cost", costs); err != nil || !d.Allowed {
		return err
	}
	if d.ticket != nil && d.ticket.claims != nil {
		d.ticket.settle(costs)
		return nil
	}
	if _, counts := costs[countUnit]; counts && d.Rule != "" {
		return fmt.Errorf(`%w: to settle a count, ask with Costs, such as {"count": estimate}`, ErrInvalid)
	}
	return nil
}

func (t *ticket) settle(costs map[string]int64) {
	var changes []tokens.Change
	t.mu.Lock()
	for i := range t.claims {
		c := &t.claims[i]
		cost, given := costs[c.unit()]
		if !given || c.settled || !c.billed() || c.Rule.Params.Slots() {
			continue
		}
		c.settled = true
		change := c.change()
		if t.cancelled {
			change.Count = 0 // the estimate has been refunded
		}
		if change.Count = cost - change.Count; change.Count != 0 {
			changes = append(changes, change)
		}
	}
	t.mu.Unlock()
	inside{t.controller}.Record(changes, "")
}

// billed reports that a true cost goes to the claim's budget: the claim was charged, or
// was admitted with no estimate.
func (c *claim) billed() bool { return c.counts && (c.Charged || (c.OK && c.Count == 0)) }

// change is the claim as it was charged.
func (c *claim) change() tokens.Change {
	change := tokens.Change{Rule: c.Rule.ID, Key: c.Key, Terms: c.Terms, Count: c.Count, Stamp: c.Stamp}
	if !c.rule.cluster && c.Charged {
		change.Stamp = max(c.At, 1) // 0 means none, and is an instant of a replay
	}
	return change
}

// Charge records the costs of a request with no decision, in full, even if that leaves
// a budget in debt. Concurrency rules take no part. In a request with Costs, a Count of 0
// charges nothing to the rules that have no unit.
//
// It waits until the leader has committed the charge, or ctx ends, or the leader is
// found to be away. In each case the charge is kept and counts once, so none is an error.
// After an error nothing is charged: it wraps [ErrInvalid], or [ErrNoLeader] if the
// cluster's rules have never arrived.
func (c *Controller) Charge(ctx context.Context, req Request) error { return c.record(ctx, &req, 1) }

// Refund is the opposite of [Controller.Charge]. It takes back the newest tokens that
// still count, and never more than those.
func (c *Controller) Refund(ctx context.Context, req Request) error { return c.record(ctx, &req, -1) }

func (c *Controller) record(ctx context.Context, req *Request, sign int64) error {
	changes, err := c.charges(ctx, req)
	if err != nil {
		return err
	}
	for i := range changes {
		changes[i].Count *= sign
	}
	if wait := (inside{c}).Record(changes, ""); ctx.Err() == nil {
		_ = wait(ctx) // the changes are kept whatever it says
	}
	return nil
}

func (c *Controller) charges(ctx context.Context, req *Request) (changes []tokens.Change, err error) {
	usual := int64(1)
	if len(req.Costs) > 0 {
		usual = 0
	}
	claims, err := c.claimsOf(ctx, req, usual)
	for i := range claims {
		if cl := &claims[i]; cl.counts && cl.Count > 0 && !cl.Rule.Params.Slots() {
			changes = append(changes, cl.change())
		}
	}
	return changes, err
}

// claimsOf returns the claims of a request that is not being decided. Usual is the
// count of one that gives none.
func (c *Controller) claimsOf(ctx context.Context, req *Request, usual int64) ([]claim, error) {
	count, err := req.count(usual)
	if err != nil {
		return nil, err
	}
	x := c.awaitRules(ctx)
	if x.provisional && len(x.rules) == 0 {
		return nil, errNoRulesYet
	}
	s := x.selected(req.Resource)
	claims, err := s.appendClaims(nil, req, count)
	if err != nil {
		return nil, err
	}
	return claims, nil
}

var errNoRulesYet = fmt.Errorf("the rules have not arrived: %w", ErrNoLeader)

func (in inside) Charges(ctx context.Context, request any) ([]tokens.Change, error) {
	req, ok := request.(Request)
	if !ok {
		return nil, errors.New("flow: Charges needs a Request")
	}
	return in.charges(ctx, &req)
}

func (in inside) Receipt(decision any) (items []tokens.Item) {
	d, _ := decision.(Decision)
	if d.ticket == nil {
		return nil
	}
	d.ticket.mu.Lock()
	defer d.ticket.mu.Unlock()
	for i := range d.ticket.claims {
		c := &d.ticket.claims[i]
		if slots := c.Rule.Params.Slots(); c.billed() && (c.Count > 0 || !slots) {
			items = append(items, tokens.Item{Change: c.change(), Name: c.Rule.Name, Unit: c.Rule.Unit, Slots: slots, Local: !c.rule.cluster})
		}
	}
	return items
}

func (in inside) Record(changes []tokens.Change, once string) (wait func(context.Context) error) {
	x := in.current.Load()
	var remote []tokens.Change
	for _, change := range changes {
		// A rule that is not known here may be known to the leader.
		if r := x.byID[change.Rule]; r == nil || r.cluster {
			remote = append(remote, change)
		} else {
			in.recordLocal(r, change)
		}
	}
	if keeper := in.keeper(); keeper != nil && (len(remote) > 0 || once != "") {
		return keeper.Record(remote, once)
	}
	return func(context.Context) error { return nil }
}

func (c *Controller) recordLocal(r *rule, change tokens.Change) {
	if r.Params.Slots() {
		return // only the end of a call frees its slots
	}
	c.withBudget(r, change.Key, change.Terms, false, func(b *limit.Budget, p *limit.Params, now int64) {
		switch {
		case change.Count > 0:
			b.Charge(p, now, now, change.Count)
		case change.Stamp == 0:
			b.Refund(p, now, now, -change.Count)
		default:
			b.Refund(p, now, change.Stamp, -change.Count)
		}
	})
}

// keeper is nil if no cluster feeds the controller.
func (c *Controller) keeper() tokens.Keeper {
	keeper, _ := c.wiring.Source.(tokens.Keeper)
	return keeper
}
