// Package foreign is what the readers of other products' rule files share. Such
// a reader turns a document into entries as a native file would spell them.
// Package rules then reads and checks those as it does any native entry, so a
// foreign file can say nothing that a person could not have written.
package foreign

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/label"
	"github.com/sluice/sluice/rules/internal/words"
)

// The facts of the native format that a translation depends on.
const (
	MaxEntries     = 20_000  // rules, breakers and access lists in a set
	MaxItems       = 200_000 // overrides and label values in a set
	MaxWindow      = 366 * 24 * time.Hour
	DefaultMaxKeys = 1_000_000

	ScopeLocal    = "local"
	IfMissingSkip = "skip"
	FallbackAllow = "allow"

	BreakerSlowRatio  = "slow-ratio"
	BreakerErrorRatio = "error-ratio"
	BreakerErrorCount = "error-count"
)

// An Entry is a *Rule, *Breaker, *Access or *System, and where it came from.
type Entry struct {
	Value any
	From  Place
}

// JSON returns the entry's value as a native file has it.
func JSON(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // the types below hold only text and finite numbers
	}
	return data
}

// A Rule has the fields of rules.Rule that some format needs. If its Name is
// taken, the rule gets a number after it.
type Rule struct {
	Name           string           `json:"name,omitzero"`
	Description    string           `json:"description,omitzero"`
	Resource       string           `json:"resource,omitzero"`
	Pattern        string           `json:"pattern,omitzero"`
	Match          Filter           `json:"match,omitempty"`
	Except         Filter           `json:"except,omitempty"`
	Related        string           `json:"related,omitzero"`
	Per            []string         `json:"per,omitempty"`
	IfMissing      string           `json:"if_missing,omitzero"`
	MaxKeys        int              `json:"max_keys,omitzero"`
	Limit          Limit            `json:"limit"`
	Overrides      map[string]Limit `json:"overrides,omitempty"`
	Mode           Mode             `json:"mode,omitzero"`
	Buckets        int              `json:"buckets,omitzero"`
	SentinelWindow bool             `json:"sentinel_window,omitzero"`
	MaxWait        *Duration        `json:"max_wait,omitzero"`
	WarmUp         Duration         `json:"warm_up,omitzero"`
	ColdFactor     float64          `json:"cold_factor,omitzero"`
	Burst          int64            `json:"burst,omitzero"`
	Scope          string           `json:"scope,omitzero"`
	PerNode        bool             `json:"per_node,omitzero"`
	Fallback       string           `json:"fallback,omitzero"`
	FlowID         int64            `json:"flow_id,omitzero"`
	Replaces       []string         `json:"replaces,omitempty"`
	QuotaMode      bool             `json:"quota_mode,omitzero"`
	Shadow         bool             `json:"shadow,omitzero"`
	Disabled       bool             `json:"disabled,omitzero"`
}

// A Breaker is a rules.Breaker.
type Breaker struct {
	Resource    string   `json:"resource,omitzero"`
	Pattern     string   `json:"pattern,omitzero"`
	Default     bool     `json:"default,omitzero"`
	Strategy    string   `json:"strategy"`
	Threshold   float64  `json:"threshold"`
	SlowCall    Duration `json:"slow_call,omitzero"`
	Window      Duration `json:"window,omitzero"`
	Buckets     int      `json:"buckets,omitzero"`
	MinRequests int      `json:"min_requests,omitzero"`
	OpenFor     Duration `json:"open_for,omitzero"`
	Probes      int      `json:"probes,omitzero"`
}

// An Access is a rules.Access.
type Access struct {
	Resource  string   `json:"resource,omitzero"`
	Pattern   string   `json:"pattern,omitzero"`
	Allow     []string `json:"allow,omitempty"`
	Deny      []string `json:"deny,omitempty"`
	IfMissing string   `json:"if_missing,omitzero"`
}

// A System is a rules.System.
type System struct {
	MaxRate         *float64  `json:"max_rate,omitzero"`
	MaxConcurrency  *int64    `json:"max_concurrency,omitzero"`
	MaxResponseTime *Duration `json:"max_response_time,omitzero"`
	MaxLoad         *float64  `json:"max_load,omitzero"`
	MaxCPU          *float64  `json:"max_cpu,omitzero"`
}

// A Filter is "match" or "except": the choices for each of several labels.
type Filter map[string][]Choice

// A Choice is a value or an RE2 pattern.
type Choice struct{ Value, Pattern string }

// Exactly returns the choice that matches this text and no more. As a value, a
// range of addresses would match each address in it.
func Exactly(text string) Choice {
	if _, isRange := label.ParseRange(text); isRange && strings.Contains(text, "/") {
		return Choice{Pattern: regexp.QuoteMeta(text)}
	}
	return Choice{Value: text}
}

// MarshalJSON implements [json.Marshaler].
func (c Choice) MarshalJSON() ([]byte, error) {
	if c.Pattern != "" {
		return json.Marshal(map[string]string{"pattern": c.Pattern})
	}
	return json.Marshal(c.Value)
}

// A Duration is written with its unit.
type Duration time.Duration

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%dns", int64(d)), nil }

// A Limit is a count in each window or, with no window, at once.
type Limit struct {
	Count  float64
	Window time.Duration
}

func (l Limit) String() string {
	if l.Window == 0 {
		return words.FormatNumber(l.Count)
	}
	return words.FormatNumber(l.Count) + "/" + l.Window.String()
}

// MarshalText implements [encoding.TextMarshaler].
func (l Limit) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// A Mode is a rules.Mode. The zero value is the default mode.
type Mode string

// The modes that some format needs.
const (
	ModeThrottling       Mode = "throttling"
	ModeWarmUp           Mode = "warm-up"
	ModeWarmUpThrottling Mode = "warm-up-throttling"
	ModeFixedWindow      Mode = "fixed-window"
	ModeTokenBucket      Mode = "token-bucket"
	ModeConcurrency      Mode = "concurrency"
)

// HasBuckets reports whether the mode takes the field buckets.
func (m Mode) HasBuckets() bool { return m == "" || m.WarmsUp() }

// WarmsUp reports whether the mode takes the field warm_up.
func (m Mode) WarmsUp() bool { return m == ModeWarmUp || m == ModeWarmUpThrottling }

// HasMaxWait reports whether the mode takes the field max_wait.
func (m Mode) HasMaxWait() bool { return m == ModeThrottling || m == ModeWarmUpThrottling }
