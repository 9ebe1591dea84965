package rules

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
)

const day = 24 * time.Hour

// ParseDuration reads a duration as a rule file writes it: "1h30m", "7d", "500 ms"
// or "2 minutes". Unlike [time.ParseDuration] it takes days and weeks, and no sign.
func ParseDuration(text string) (time.Duration, error) {
	rest := strings.TrimSpace(text)
	if rest == "0" {
		return 0, nil
	}
	var total time.Duration
	for {
		afterNumber := strings.TrimLeft(rest, "0123456789.")
		number := rest[:len(rest)-len(afterNumber)]
		afterNumber = strings.TrimSpace(afterNumber)
		rest = strings.TrimLeftFunc(afterNumber, unicode.IsLetter)
		word := afterNumber[:len(afterNumber)-len(rest)]
		rest = strings.TrimSpace(rest)

		value, err := strconv.ParseFloat(number, 64)
		unit := durationUnit(word)
		switch {
		case err != nil || word == "" && rest != "":
			return 0, fmt.Errorf("%s is not a duration such as 500ms, 10s or 1h30m", quote(text))
		case word == "":
			return 0, fmt.Errorf("%s needs a unit: ms, s, m, h or d", quote(text))
		case word == "M":
			return 0, errors.New(`"M" could be minutes or months: write m, or month in a limit`)
		case Period(strings.TrimSuffix(strings.ToLower(word), "s")).nominal() != 0:
			return 0, fmt.Errorf("%s has no fixed length: write it in days, or a limit as 100/month or 100/year", quote(text))
		case unit == 0:
			return 0, fmt.Errorf("unknown unit %s: use ms, s, m, h or d", quote(word))
		case float64(total)+value*float64(unit) > 1<<62:
			return 0, fmt.Errorf("%s is too long", quote(text))
		}
		part := time.Duration(math.Round(value * float64(unit)))
		if whole, err := strconv.ParseInt(number, 10, 64); err == nil {
			part = time.Duration(whole) * unit // exact, where a float is not
		}
		if part == 0 && value > 0 {
			return 0, fmt.Errorf("%s is less than a nanosecond", quote(text))
		}
		total += part
		if rest == "" {
			return total, nil
		}
	}
}

func durationUnit(word string) time.Duration {
	switch strings.ToLower(word) {
	case "ns":
		return time.Nanosecond
	case "us", "µs", "μs":
		return time.Microsecond
	case "ms", "millisecond", "milliseconds":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return day
	case "w", "week", "weeks":
		return 7 * day
	}
	return 0
}

// formatDuration writes d as a whole number of the largest unit that divides it.
func formatDuration(d time.Duration) string {
	if d == 0 {
		return "0s"
	}
	for _, word := range [...]string{"d", "h", "m", "s", "ms", "us"} {
		if unit := durationUnit(word); d%unit == 0 {
			return strconv.FormatInt(int64(d/unit), 10) + word
		}
	}
	return strconv.FormatInt(int64(d), 10) + "ns"
}
