package flow

// Request is what a caller wants to do.
type Request struct {
	// Resource names what is used. Rules also see it as the label "resource".
	Resource string
	// Labels describe the caller. An empty value counts as missing. The map is
	// only read, and not kept.
	Labels map[string]string
	// Lookup, if set, is asked for a label that a rule names and Labels lacks, so
	// that a new rule needs no new code. It may be asked twice, and is not kept.
	Lookup func(label string) string
	// Count is the number of tokens; 0 means 1. One below 0 or above 2^44 is
	// refused with [ReasonInvalid].
	Count int
	// Priority lets the default mode borrow from its next bucket, and wait for it.
	Priority bool
	// Outbound marks a call that this process makes, which system protection skips.
	Outbound bool
}

// RuleRequest asks one rule by its name, whatever that rule selects.
type RuleRequest struct {
	Rule string
	// Keys are the budgets of a rule with `per`: all are charged, or none. More
	// than 256 are refused with [ReasonInvalid].
	Keys     []string
	Count    int
	Priority bool
}

// maxKeys bounds the keys of a RuleRequest.
const maxKeys = 256
