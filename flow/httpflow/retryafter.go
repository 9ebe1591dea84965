package httpflow

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/label"
)

const (
	// longestBlock keeps one wrong header from stopping a fleet for good.
	longestBlock = 24 * time.Hour
	// blockTimeout is the longest that a response waits for its block to be committed.
	blockTimeout = 2 * time.Second
	maxPauses    = 1024
)

// BlockOnRetryAfter makes a [Transport] obey a 429 that has Retry-After. It blocks
// the request's budget under each named rule until then, for at most 24 h, and so
// stops the whole fleet if that is a cluster rule. The response is returned as it came.
//
// With no names, it takes the matching rules whose budget is the resource's alone:
// those that name it exactly, or have "resource" or "host" in `per`. Name the rule
// where several match and only one stands for the provider's limit.
//
// While the leader is out of reach, the block holds for this Transport only.
func BlockOnRetryAfter(rules ...string) Option {
	rules = slices.Clone(rules)
	return func(c *config) { c.blocker = &blocker{rules: rules} }
}

// A blocker passes a provider's Retry-After on to a controller.
type blocker struct {
	rules []string

	mu     sync.Mutex
	pauses map[budget]time.Time // the blocks that the controller could not take, with their ends
}

type budget struct{ rule, key string }

// budgets returns those of a request that stand for the provider's limit.
func (b *blocker) budgets(ctl *flow.Controller, req flow.Request) (found []budget) {
	for _, m := range ctl.Matches(req) {
		if m.Rule == nil {
			continue
		}
		own := m.Rule.Resource != "" || slices.Contains(m.Rule.Per, label.Resource) || slices.Contains(m.Rule.Per, "host")
		if !m.Rule.Shadow && (slices.Contains(b.rules, m.Name) || len(b.rules) == 0 && own) {
			found = append(found, budget{m.Name, m.Key})
		}
	}
	return found
}

// obey blocks a request's budgets if the response asks for that.
func (b *blocker) obey(ctx context.Context, ctl *flow.Controller, req flow.Request, resp *http.Response) {
	if resp.StatusCode != http.StatusTooManyRequests {
		return
	}
	now := time.Now()
	wait := retryAfter(resp.Header, now)
	if wait <= 0 {
		return
	}
	// The provider has spoken, whether or not the caller still listens.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), blockTimeout)
	defer cancel()
	for _, at := range b.budgets(ctl, req) {
		if ctl.Block(ctx, at.rule, at.key, wait) != nil {
			b.pause(at, now.Add(wait))
		}
	}
}

func (b *blocker) pause(at budget, until time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pauses == nil {
		b.pauses = map[budget]time.Time{}
	}
	if before, known := b.pauses[at]; until.After(before) && (known || len(b.pauses) < maxPauses) {
		b.pauses[at] = until
	}
}

// refusal returns the decision for a request whose budget is paused.
func (b *blocker) refusal(ctl *flow.Controller, req flow.Request) (d flow.Decision, paused bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.pauses) == 0 {
		return d, false
	}
	now := time.Now()
	maps.DeleteFunc(b.pauses, func(_ budget, until time.Time) bool { return !until.After(now) })
	for _, at := range b.budgets(ctl, req) {
		if until, ok := b.pauses[at]; ok {
			return flow.Decision{Reason: flow.ReasonBlocked, Rule: at.rule, RetryAfter: until.Sub(now)}, true
		}
	}
	return d, false
}

// retryAfter reads Retry-After as seconds or as a date, and returns 0 if it is neither.
func retryAfter(h http.Header, now time.Time) time.Duration {
	text := strings.TrimSpace(h.Get("Retry-After"))
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds >= 0 {
		return time.Duration(min(seconds, longestBlock.Seconds()) * float64(time.Second))
	}
	until, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	// A date is on the provider's clock.
	if sent, err := http.ParseTime(h.Get("Date")); err == nil {
		now = sent
	}
	return min(until.Sub(now), longestBlock)
}
