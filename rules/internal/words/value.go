package words

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/sluice/sluice/rules/internal/tree"
)

// ParseNumber reads a finite decimal number. "_" may group its digits; "," may
// not, since 1,500 is one and a half in much of the world.
func ParseNumber(text string) (float64, error) {
	text = strings.TrimSpace(text)
	if strings.Contains(text, ",") {
		return 0, fmt.Errorf(`%s has a comma: write thousands as 1000 and fractions as 0.5`, Quote(text))
	}
	f, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(f) || math.IsInf(f, 0) || strings.ContainsAny(text, "xX") {
		return 0, fmt.Errorf("%s is not a number", Quote(text))
	}
	if f == 0 {
		if digits, _, _ := strings.Cut(strings.ToLower(text), "e"); strings.ContainsAny(digits, "123456789") {
			return 0, fmt.Errorf("%s is too small to tell from 0", Quote(text))
		}
		return 0, nil // never -0
	}
	return f, nil
}

// ParseWhole reads an integer exactly, also past the 53 bits of a float.
func ParseWhole(text string) (int64, error) {
	if n, err := strconv.ParseInt(strings.TrimSuffix(strings.TrimSpace(text), ".0"), 10, 64); err == nil {
		return n, nil
	}
	f, err := ParseNumber(text)
	switch {
	case err != nil:
		return 0, err
	case f != math.Trunc(f):
		return 0, fmt.Errorf("%s is not a whole number", Quote(text))
	case math.Abs(f) >= 1<<53:
		return 0, fmt.Errorf("%s is too large", Quote(text))
	}
	return int64(f), nil
}

// FormatNumber writes f with no exponent.
func FormatNumber(f float64) string { return strconv.FormatFloat(f, 'f', -1, 64) }

// ParseBool reads true and false, and the other words that YAML has had for them.
func ParseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%s is neither true nor false", Quote(text))
}

// Mismatch describes a value that is not of the shape that its field wants.
func Mismatch(n *tree.Node, want string) error {
	switch n.Kind {
	case tree.Null:
		return fmt.Errorf("has no value; it takes %s", want)
	case tree.List:
		return fmt.Errorf("takes %s, not a list", want)
	case tree.Map:
		return fmt.Errorf("takes %s, not fields", want)
	}
	return fmt.Errorf("takes %s, not %s", want, Quote(n.Text))
}
