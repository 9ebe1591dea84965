package rules

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/sluice/sluice/rules/internal/words"
)

// A Limit is Count tokens in each Window or, with a zero Window, Count calls in
// progress at once. Count may be a fraction of a rate; 0 refuses everything.
type Limit struct {
	Count  float64
	Window time.Duration
	// Period makes the window a month or a year of the calendar. Window then holds
	// a nominal length, 30 or 365 days, which a Go literal may leave out.
	Period Period
}

// A Period is a window of the calendar, whose length varies.
type Period string

// The periods of a limit.
const (
	PeriodMonth Period = "month"
	PeriodYear  Period = "year"
)

// nominal returns the usual length of p, or 0 if p is no period.
func (p Period) nominal() time.Duration {
	switch p {
	case PeriodMonth:
		return 30 * day
	case PeriodYear:
		return 365 * day
	}
	return 0
}

// resolved fills in the nominal window of a limit with a period.
func (l Limit) resolved() Limit {
	if l.Period != "" {
		l.Window = l.Period.nominal()
	}
	return l
}

// ParseLimit reads a rate such as "100/s", "0.5/s", "17/30s" or "1000/month", or
// a number of concurrent calls such as "10".
func ParseLimit(text string) (Limit, error) {
	count, window, isRate := strings.Cut(text, "/")
	if isRate {
		count = strings.TrimSuffix(count, "r") // nginx writes 10r/s
	}
	var l Limit
	var err error
	if l.Count, err = words.ParseNumber(count); err != nil {
		return Limit{}, fmt.Errorf("%s is not a limit such as 100/s, 0.5/s or 17/30s: %w", quote(text), err)
	}
	if isRate {
		if l.Window, l.Period, err = parseWindow(window); err != nil {
			return Limit{}, fmt.Errorf("%s is not a limit such as 100/s, 0.5/s or 17/30s: %w", quote(text), err)
		}
	}
	if err := l.check(); err != nil {
		return Limit{}, err
	}
	return l, nil
}

func parseWindow(text string) (time.Duration, Period, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return 0, "", errors.New("the window is missing")
	}
	word := strings.TrimSpace(strings.TrimPrefix(strings.ToLower(text), "1"))
	if period := Period(strings.TrimSuffix(word, "s")); period.nominal() != 0 {
		return period.nominal(), period, nil
	}
	if !strings.ContainsAny(text, "0123456789") {
		text = "1" + text
	}
	window, err := ParseDuration(text)
	if err == nil && window == 0 {
		err = errors.New("the window is zero")
	}
	return window, "", err
}

func (l Limit) check() error {
	switch {
	case l.Period != "" && l.Period.nominal() == 0:
		return errors.New(unknown("period", l.Period, []Period{PeriodMonth, PeriodYear}))
	case !(l.Count >= 0 && l.Count <= maxCount):
		return fmt.Errorf("the count must be from 0 to %s, not %g", formatNumber(maxCount), l.Count)
	case l.Window == 0 && l.Count != math.Trunc(l.Count):
		return fmt.Errorf("%s is neither a whole number of concurrent calls nor a rate such as %[1]s/s", l)
	case l.Window != 0 && (l.Window < minWindow || l.Window > maxWindow):
		return fmt.Errorf("the window must be from %s to %s, not %s", formatDuration(minWindow), formatDuration(maxWindow), formatDuration(l.Window))
	case l.Count > 0 && float64(l.Window)/l.Count > float64(maxTokenInterval):
		return fmt.Errorf("the rate is less than one token in %s; to refuse everything write 0/s", formatDuration(maxTokenInterval))
	}
	return nil
}

// String returns the limit in the form that ParseLimit reads.
func (l Limit) String() string {
	window := l.windowText()
	switch window {
	case "":
		return formatNumber(l.Count)
	case "1ms", "1s", "1m", "1h", "1d":
		window = window[1:]
	}
	return formatNumber(l.Count) + "/" + window
}

// windowText returns the window as in "30s" or "month", or "" if there is none.
func (l Limit) windowText() string {
	if l.Period != "" || l.Window == 0 {
		return string(l.Period)
	}
	return formatDuration(l.Window)
}

// MarshalText returns String, so that a Limit is text in JSON and in logs.
func (l Limit) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText reads what ParseLimit does. On an error l is unchanged.
func (l *Limit) UnmarshalText(text []byte) error {
	parsed, err := ParseLimit(string(text))
	if err == nil {
		*l = parsed
	}
	return err
}
