package envoydoor

import (
	"math"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/rules"
)

// describe fills in what Envoy makes its X-RateLimit headers from.
func describe(d *flow.Decision) *rlsv3.RateLimitResponse_DescriptorStatus {
	out := &rlsv3.RateLimitResponse_DescriptorStatus{Code: rlsv3.RateLimitResponse_OK}
	reset := d.Reset()
	if !d.Allowed && d.Reason != flow.ReasonTogether {
		out.Code, reset = rlsv3.RateLimitResponse_OVER_LIMIT, d.RetryAfter
	}
	limit := d.Limit()
	if limit.Window == 0 {
		return out
	}
	out.CurrentLimit = perUnit(limit)
	out.CurrentLimit.Name = d.Rule
	out.LimitRemaining = uint32(max(0, min(d.Remaining, math.MaxUint32)))
	// Envoy prints only the whole seconds, so round up for it.
	out.DurationUntilReset = &durationpb.Duration{Seconds: int64(math.Ceil(reset.Seconds()))}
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
