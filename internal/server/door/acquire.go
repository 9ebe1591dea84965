package door

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/server/door/ticket"
	"github.com/sluice/sluice/internal/tokens"
)

// Acquire decides a call, and returns with the answer the decision that it
// describes. It never sleeps for a rule that queues: the caller does the
// waiting. An error means that nothing was charged.
func (l *Limiter) Acquire(ctx context.Context, in *api.AcquireRequest) (*api.AcquireResponse, flow.Decision, error) {
	var room [1]flow.Request
	c, err := readCall(in, room[:0])
	if err == nil && in.Id != "" {
		err = errors.New("id is only for a charge")
	}
	if err != nil {
		return nil, flow.Decision{}, invalid(err)
	}
	ctl, err := l.controller(ctx, c.namespace)
	if err != nil {
		return nil, flow.Decision{}, err
	}

	decisions := decide(ctx, ctl, c, in)
	if i := slices.IndexFunc(decisions, func(d flow.Decision) bool { return d.Reason == flow.ReasonInvalid }); i >= 0 {
		// Only the rules can tell such a mistake as an unknown time zone, and a decision has no room for its cause.
		_, cause := tokens.Inside(ctl).Charges(ctx, c.requests[i])
		return nil, flow.Decision{}, invalid(cmp.Or(cause, flow.ErrInvalid))
	}
	deciding := decisive(decisions)
	if l.lags(ctl) {
		deciding.Source = flow.SourceFallback
	}
	out := respond(&deciding)
	if len(in.Requests) > 0 {
		for _, d := range decisions {
			if d.Allowed && !deciding.Allowed { // a peek judges each by itself
				d.Allowed, d.Reason, d.Wait, d.RetryAfter = false, flow.ReasonTogether, 0, deciding.RetryAfter
			}
			out.Decisions = append(out.Decisions, respond(&d))
		}
	}
	if out.Allowed && !in.Peek {
		if out.Ticket, err = l.admit(ctx, ctl, c, in, decisions); err != nil {
			for _, d := range slices.Backward(decisions) {
				d.Cancel()
			}
			return nil, flow.Decision{}, err
		}
	}
	return out, deciding, nil
}

func decide(ctx context.Context, ctl *flow.Controller, c call, in *api.AcquireRequest) []flow.Decision {
	if c.ttl == 0 {
		ctx = tokens.WithManner(ctx, tokens.Manner{CheckSlots: true})
	}
	switch {
	case in.Peek:
		decisions := make([]flow.Decision, len(c.requests))
		for i, req := range c.requests {
			decisions[i] = ctl.Peek(ctx, req)
		}
		return decisions
	case len(in.Requests) > 0:
		return ctl.TryAll(ctx, c.requests)
	}
	return []flow.Decision{ctl.Reserve(ctx, c.requests[0])}
}

// decisive returns the decision that speaks for all: the refusal that holds out
// longest, or else the admission with the fewest tokens left.
func decisive(decisions []flow.Decision) flow.Decision {
	chosen := decisions[0]
	source := chosen.Source
	for _, d := range decisions[1:] {
		if outranks(&d, &chosen) {
			chosen = d
		}
		source = max(source, d.Source)
	}
	chosen.Source = source
	return chosen
}

func outranks(a, b *flow.Decision) bool {
	if severity(a) != severity(b) {
		return severity(a) > severity(b)
	}
	if a.Allowed {
		return uint64(a.Remaining) < uint64(b.Remaining) // unknown, which is -1, is then the most
	}
	return a.RetryAfter > b.RetryAfter
}

func severity(d *flow.Decision) int {
	switch {
	case d.Allowed:
		return 0
	case d.Reason == flow.ReasonTogether:
		return 1
	case d.Reason == flow.ReasonTooLarge, d.Reason == flow.ReasonAccess:
		return 3
	}
	return 2
}

func respond(d *flow.Decision) *api.AcquireResponse {
	out := &api.AcquireResponse{
		Allowed:      d.Allowed,
		WaitMs:       Millis(d.Wait),
		Remaining:    d.Remaining,
		RetryAfterMs: Millis(d.RetryAfter),
		Rule:         d.Rule,
		Source:       d.Source.String(),
	}
	if !d.Allowed {
		out.Reason = d.Reason.String()
	}
	return out
}

// admit takes charge of admitted decisions. It ends them at once unless a ticket
// holds them. After an error they are still the caller's.
func (l *Limiter) admit(ctx context.Context, ctl *flow.Controller, c call, in *api.AcquireRequest, decisions []flow.Decision) (sealed string, err error) {
	var receipt []tokens.Item
	for i := range decisions {
		receipt = append(receipt, tokens.Inside(ctl).Receipt(decisions[i])...)
	}
	admission := ticket.Admission{Decisions: decisions}
	admission.Slots = c.ttl > 0 && slices.ContainsFunc(receipt, func(item tokens.Item) bool { return item.Slots })
	hasCosts := slices.ContainsFunc(c.requests, func(req flow.Request) bool { return req.Costs != nil })
	if !admission.Slots && !hasCosts && (in.Ttl == nil || c.ttl == 0) {
		admission.End(tokens.ErrNoOutcome)
		return "", nil
	}
	t := ticket.New(c.namespace, l.node.Addr(), l.node.Now())
	t.Add(receipt)
	t.Held = c.ttl > 0
	if hasCosts && t.Held && l.node.Leads() {
		commitEstimates(ctx, ctl, t)
	}
	if err := ctx.Err(); err != nil {
		// The caller has gone, and could never end its ticket.
		return "", status.FromContextError(err).Err()
	}

	secret := l.node.Secret()
	if secret == nil {
		secret, t.SelfSigned = l.ownSecret, true
	}
	if sealed, err = t.Seal(secret); err != nil {
		return "", invalid(err)
	}
	switch {
	case t.Held && l.tickets.Hold(t, admission, decisions[0].Wait, c.ttl):
	case admission.Slots:
		return "", status.Errorf(codes.ResourceExhausted, "this node can hold no more tickets with slots; the limit is %d", ticket.MaxOpen)
	default:
		// The ticket settles without the node, so a full table refuses nobody.
		l.tickets.Note(t)
		admission.End(tokens.ErrNoOutcome)
	}
	return sealed, nil
}

// commitEstimates waits until a checkpoint holds what a ticket was charged. A settlement
// records only the difference, so it would lose the true cost if the estimate died with
// the leader. A follower need not wait, since it tells the next leader what it was granted.
func commitEstimates(ctx context.Context, ctl *flow.Controller, t *ticket.Ticket) {
	if _, unchanged := t.Changes(ticket.Settlement{}); len(unchanged) > 0 {
		ctx, cancel := context.WithTimeout(ctx, estimatePatience)
		defer cancel()
		_ = tokens.Inside(ctl).Record(unchanged, "")(ctx) // the admission stands either way
	}
}

// Unlimited returns the decision for a request in a namespace with no rules.
func Unlimited() flow.Decision {
	return flow.Decision{Allowed: true, Source: flow.SourceLocal, Remaining: -1}
}
