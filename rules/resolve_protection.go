package rules

import (
	"cmp"
	"math"
	"time"
)

const (
	defaultBreakerWindow = 10 * time.Second
	defaultOpenFor       = 10 * time.Second
	defaultMinRequests   = 5
)

// The labels that stand for what Sentinel knows about a call.
const (
	originLabel   = "origin"
	resourceLabel = "resource"
)

func (b *Breaker) resolve(c *checker) {
	c.name(b.Name)
	if b.Default {
		c.require(b.Resource == "" && b.Pattern == "", "default", "is for resources with no breaker of their own, so it takes no resource or pattern")
	} else {
		c.selector(b.Resource, b.Pattern)
	}
	c.require(b.Strategy != "", "strategy", "is missing: use slow-ratio, error-ratio or error-count")
	oneOf(c, "strategy", b.Strategy, BreakerSlowRatio, BreakerErrorRatio, BreakerErrorCount)
	if b.Strategy == BreakerErrorCount {
		c.number("threshold", b.Threshold, maxCount)
	} else {
		c.number("threshold", b.Threshold, 1)
	}
	if b.Strategy == BreakerSlowRatio {
		c.require(b.SlowCall != 0, "slow_call", "is missing: give the time above which a call is slow, such as 250ms")
		c.duration("slow_call", b.SlowCall, time.Microsecond, maxWait)
	} else {
		c.require(b.SlowCall == 0, "slow_call", "applies only to strategy slow-ratio")
	}

	b.Window = cmp.Or(b.Window, defaultBreakerWindow)
	b.OpenFor = cmp.Or(b.OpenFor, defaultOpenFor)
	b.ProbeTimeout = cmp.Or(b.ProbeTimeout, max(b.OpenFor, 2*b.SlowCall))
	b.MinRequests = cmp.Or(b.MinRequests, defaultMinRequests)
	b.Buckets = cmp.Or(b.Buckets, 1)
	b.Probes = cmp.Or(b.Probes, 1)
	c.duration("window", b.Window, minWindow, maxWindow)
	c.duration("open_for", b.OpenFor, minWindow, maxWindow)
	c.duration("probe_timeout", b.ProbeTimeout, minWindow, maxWindow)
	c.whole("min_requests", int64(b.MinRequests), 1, maxMinRequests)
	c.whole("buckets", int64(b.Buckets), 1, maxBuckets)
	c.whole("probes", int64(b.Probes), 1, maxProbes)
	b.Name = b.name()
}

func (s *System) resolve(c *checker) {
	if s.MaxRate = clonePointer(s.MaxRate); s.MaxRate != nil {
		c.number("max_rate", *s.MaxRate, maxCount)
	}
	if s.MaxConcurrency = clonePointer(s.MaxConcurrency); s.MaxConcurrency != nil {
		c.whole("max_concurrency", *s.MaxConcurrency, 0, math.MaxInt32)
	}
	if s.MaxResponseTime = clonePointer(s.MaxResponseTime); s.MaxResponseTime != nil {
		c.duration("max_response_time", *s.MaxResponseTime, 0, maxWait)
	}
	if s.MaxLoad = clonePointer(s.MaxLoad); s.MaxLoad != nil {
		c.number("max_load", *s.MaxLoad, maxCount)
	}
	if s.MaxCPU = clonePointer(s.MaxCPU); s.MaxCPU != nil {
		c.number("max_cpu", *s.MaxCPU, 1)
	}
}

func (a *Access) resolve(c *checker) {
	c.name(a.Name)
	c.selector(a.Resource, a.Pattern)
	a.Label = cmp.Or(a.Label, originLabel)
	c.word("label", a.Label, maxLabelBytes)
	a.Allow, a.AllowPatterns = cloneList(a.Allow), cloneList(a.AllowPatterns)
	a.Deny, a.DenyPatterns = cloneList(a.Deny), cloneList(a.DenyPatterns)
	denies := len(a.Deny)+len(a.DenyPatterns) > 0
	c.require(!a.allows() || !denies, "deny", "give allow or deny, not both")
	c.require(a.allows() || denies, "allow", "is missing: give allow or deny, with at least one value")
	c.choices("allow", a.Allow, a.AllowPatterns, maxAccessItems)
	c.choices("deny", a.Deny, a.DenyPatterns, maxAccessItems)

	if a.IfMissing != "" {
		oneOf(c, "if_missing", a.IfMissing, IfMissingRefuse, IfMissingSkip)
	}
	// The default stays unwritten, so that nodes from before this field read the set.
	if a.allows() == (a.IfMissing == IfMissingRefuse) {
		a.IfMissing = ""
	}
	a.Name = a.name()
}

func (a *Access) allows() bool { return len(a.Allow)+len(a.AllowPatterns) > 0 }
