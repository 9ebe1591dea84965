package sentineldoor

import (
	"context"
	"math"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/server/door"
)

// decide answers a flow or parameter request from the rule with its flowId.
func decide(ctx context.Context, node door.Node, req request) response {
	namespace, rule, ok := node.FlowRule(req.flowID, req.kind == kindParam)
	if !ok {
		return req.answer(statusNoRule)
	}
	ctl, ok := node.Controller(namespace)
	if !ok {
		return req.answer(statusNoRule)
	}
	d := ctl.ReserveRule(ctx, flow.RuleRequest{Rule: rule, Keys: req.keys, Count: int(req.count), Priority: req.priority})
	switch {
	case d.Reason == flow.ReasonInvalid:
		// Too many values, or a rule that the node knows of a moment before
		// its controller does.
		return req.answer(statusFail)
	case !d.Allowed:
		// Also when a strict rule could not be committed in time: on FAIL the
		// client would decide for itself, and could spend what is not there.
		return req.answer(statusBlocked)
	case d.Rule != "" && d.Limit().Window == 0:
		// The client never releases a slot, so it gets none. This status makes
		// it count its own threads against its copy of the rule.
		d.Cancel()
		door.AlertOnSlot(node, namespace, "Sentinel's client", rule)
		return req.answer(statusNoRule)
	case d.Wait > 0 && req.kind == kindParam:
		// For a parameter rule the client would not wait, but fall back.
		d.Cancel()
		return req.answer(statusBlocked)
	}
	door.Release(&d)

	out := req.answer(statusOK)
	switch {
	case d.Wait > 0:
		out.status, out.waitMs = statusShouldWait, clamp(door.Millis(d.Wait))
	case len(req.keys) > 1:
		out.number = -1
	default:
		out.number = clamp(d.Remaining)
	}
	return out
}

func clamp(n int64) int32 { return int32(min(n, math.MaxInt32)) }
