package door

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/api"
)

// This file has the answers in JSON, as the HTTP door and the command line write
// them. Protobuf's own JSON would put the numbers in quotes.

// Answer is the answer to an acquire call.
type Answer struct {
	Allowed      bool     `json:"allowed"`
	WaitMs       int64    `json:"wait_ms"`
	Remaining    int64    `json:"remaining"`
	RetryAfterMs int64    `json:"retry_after_ms"`
	Rule         string   `json:"rule"`
	Source       string   `json:"source"`
	Reason       string   `json:"reason,omitempty"`
	Ticket       string   `json:"ticket,omitempty"`
	Decisions    []Answer `json:"decisions,omitempty"`
}

// AnswerOf returns the JSON form of a response.
func AnswerOf(r *api.AcquireResponse) Answer {
	answer := Answer{
		Allowed: r.Allowed, WaitMs: r.WaitMs, Remaining: r.Remaining, RetryAfterMs: r.RetryAfterMs,
		Rule: r.Rule, Source: r.Source, Reason: r.Reason, Ticket: r.Ticket,
	}
	for _, d := range r.Decisions {
		answer.Decisions = append(answer.Decisions, AnswerOf(d))
	}
	return answer
}

// UsageAnswer is the answer to a usage call.
type UsageAnswer struct {
	Rules  []admin.Usage `json:"rules"`
	Source string        `json:"source"`
}

// UsageAnswerOf returns the JSON form of a response.
func UsageAnswerOf(r *api.UsageResponse) UsageAnswer {
	answer := UsageAnswer{Rules: make([]admin.Usage, len(r.Rules)), Source: r.Source}
	for i, u := range r.Rules {
		answer.Rules[i] = admin.Usage{
			Rule: u.Rule, Key: u.Key, Limit: u.Limit, Window: u.Window, Used: u.Used, Remaining: u.Remaining,
			ResetsAt: instant(u.ResetsAt), BlockedUntil: instant(u.BlockedUntil),
		}
	}
	return answer
}

func instant(t *timestamppb.Timestamp) time.Time {
	if t == nil {
		return time.Time{}
	}
	return t.AsTime()
}
