package door

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/server/input"
	"github.com/sluice/sluice/rules"
)

// Limits on the body of an acquire call.
const (
	maxValue    = 16 << 10 // bytes in the value of a label
	maxRequests = 64
	maxUnits    = 32 // entries in costs, and in limits
	maxID       = 128

	defaultTTL = 5 * time.Minute
	maxTTL     = time.Hour
)

// call is the checked body of an acquire, a charge or a usage call.
type call struct {
	namespace string
	requests  []flow.Request
	ttl       time.Duration
}

// readCall appends the requests to room, which spares a lone one an allocation.
func readCall(in *api.AcquireRequest, room []flow.Request) (call, error) {
	c := call{namespace: cmp.Or(in.Namespace, rules.DefaultNamespace), requests: room}
	var err error
	if c.ttl, err = readTTL(in.Ttl, defaultTTL); err != nil {
		return call{}, err
	}
	if err := input.CheckText("id", in.Id, maxID); err != nil {
		return call{}, err
	}
	if len(in.Requests) == 0 {
		req, err := readRequest(c.namespace, in)
		c.requests = append(c.requests, req)
		return c, err
	}
	if in.Resource != "" || in.Count != 0 || in.Priority || len(in.Labels)+len(in.Costs)+len(in.Limits) > 0 {
		return call{}, errors.New("with requests, give resource, labels, count, costs, limits and priority in each of them")
	}
	if len(in.Requests) > maxRequests {
		return call{}, fmt.Errorf("%d requests; the limit is %d", len(in.Requests), maxRequests)
	}
	for i, member := range in.Requests {
		req, err := readMember(c.namespace, member)
		if err != nil {
			return call{}, fmt.Errorf("requests[%d]: %w", i, err)
		}
		c.requests = append(c.requests, req)
	}
	return c, nil
}

func readMember(namespace string, in *api.AcquireRequest) (flow.Request, error) {
	if in.Peek || in.Ttl != nil || in.Id != "" || len(in.Requests) > 0 {
		return flow.Request{}, errors.New("peek, ttl, id and requests are for the whole call")
	}
	if in.Namespace != "" && in.Namespace != namespace {
		return flow.Request{}, fmt.Errorf("the namespace is %.64q, and that of the call %.64q", in.Namespace, namespace)
	}
	return readRequest(namespace, in)
}

func readRequest(namespace string, in *api.AcquireRequest) (flow.Request, error) {
	req := flow.Request{
		Resource: in.Resource, Labels: in.Labels, Costs: in.Costs, Limits: in.Limits, Priority: in.Priority,
		Count: int(max(math.MinInt, min(in.Count, math.MaxInt))),
	}
	if err := cmp.Or(Check(namespace, req), checkCounts("costs", req.Costs), checkCounts("limits", req.Limits)); err != nil {
		return flow.Request{}, err
	}
	for name, value := range req.Labels {
		if err := input.CheckText("the value", value, maxValue); err != nil {
			return flow.Request{}, fmt.Errorf("label %q: %w", name, err)
		}
	}
	return req, nil
}

// checkCounts checks costs by unit, or limits by rule.
func checkCounts(field string, counts map[string]int64) error {
	if len(counts) > maxUnits {
		return fmt.Errorf("%s has %d entries; the limit is %d", field, len(counts), maxUnits)
	}
	for name, count := range counts {
		if name == "" {
			return fmt.Errorf("a name in %s is empty", field)
		}
		if err := input.CheckText("a name", name, MaxName); err != nil {
			return fmt.Errorf("%s: %w", field, err)
		}
		if count < 0 || count > limit.MaxCount {
			return fmt.Errorf("%s: %q is %d; it must be 0 to %d", field, name, count, int64(limit.MaxCount))
		}
	}
	return nil
}

func readTTL(given *durationpb.Duration, absent time.Duration) (time.Duration, error) {
	if given == nil {
		return absent, nil
	}
	ttl := given.AsDuration()
	if ttl < 0 || ttl > maxTTL {
		return 0, fmt.Errorf("ttl is %v; it must be 0s to 1h", ttl)
	}
	return ttl, nil
}
