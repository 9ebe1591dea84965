package flow

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/rules"
)

// Decision is the answer to a request. The zero value is a refusal on which every
// method is safe.
type Decision struct {
	Allowed bool
	Reason  Reason // why it was refused
	Source  Source // where it was decided
	// Rule names what refused the request or, if it was admitted, the rule with
	// the fewest tokens left. It is empty when no rule applies.
	Rule string
	// Wait is how long the request queues. Acquire has waited already.
	Wait time.Duration
	// RetryAfter is how long until a refused request fits in all its rules, if nothing
	// else is spent. It is 0 if that is unknown, or never.
	RetryAfter time.Duration
	// Remaining is how many tokens Rule has left, or -1 if unknown. For a
	// cluster rule it is as last heard from the leader.
	Remaining int64

	at     int64         // when it was decided
	params *limit.Params // of Rule's budget
	state  *ruleState    // of Rule, if it was charged
	ticket *ticket       // nil unless there is something to free, undo or settle
}

// Done reports that an admitted request has ended, with the error it ended in.
// It frees concurrency slots, and tells breakers and statistics the outcome. It
// is safe on a refusal, and more than once: slots are freed and breakers are told
// once. Only [RuleStats.Completed] and its response time may count a second call.
func (d Decision) Done(err error) {
	known := err == nil || !errors.Is(err, tokens.ErrNoOutcome)
	if d.ticket != nil && !d.ticket.finish(d.at+int64(d.Wait), known, err != nil) {
		return
	}
	if d.state != nil && known {
		d.state.complete(d.at + int64(d.Wait))
	}
}

// Cancel gives up a reservation, returning its tokens as far as later callers
// allow. It does nothing after Done, or on a refusal, and leaves settled costs. On a
// decision from Acquire or Try whose request had no Costs, tokens may stay spent.
func (d Decision) Cancel() {
	if d.ticket != nil {
		d.ticket.cancel()
	}
}

// Limit is the limit of Rule for this request's key, or zero if no rule applies.
func (d Decision) Limit() rules.Limit {
	if d.params == nil {
		return rules.Limit{}
	}
	return d.params.Limit
}

// Reset estimates how long Rule's budget takes to be whole again if nothing more
// is spent. It is 0 for a concurrency rule, or if no rule applies.
func (d Decision) Reset() time.Duration {
	if d.params == nil {
		return 0
	}
	return time.Duration(d.params.Reset(d.at, d.Remaining))
}

// ErrRefused is matched, through [errors.Is], by the error of every refusal.
var ErrRefused = errors.New("refused")

// Err is nil if the request was admitted, and otherwise wraps [ErrRefused].
func (d Decision) Err() error {
	switch {
	case d.Allowed:
		return nil
	case d.Rule == "":
		return fmt.Errorf("%w (%v)", ErrRefused, d.Reason)
	}
	return fmt.Errorf("%w by rule %q (%v)", ErrRefused, d.Rule, d.Reason)
}

func (d *Decision) refuse(reason Reason, rule string, retryAfter time.Duration) {
	*d = Decision{Reason: reason, Source: d.Source, Rule: rule, RetryAfter: retryAfter, Remaining: -1, at: d.at}
}

// sleep waits out the queue, or refuses if ctx ends first.
func (d *Decision) sleep(ctx context.Context) {
	timer := time.NewTimer(d.Wait)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
		d.Cancel()
		d.refuse(ReasonCancelled, d.Rule, 0)
	}
}
