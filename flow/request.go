package flow

import (
	"fmt"

	"github.com/sluice/sluice/internal/limit"
)

// Request is what a caller wants to do.
type Request struct {
	// Resource names what is used. Rules also see it as the label "resource".
	Resource string
	// Labels describe the caller. An empty value counts as missing. The map is
	// only read, and not kept.
	Labels map[string]string
	// Lookup, if set, is asked for a label that a rule names and Labels lacks, so
	// that a new rule needs no new code. It may be asked more than once, and is not kept.
	Lookup func(label string) string
	// Count is the number of tokens; 0 means 1. One below 0 or above 2^44 is
	// refused with [ReasonInvalid].
	Count int
	// Costs are amounts by unit, such as {"tokens": 1200}, from 0 to 2^44. A rule with
	// a `unit` counts the cost of that name. If there is none it needs something left,
	// and spends nothing. The name "count" stands for Count, and may be 0. Costs are
	// estimates that [Decision.Settle] can replace. The map is only read, and not kept.
	Costs map[string]int64
	// Limits are this request's own limits, as counts by rule name, from 0 to 2^44. One
	// comes before the key's override and its tier, and the key keeps what it has used.
	// The map is only read, and not kept.
	Limits map[string]int64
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
	Keys []string
	// Count is the tokens to take from each budget; 0 means 1.
	Count    int
	Priority bool // as in a [Request]
}

// maxKeys bounds the keys of a RuleRequest.
const maxKeys = 256

// countUnit names a request's count among its costs.
const countUnit = "count"

// count checks the request's numbers, and returns what it costs in the rules that have
// no unit. Usual is that of a request which does not say.
func (r *Request) count(usual int64) (int64, error) {
	if r.Count < 0 || int64(r.Count) > limit.MaxCount {
		return 0, fmt.Errorf("%w: the count is %d; it must be from 0 to %d", ErrInvalid, r.Count, int64(limit.MaxCount))
	}
	if err := checkAmounts("cost", r.Costs); err != nil {
		return 0, err
	}
	if err := checkAmounts("limit", r.Limits); err != nil {
		return 0, err
	}
	if count, given := r.Costs[countUnit]; given {
		return count, nil
	}
	if r.Count == 0 {
		return usual, nil
	}
	return int64(r.Count), nil
}

func checkAmounts(what string, amounts map[string]int64) error {
	for name, n := range amounts {
		if n < 0 || n > limit.MaxCount {
			return fmt.Errorf("%w: the %s %.300q is %d; it must be from 0 to %d", ErrInvalid, what, name, n, int64(limit.MaxCount))
		}
	}
	return nil
}
