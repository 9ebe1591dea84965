package door

import (
	"cmp"
	"context"
	"math"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/rules"
)

// maxValue is the most bytes in the value of a label of an acquire call.
const maxValue = 16 << 10

// Acquire decides one request for the HTTP and the gRPC acquire call. It never
// sleeps for a rule that queues: the caller does the waiting. An error is a
// gRPC status, and means that nothing was charged.
func Acquire(ctx context.Context, node Node, in *api.AcquireRequest) (*api.AcquireResponse, flow.Decision, error) {
	namespace := cmp.Or(in.GetNamespace(), rules.DefaultNamespace)
	req := flow.Request{
		Resource: in.GetResource(),
		Labels:   in.GetLabels(),
		Count:    int(max(math.MinInt, min(in.GetCount(), math.MaxInt))),
		Priority: in.GetPriority(),
	}
	if err := Check(namespace, req); err != nil {
		return nil, flow.Decision{}, status.Error(codes.InvalidArgument, err.Error())
	}
	for name, value := range req.Labels {
		if err := checkText("the value", value, maxValue); err != nil {
			return nil, flow.Decision{}, status.Errorf(codes.InvalidArgument, "label %q: %v", name, err)
		}
	}
	if err := auth.Require(ctx, auth.RoleClient, namespace); err != nil {
		return nil, flow.Decision{}, err
	}
	d := Unlimited()
	if ctl, ok := node.Controller(namespace); ok {
		d = ctl.Reserve(ctx, req)
		Release(&d)
	}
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
	return out, d, nil
}

// Answer is an acquire call's response in JSON, as the HTTP door and the command
// line write it. Protobuf's own JSON would put the numbers in quotes.
type Answer struct {
	Allowed      bool   `json:"allowed"`
	WaitMs       int64  `json:"wait_ms"`
	Remaining    int64  `json:"remaining"`
	RetryAfterMs int64  `json:"retry_after_ms"`
	Rule         string `json:"rule"`
	Source       string `json:"source"`
	Reason       string `json:"reason,omitempty"`
}

// AnswerOf returns the JSON form of a response.
func AnswerOf(r *api.AcquireResponse) Answer {
	return Answer{r.Allowed, r.WaitMs, r.Remaining, r.RetryAfterMs, r.Rule, r.Source, r.Reason}
}

// Unlimited returns the decision for a request in a namespace with no rules.
func Unlimited() flow.Decision {
	return flow.Decision{Allowed: true, Source: flow.SourceLocal, Remaining: -1}
}
