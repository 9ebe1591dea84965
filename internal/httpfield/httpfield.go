// Package httpfield says a decision in HTTP: the status, Retry-After, and the
// RateLimit and RateLimit-Policy fields of draft-ietf-httpapi-ratelimit-headers-11.
package httpfield

import (
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/rules"
)

// The names in the form that http.Header keeps them in.
const (
	rateLimit       = "Ratelimit"
	rateLimitPolicy = "Ratelimit-Policy"
)

// maxInteger is the largest Integer of a structured field (RFC 9651).
const maxInteger = 999_999_999_999_999

// Status returns the status of a refusal: 429, unless no limit is its cause.
func Status(d *flow.Decision) int {
	switch d.Reason {
	case flow.ReasonAccess:
		return http.StatusForbidden
	case flow.ReasonInvalid:
		return http.StatusBadRequest
	default:
		return http.StatusTooManyRequests
	}
}

// RetryAfter returns the whole seconds, at least 1, that a refused caller
// should wait, or false if the decision is not one that waiting can change.
func RetryAfter(d *flow.Decision) (int64, bool) {
	if d.Allowed || d.Reason == flow.ReasonTooLarge || Status(d) != http.StatusTooManyRequests {
		return 0, false
	}
	return max(1, seconds(d.RetryAfter)), true
}

// SetRetryAfter sets Retry-After on a refusal that waiting can change.
func SetRetryAfter(h http.Header, d *flow.Decision) {
	if after, ok := RetryAfter(d); ok {
		h.Set("Retry-After", strconv.FormatInt(after, 10))
	}
}

// AddRateLimit adds RateLimit-Policy if a rule's limit decided, and RateLimit
// if what remains of it is known too. A request that can never fit gets no
// RateLimit, whose time a client would take for one to retry at.
func AddRateLimit(h http.Header, d *flow.Decision) {
	if d.Rule == "" || !byLimit(d.Reason) {
		return
	}
	var room [128]byte
	name := appendString(room[:0], d.Rule)
	limit := d.Limit()
	h[rateLimitPolicy] = append(h[rateLimitPolicy], string(appendPolicy(name, limit)))

	reset, refused := RetryAfter(d)
	if !refused {
		if d.Remaining < 0 || d.Reason == flow.ReasonTooLarge {
			return
		}
		reset = seconds(d.Reset())
	}
	field := appendInteger(name, ";r=", d.Remaining)
	if limit.Window > 0 {
		field = appendInteger(field, ";t=", reset)
	}
	h[rateLimit] = append(h[rateLimit], string(field))
}

func byLimit(reason flow.Reason) bool {
	switch reason {
	case flow.ReasonNone, flow.ReasonLimit, flow.ReasonDeadline, flow.ReasonBlocked, flow.ReasonTooLarge:
		return true
	}
	return false
}

func appendPolicy(b []byte, limit rules.Limit) []byte {
	if limit.Window == 0 {
		return append(appendInteger(b, ";q=", int64(limit.Count)), `;qu="concurrent-requests"`...)
	}
	quota, window := wholeNumbers(limit)
	return appendInteger(appendInteger(b, ";q=", quota), ";w=", window)
}

// wholeNumbers restates a limit as a whole count in whole seconds, the only
// kind that the fields can carry: 0.5/s is 1 in 2 s, and 5/100ms is 50 in 1 s.
// A count that no short window makes whole is rounded down.
func wholeNumbers(limit rules.Limit) (quota, window int64) {
	base := seconds(limit.Window)
	count := limit.Count * float64(base) / limit.Window.Seconds()
	for _, times := range [...]int64{1, 2, 3, 4, 5, 10, 100, 1000} {
		scaled := min(count*float64(times), maxInteger)
		quota, window = int64(scaled+1e-6), base*times
		if math.Abs(scaled-float64(quota)) < 1e-6 {
			break
		}
	}
	return quota, window
}

func appendInteger(b []byte, parameter string, n int64) []byte {
	return strconv.AppendInt(append(b, parameter...), max(0, min(n, maxInteger)), 10)
}

// appendString appends a String of a structured field. That holds printable
// ASCII only, so other bytes are percent-encoded.
func appendString(b []byte, text string) []byte {
	b = append(b, '"')
	for _, c := range []byte(text) {
		switch {
		case c == '"' || c == '\\':
			b = append(b, '\\', c)
		case c < ' ' || c > '~':
			b = append(b, fmt.Sprintf("%%%02X", c)...)
		default:
			b = append(b, c)
		}
	}
	return append(b, '"')
}

func seconds(d time.Duration) int64 {
	s := int64(d / time.Second)
	if d%time.Second > 0 {
		s++
	}
	return s
}
