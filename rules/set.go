// Package rules is Sluice's rule model: it reads, validates, writes and
// compares rule sets, converts Sentinel's JSON in both directions, and reads the
// configuration of envoyproxy/ratelimit.
//
// A [Set] comes from [Load], from [Parse] or from a Go literal. It holds what
// its author wrote, with zero values for the rest; [Set.Resolved] checks it and
// fills in the defaults. Nothing in this package changes a set it is given, so
// goroutines may share one as long as they only read it.
package rules

import "time"

// DefaultNamespace is the namespace of a set that names none.
const DefaultNamespace = "default"

// A Set is all the rules of one namespace. It is accepted or refused whole.
// Names are unique across its rules, breakers and access lists.
type Set struct {
	// Namespace defaults to DefaultNamespace, or to that of the client which is given the set.
	Namespace string
	Rules     []Rule
	Breakers  []Breaker
	System    *System
	Access    []Access
}

// Empty reports whether the set holds nothing, so that applying it would
// remove every protection. A nil set is empty.
func (s *Set) Empty() bool {
	return s == nil || len(s.Rules)+len(s.Breakers)+len(s.Access) == 0 && (s.System == nil || *s.System == System{})
}

// A Breaker stops calls to a resource for a while once too many of them fail
// or are slow. It acts per process.
type Breaker struct {
	// Name defaults to the resource and the strategy, as in "search:error-ratio".
	Name string
	// Exactly one of Resource, Pattern and Default selects the calls. Each
	// resource that Pattern matches gets a breaker of its own, and with Default
	// so does each resource that no other breaker selects.
	Resource, Pattern string
	Default           bool

	Strategy BreakerStrategy
	// Threshold is the ratio, from 0 to 1, or the count above which it opens.
	Threshold float64
	// SlowCall is the time above which a call is slow. BreakerSlowRatio needs it.
	SlowCall time.Duration
	// Window is the time over which calls are counted. Default 10 s.
	Window time.Duration
	// OpenFor is how long calls are refused before a probe. Default 10 s.
	OpenFor time.Duration
	// ProbeTimeout is how long a probe may run before another is sent. It
	// defaults to the larger of OpenFor and twice SlowCall.
	ProbeTimeout time.Duration
	// MinRequests is the fewest calls in the window that can open it. Default 5.
	MinRequests int
	// Buckets is the number of steps in which the window slides. Default 1.
	Buckets int
	// Probes is the number of good probes that close it. Default 1.
	Probes int
}

// A BreakerStrategy says what a breaker compares with its threshold.
type BreakerStrategy string

// The strategies of a breaker.
const (
	BreakerSlowRatio  BreakerStrategy = "slow-ratio"  // the part of calls that were slow
	BreakerErrorRatio BreakerStrategy = "error-ratio" // the part of calls that failed
	BreakerErrorCount BreakerStrategy = "error-count" // the number of calls that failed
)

// System protects a whole process, by refusing inbound requests while one of
// its figures is too high. A nil field is not checked.
type System struct {
	MaxRate         *float64       // inbound tokens a second
	MaxLoad         *float64       // one-minute load average, with the BBR test
	MaxCPU          *float64       // from 0 to 1
	MaxConcurrency  *int64         // inbound calls in progress
	MaxResponseTime *time.Duration // mean over the last second
}

// Access admits or refuses requests by the value of one label.
type Access struct {
	// Name defaults to the resource and the kind of list, as in "admin:allow".
	Name string
	// Exactly one of Resource and Pattern selects the requests.
	Resource, Pattern string
	// Label defaults to "origin".
	Label string
	// A list either allows or denies. An address or a range such as "10.0.0.0/8"
	// stands for its addresses, however they are spelt.
	Allow, Deny []string
	// AllowPatterns and DenyPatterns add the values that match the whole of one
	// of these RE2 patterns.
	AllowPatterns, DenyPatterns []string
	// IfMissing is IfMissingRefuse or IfMissingSkip. By default an allow list
	// refuses a request without the label, and a deny list skips it. In a resolved
	// set the field is empty unless it differs from that default.
	IfMissing IfMissing
}
