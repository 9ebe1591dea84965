package flow

import (
	"sync/atomic"

	"github.com/sluice/sluice/internal/coverage"
)

// uncovered counts the requests that no rule matches, by resource. A controller
// embeds it, so that its link can drain it without a public method.
type uncovered = coverage.Counter

// countUncovered notes a request that no rule applies to, unless one of the rules that
// its resource selects has left it out on purpose: by naming the resource, or by except
// or if_missing. A pattern such as ".*" whose match fails says nothing of the resource.
func (c *Controller) countUncovered(req *Request, selected []*rule) {
	for _, r := range selected {
		if r.Pattern == "" {
			return
		}
		if unmet := r.unmet(req); unmet == nil || unmet.except {
			return
		}
	}
	coverage.Count(&c.uncovered, req.Resource)
}

// labelsSeen tells whether requests bring a rule's `per` labels. Each flag is
// written once, so that requests on several cores share it for reading.
type labelsSeen struct{ present, missing atomic.Bool }

func (s *labelsSeen) note(key string) {
	flag := &s.present
	if key == "" {
		flag = &s.missing
	}
	if !flag.Load() {
		flag.Store(true)
	}
}

func (s *labelsSeen) alwaysMissing() bool { return s.missing.Load() && !s.present.Load() }
