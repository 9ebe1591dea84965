package flow

import "time"

// Stats is what a controller has decided. Counts only grow, and are in tokens
// unless they say otherwise.
type Stats struct {
	Rules         []RuleStats // in the order of the set
	Breakers      []BreakerStats
	SystemRefused uint64
	AccessRefused uint64
	Cluster       *ClusterStats // nil if no cluster feeds the controller
}

// RuleStats are the counts of one rule since it began, through its edits. A
// request that another rule refused is not in them.
type RuleStats struct {
	Name          string
	Admitted      uint64 // without ShadowRefused
	Refused       uint64
	Queued        uint64 // admitted after a wait
	ShadowRefused uint64 // would have been refused, were the rule not a shadow
	Fallback      uint64 // admitted or refused without the leader
	Overflow      uint64 // decided on hashed budgets, because max_keys keys had a place
	// Completed is the number of calls that reported Done, and ResponseTime their
	// total duration. A call counts for the rule that its decision names. Above about
	// 2,000 calls a second, ResponseTime is estimated from a random sample.
	Completed    uint64
	ResponseTime time.Duration
	Keys         int        // that have state in this process
	TopKeys      []KeyStats // the busiest of late, busiest first
	TopRefused   []KeyStats // those with the most refusals of late, a shadow rule's too
	// LabelMissing is set if every request since the rules last changed lacked one
	// of the rule's `per` labels, and there was at least one.
	LabelMissing bool
}

// KeyStats is the traffic of one key since it became one of the top keys. Above
// about 2,000 admissions a second in its rule, or as many refusals, those are
// estimated from a random sample. The key of requests that lack their label is "(none)".
type KeyStats struct {
	Key              string
	Offered, Refused uint64
}

// BreakerStats describes the circuit breaker of one resource.
type BreakerStats struct {
	Name, Resource string
	State          string // "closed", "open" or "half-open"
	Refused        uint64
}

// ClusterStats describes a controller's connection to its cluster.
type ClusterStats struct {
	Leader         string // its address; empty while there is no connection
	StandIn        string // the address of the node that decides while the leader is away, if any
	Revision       uint64 // of the cluster's rules; 0 before the first
	Fallback       bool   // cluster rules are being decided without the leader
	FallbackReason string
	OverrideLeft   time.Duration // how much longer a local override holds
	Clients        int           // in the namespace, as last heard
	Messages       uint64        // sent to the leader
	// LostRecords counts the records of spending that were dropped before the cluster
	// had committed them, because the client's log was full.
	LostRecords uint64
}

// Stats returns the counts so far. It takes time in proportion to the rules.
func (c *Controller) Stats() Stats {
	x, now := c.current.Load(), c.clock()
	stats := Stats{
		Rules:         make([]RuleStats, len(x.rules)),
		SystemRefused: c.systemRefused.Load(),
		AccessRefused: c.accessRefused.Load(),
	}
	if c.wiring.Source != nil {
		status := ClusterStats(c.wiring.Source.Settle())
		stats.Cluster = &status
	}
	for i, r := range x.rules {
		stats.Rules[i] = r.stats(now)
	}
	for _, group := range x.breakers {
		stats.Breakers = group.appendStats(stats.Breakers, now)
	}
	return stats
}

func (r *rule) stats(now int64) RuleStats {
	s := r.state
	if s.single != nil {
		s.lock(now) // counts what passed the gate
		s.single.mu.Unlock()
	}
	admitted, refused, completed := s.totals()
	stats := RuleStats{
		Name:          r.Name,
		Admitted:      s.Admitted.Load() + admitted,
		Refused:       s.Refused.Load() + refused,
		Queued:        s.Queued.Load(),
		ShadowRefused: s.ShadowRefused.Load(),
		Fallback:      s.Fallback.Load(),
		Overflow:      s.Overflow.Load(),
		Completed:     completed,
		ResponseTime:  time.Duration(s.responseNanos.Load()),
	}
	for _, sampled := range [...]*sampler{&s.admissions, &s.refusals, &s.completions} {
		sampled.review(now)
	}
	if !r.Keyed() {
		return stats
	}
	stats.Keys, stats.LabelMissing = int(s.Keys.Load()), r.labels.alwaysMissing()
	stats.TopKeys, stats.TopRefused = s.keys.list(now)
	if s.keyed != nil {
		s.sweep(now)
		stats.Keys, stats.Overflow = s.keyed.Len(), s.keyed.Overflowed()
	}
	return stats
}
