package replay

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/limit"
)

// maxMicros admits Unix timestamps until the year 2096, and leaves the clock
// room for a wait and a duration on top.
const maxMicros = 4e15

// parseNumber reads a number that is not negative, and refuses spellings that
// have two readings or have lost digits.
func parseNumber(cell string) (float64, error) {
	v, err := strconv.ParseFloat(cell, 64)
	whole, fraction, _ := strings.Cut(cell, ".")
	switch {
	case cell == "":
		return 0, errors.New("is empty")
	case err != nil || math.IsNaN(v) || strings.ContainsAny(cell, "xX_"):
		return 0, errors.New("is not a plain number; write digits only, with no separators or units")
	case v < 0:
		return 0, errors.New("is negative")
	case v >= 1e11 && strings.ContainsAny(cell, "eE"):
		return 0, errors.New("may have been rounded by a spreadsheet; save the column with all its digits")
	case v >= 1 && len(whole) <= 3 && len(fraction) == 3 && !strings.ContainsAny(fraction, "eE"):
		return 0, errors.New("could have a decimal point or a thousands separator; write a whole number")
	}
	return v, nil
}

// parseMicros drops a fraction of a microsecond.
func parseMicros(cell string) (time.Duration, error) {
	v, err := parseNumber(cell)
	if err == nil && v > maxMicros {
		return 0, errors.New("is over 4e15; the unit is microseconds")
	}
	return time.Duration(v) * time.Microsecond, err
}

func parseCount(cell string) (int, error) {
	v, err := parseNumber(cell)
	if err == nil && (v != math.Trunc(v) || v > math.MaxInt32) {
		return 0, errors.New("is not a whole number up to 2147483647")
	}
	return int(v), err
}

// parseAmount reads a cost or a limit.
func parseAmount(cell string) (int64, error) {
	v, err := parseNumber(cell)
	if err == nil && (v != math.Trunc(v) || v > limit.MaxCount) {
		return 0, fmt.Errorf("is not a whole number up to %d", int64(limit.MaxCount))
	}
	return int64(v), err
}

func parseFlag(cell string) (bool, error) {
	switch strings.ToLower(cell) {
	case "1", "1.0", "true", "t", "yes", "y":
		return true, nil
	case "0", "0.0", "false", "f", "no", "n":
		return false, nil
	}
	return false, errors.New("is not 1, 0, true, false, yes or no")
}

func parseText(cell string) (string, error) {
	if !utf8.ValidString(cell) {
		return "", errors.New("is not UTF-8; save the trace as UTF-8")
	}
	return cell, nil
}
