package envoydoor

import (
	"math"
	"slices"
	"strconv"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/descriptor"
	"github.com/sluice/sluice/internal/httpfield"
	"github.com/sluice/sluice/rules"
)

// An outcome is the state of the budget that decided a descriptor.
type outcome struct {
	over bool
	// ownLimit is set if the limit is the descriptor's and not a rule's.
	ownLimit bool

	rule       string
	limit      rules.Limit // zero if no rate applies
	remaining  int64
	reset      time.Duration
	retryAfter int64 // seconds, or 0 if waiting will not help
}

// note takes the outcome from a decision. Envoy cannot wait, so one that queues is over.
func (o *outcome) note(d *flow.Decision) {
	o.over = d.Wait > 0 || !d.Allowed && d.Reason != flow.ReasonTogether
	o.rule, o.limit, o.remaining, o.reset = d.Rule, d.Limit(), d.Remaining, d.Reset()
	if !o.over {
		return
	}
	if retry := max(d.RetryAfter, d.Wait); retry > 0 {
		o.reset = retry
	}
	if after, ok := httpfield.RetryAfter(d); ok {
		o.retryAfter = after
	} else {
		o.retryAfter = int64(math.Ceil(d.Wait.Seconds()))
	}
}

func isUnlimited(l rules.Limit) bool {
	return l.Window == time.Second && l.Count == descriptor.Unlimited
}

// uniformly gives a call and each of its descriptors one code.
func uniformly(in *rlsv3.RateLimitRequest, code rlsv3.RateLimitResponse_Code) *rlsv3.RateLimitResponse {
	each := []*rlsv3.RateLimitResponse_DescriptorStatus{{Code: code}}
	return &rlsv3.RateLimitResponse{OverallCode: code, Statuses: slices.Repeat(each, len(in.GetDescriptors()))}
}

func respond(asks []ask, headers bool) *rlsv3.RateLimitResponse {
	out := &rlsv3.RateLimitResponse{OverallCode: rlsv3.RateLimitResponse_OK}
	var tightest *rlsv3.RateLimitResponse_DescriptorStatus
	for i := range asks {
		s := asks[i].status()
		out.Statuses = append(out.Statuses, s)
		refuses := asks[i].over && !asks[i].isQuota()
		if s.CurrentLimit != nil && (tightest == nil || refuses || s.LimitRemaining < tightest.LimitRemaining) {
			tightest = s
		}
	}
	add := func(name string, value int64) {
		out.ResponseHeadersToAdd = append(out.ResponseHeadersToAdd, &corev3.HeaderValue{Key: name, Value: strconv.FormatInt(value, 10)})
	}
	if headers && tightest != nil {
		add("RateLimit-Limit", int64(tightest.CurrentLimit.RequestsPerUnit))
		add("RateLimit-Remaining", int64(tightest.LimitRemaining))
		add("RateLimit-Reset", tightest.DurationUntilReset.Seconds)
	}
	if refused(asks) {
		out.OverallCode = rlsv3.RateLimitResponse_OVER_LIMIT
		if after := retryAfter(asks); after > 0 {
			add("retry-after", after)
		}
	}
	return out
}

// retryAfter returns the seconds until every limit has room, and one of the quotas.
func retryAfter(asks []ask) int64 {
	var limits int64
	var quotas []int64
	for i := range asks {
		switch a := &asks[i]; {
		case a.over && a.retryAfter == 0: // never
			if !a.isQuota() {
				return 0
			}
		case a.isQuota():
			quotas = append(quotas, a.retryAfter)
		default:
			limits = max(limits, a.retryAfter)
		}
	}
	if len(quotas) == 0 {
		return limits
	}
	return max(limits, slices.Min(quotas))
}

// status fills in what Envoy makes its X-RateLimit headers from.
func (o *outcome) status() *rlsv3.RateLimitResponse_DescriptorStatus {
	out := &rlsv3.RateLimitResponse_DescriptorStatus{Code: rlsv3.RateLimitResponse_OK}
	if o.over {
		out.Code = rlsv3.RateLimitResponse_OVER_LIMIT
	}
	switch {
	case o.limit.Window == 0:
		return out
	case isUnlimited(o.limit):
		out.LimitRemaining = math.MaxUint32
		return out
	case !o.over:
		out.LimitRemaining = uint32(max(0, min(o.remaining, math.MaxUint32)))
	}
	out.CurrentLimit = perUnit(o.limit)
	if !o.ownLimit {
		out.CurrentLimit.Name = descriptor.LimitName(o.rule)
	}
	// Envoy prints only the whole seconds, so round up for it.
	out.DurationUntilReset = &durationpb.Duration{Seconds: int64(math.Ceil(o.reset.Seconds()))}
	return out
}

// perUnit restates a limit in the shortest of Envoy's units that covers the
// window and makes the count whole: 17/30s is 34 a minute. With no such unit
// the count is rounded down.
func perUnit(limit rules.Limit) *rlsv3.RateLimitResponse_RateLimit {
	const day = 24 * time.Hour
	units := [...]struct {
		name   rlsv3.RateLimitResponse_RateLimit_Unit
		length time.Duration
	}{
		{rlsv3.RateLimitResponse_RateLimit_SECOND, time.Second},
		{rlsv3.RateLimitResponse_RateLimit_MINUTE, time.Minute},
		{rlsv3.RateLimitResponse_RateLimit_HOUR, time.Hour},
		{rlsv3.RateLimitResponse_RateLimit_DAY, day},
		{rlsv3.RateLimitResponse_RateLimit_WEEK, 7 * day},
		{rlsv3.RateLimitResponse_RateLimit_MONTH, 30 * day},
		{rlsv3.RateLimitResponse_RateLimit_YEAR, 365 * day},
	}
	var rounded *rlsv3.RateLimitResponse_RateLimit
	for i, unit := range units {
		if unit.length < limit.Window && i < len(units)-1 {
			continue
		}
		count := min(limit.Count*unit.length.Seconds()/limit.Window.Seconds(), math.MaxUint32)
		out := &rlsv3.RateLimitResponse_RateLimit{Unit: unit.name, RequestsPerUnit: uint32(count + 1e-6)}
		if math.Abs(count-float64(out.RequestsPerUnit)) < 1e-6 {
			return out
		}
		if rounded.GetRequestsPerUnit() == 0 {
			rounded = out
		}
		if unit.length >= day {
			break
		}
	}
	return rounded
}
