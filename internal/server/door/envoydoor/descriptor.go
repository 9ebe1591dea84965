package envoydoor

import (
	"fmt"
	"math"
	"strings"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/server/door"
)

const maxDescriptors = 64

type action int

const (
	spend action = iota
	peek         // a descriptor whose own hits_addend is 0
	skip         // a refund, which must never be charged
)

// ask is what one descriptor wants.
type ask struct {
	request flow.Request
	action  action
}

func readDescriptors(namespace string, in *rlsv3.RateLimitRequest) ([]ask, error) {
	if n := len(in.GetDescriptors()); n == 0 || n > maxDescriptors {
		return nil, fmt.Errorf("%d descriptors; a request has 1 to %d", n, maxDescriptors)
	}
	asks := make([]ask, len(in.GetDescriptors()))
	for i, descriptor := range in.GetDescriptors() {
		if n := len(descriptor.GetEntries()); n == 0 || n > door.MaxLabels {
			return nil, fmt.Errorf("descriptors[%d]: %d entries; a descriptor has 1 to %d", i, n, door.MaxLabels)
		}
		asks[i] = readDescriptor(descriptor, in.GetHitsAddend())
		if err := door.Check(namespace, asks[i].request); err != nil {
			return nil, fmt.Errorf("descriptors[%d]: %w", i, err)
		}
	}
	return asks, nil
}

func readDescriptor(descriptor *commonv3.RateLimitDescriptor, requestHits uint32) ask {
	entries := descriptor.GetEntries()
	a := ask{request: flow.Request{Labels: make(map[string]string, len(entries))}}
	keys := make([]string, 0, len(entries))
	for _, entry := range entries {
		keys = append(keys, entry.GetKey())
		if entry.GetKey() == "resource" {
			// The value may be the end user's, such as a path. An error would
			// make Envoy let the request through, so a long one is cut.
			value := entry.GetValue()
			a.request.Resource = strings.ToValidUTF8(value[:min(len(value), door.MaxResource)], "")
		} else {
			a.request.Labels[entry.GetKey()] = entry.GetValue()
		}
	}
	if a.request.Resource == "" {
		a.request.Resource = strings.Join(keys, ".")
	}

	hits := uint64(max(requestHits, 1))
	if own := descriptor.GetHitsAddend(); own != nil {
		hits = own.GetValue()
	}
	a.request.Count = int(min(hits, limit.MaxCount, math.MaxInt))
	switch {
	case descriptor.GetIsNegativeHits():
		a.action = skip
	case hits == 0:
		a.action = peek
	}
	return a
}

// unsupported names the first part of a request that the door does not carry out.
func unsupported(in *rlsv3.RateLimitRequest) error {
	for i, descriptor := range in.GetDescriptors() {
		switch {
		case descriptor.GetIsNegativeHits():
			return fmt.Errorf("descriptors[%d]: is_negative_hits is not supported; nothing was refunded or charged for it", i)
		case descriptor.GetLimit() != nil:
			return fmt.Errorf("descriptors[%d]: a limit override is not supported, so the rules' own limits were applied; use the rule's `overrides`", i)
		}
	}
	return nil
}
