package rules

import "time"

// A Rule limits the requests that it selects. It needs a Limit and one of
// Resource and Pattern; the zero value of any other field means its default.
// Setting a field that the rule's mode or scope does not use is an error.
type Rule struct {
	// Name identifies the rule in decisions and metrics, and what the rule has
	// spent follows it through edits. It defaults to a name derived from what
	// the rule selects, its unit, its mode and its window.
	Name string
	// Description is for people, and changes no decision.
	Description string
	// Resource is an exact name.
	Resource string
	// Pattern is an RE2 expression that must match a resource's whole name. Its
	// matches share one budget, unless Per holds "resource".
	Pattern string
	Limit   Limit
	// Unit makes the rule count the request's cost of this name, not its count.
	Unit string
	// Timezone is the IANA zone in whose midnight a fixed window of a day, a
	// week, a month or a year ends. Default UTC.
	Timezone string
	// TimezoneLabel names the label that gives a key's zone. Timezone serves the
	// requests that give none.
	TimezoneLabel string
	// Ban refuses a key for this long once the rule has refused it.
	Ban time.Duration
	// Mode defaults to ModeDefault, or to ModeFixedWindow if Limit has a Period.
	Mode Mode
	// Scope defaults to ScopeCluster, or to ScopeLocal with Related.
	Scope Scope

	// Per gives each value of these labels a budget of its own. The name
	// "resource" stands for the request's resource.
	Per []string
	// IfMissing handles requests that lack a Per label. Default IfMissingShare.
	IfMissing IfMissing
	// IgnoreCase gives keys that differ only in letter case one budget.
	IgnoreCase bool
	// IPv6Prefix is the length of the prefix by which Per groups IPv6 addresses.
	// Zero means 64, also in a resolved set.
	IPv6Prefix int
	// Match selects only the requests that have all these label values. Here and
	// in MatchAny, Except and Overrides, an address or a range such as
	// "10.0.0.0/8" stands for its addresses, however they are spelt.
	Match map[string]string
	// MatchAny and MatchPatterns are the other forms of a file's "match". Each
	// label that they or Match name must have one of its values, or match the
	// whole of one of its RE2 patterns. A missing label matches nothing.
	MatchAny, MatchPatterns map[string][]string
	// Except skips the requests that have any of these label values, and
	// ExceptPatterns those with a value that matches one of these RE2 patterns.
	Except, ExceptPatterns map[string][]string
	// Overrides gives single keys another limit. With several Per labels a key
	// is their values joined by ",", with "," and "\" in a value escaped by "\".
	Overrides map[string]Limit
	// Tiers gives keys another limit by the value of a label. An override wins.
	Tiers *Tiers
	// Related makes the rule count the requests of this other resource. The
	// rule's own requests are checked against that count and add nothing to it.
	Related string
	// MaxKeys caps the budgets of a Per rule that are kept by their key.
	// Default 1,000,000.
	MaxKeys int

	// Buckets is the number of steps in which the window slides. Default 50, or
	// 10 with Per.
	Buckets int
	// MaxWait is the longest a request may queue. Nil means 500 ms; zero, no queue.
	MaxWait *time.Duration
	// WarmUp is the time from cold to the full limit. Default 10 s.
	WarmUp time.Duration
	// ColdFactor divides the limit when the rule is cold. Default 3.
	ColdFactor float64
	// Burst is the capacity of a token bucket, where 0 means the limit's count,
	// or the excess that a leaky bucket holds.
	Burst int64
	// Delay is the excess that a leaky bucket admits without a wait.
	Delay int64
	// NoDelay makes a leaky bucket admit all its Burst without a wait.
	NoDelay bool
	// SentinelWindow makes ModeDefault judge as Sentinel's token server does: n
	// tokens fit if the window's mean rate a second, plus n, is within the
	// limit's rate a second. A fraction of a limit above 1/s is thus dropped, and
	// in ModeWarmUp it only shapes the curve.
	SentinelWindow bool

	// PerNode multiplies the limit by the number of clients of the namespace.
	PerNode bool
	// Fallback decides while no server answers.
	Fallback Fallback
	// Strict uses no token before Raft has committed it.
	Strict bool
	// Shadow counts what the rule would refuse, and admits it at once.
	Shadow bool
	// Disabled keeps the rule in the set without applying it. It counts nothing
	// meanwhile, and keeps what it had spent.
	Disabled bool
	// FlowID is the number by which Sentinel's clients ask for this rule.
	FlowID int64

	// Replaces names the rules that a call from Envoy skips if one of its
	// descriptors meets this rule.
	Replaces []string
	// QuotaMode makes the rule one of several quotas, of which a call from Envoy
	// needs only one to have room.
	QuotaMode bool
}

// Tiers chooses a key's limit by a label of the request, such as its plan. The
// key keeps what it has used when its tier changes.
type Tiers struct {
	Label string
	// Limits holds a limit for each value of the label, in the window of the
	// rule's own. Any other value gets the rule's limit.
	Limits map[string]Limit
}

// A Mode is the algorithm that keeps a limit.
type Mode string

// The modes of a rule.
const (
	ModeDefault          Mode = "default"            // a window that slides in buckets
	ModeThrottling       Mode = "throttling"         // even spacing, with a queue
	ModeWarmUp           Mode = "warm-up"            // ModeDefault, rising from cold
	ModeWarmUpThrottling Mode = "warm-up-throttling" // ModeThrottling, rising from cold
	ModeFixedWindow      Mode = "fixed-window"       // a counter that resets each window
	ModeSlidingLog       Mode = "sliding-log"        // exact over every window
	ModeTokenBucket      Mode = "token-bucket"       // starts full, refills continuously
	ModeLeakyBucket      Mode = "leaky-bucket"       // nginx's limit_req
	ModeSmooth           Mode = "smooth"             // Guava's SmoothBursty
	ModeSmoothWarmUp     Mode = "smooth-warm-up"     // Guava's SmoothWarmingUp
	ModeConcurrency      Mode = "concurrency"        // calls in progress
)

// modeSlidingWindow is another spelling of ModeDefault.
const modeSlidingWindow Mode = "sliding-window"

func allModes() []Mode {
	return []Mode{
		ModeDefault, ModeThrottling, ModeWarmUp, ModeWarmUpThrottling, ModeFixedWindow, ModeSlidingLog,
		ModeTokenBucket, ModeLeakyBucket, ModeSmooth, ModeSmoothWarmUp, ModeConcurrency, modeSlidingWindow,
	}
}

func (m Mode) hasBuckets() bool {
	return m == ModeDefault || m == ModeWarmUp || m == ModeWarmUpThrottling
}

func (m Mode) hasMaxWait() bool {
	return m == ModeThrottling || m == ModeWarmUpThrottling || m == ModeSmooth || m == ModeSmoothWarmUp
}

func (m Mode) warmsUp() bool {
	return m == ModeWarmUp || m == ModeWarmUpThrottling || m == ModeSmoothWarmUp
}

func (m Mode) hasBurst() bool     { return m == ModeTokenBucket || m == ModeLeakyBucket }
func (m Mode) leaks() bool        { return m == ModeLeakyBucket }
func (m Mode) judgesWindow() bool { return m == ModeDefault || m == ModeWarmUp }

// A Scope says who shares a rule's budget.
type Scope string

// The scopes of a rule.
const (
	ScopeCluster Scope = "cluster" // one budget for the fleet
	ScopeLocal   Scope = "local"   // one budget for each process
)

// IfMissing says what a Per rule or an access list does with a request that
// lacks its label.
type IfMissing string

// The ways to treat a request without the label.
const (
	IfMissingShare  IfMissing = "share"  // all such requests share one budget
	IfMissingSkip   IfMissing = "skip"   // the rule does not apply to them
	IfMissingRefuse IfMissing = "refuse" // the access list refuses them
)

// A Fallback says how a cluster rule decides while no server answers. The zero
// value means FallbackShare, or FallbackBlock for a strict rule.
type Fallback struct {
	Kind FallbackKind
	// Limit is the limit of each process under FallbackLimit.
	Limit Limit
}

// A FallbackKind is one way to decide without a server.
type FallbackKind string

// The kinds of fallback.
const (
	FallbackShare FallbackKind = "share" // each process keeps to its share of the limit
	FallbackAllow FallbackKind = "allow" // everything is admitted
	FallbackBlock FallbackKind = "block" // everything is refused
	FallbackLimit FallbackKind = "limit" // each process keeps to Fallback.Limit
)

// String returns the fallback as a rule file spells it: "share" or "50/s".
func (f Fallback) String() string {
	if f.Kind == FallbackLimit || f.Kind == "" && f.Limit != (Limit{}) {
		return f.Limit.String()
	}
	return string(f.Kind)
}
