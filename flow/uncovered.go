package flow

import (
	"sync/atomic"

	"github.com/sluice/sluice/internal/coverage"
)

// uncovered counts the requests for resources that no rule names. A controller
// embeds it, so that its link can drain it without a public method.
type uncovered = coverage.Counter

// countUncovered notes a request whose resource selects no rule.
func (c *Controller) countUncovered(req *Request) { coverage.Count(&c.uncovered, req.Resource) }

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
