// Package spell guesses what the author of a name meant.
package spell

import (
	"regexp"
	"strings"
	"unicode"
)

// Alike reports whether one name is likely a misspelling of the other: they
// differ only in letter case, spaces and punctuation, or by one slip of a finger.
func Alike(a, b string) bool {
	x, y := letters(a), letters(b)
	if len(x) > len(y) {
		x, y = y, x
	}
	if len(x) < 4 { // one slip in so short a name makes another name
		return len(x) > 0 && string(x) == string(y)
	}
	for len(x) > 0 && x[0] == y[0] {
		x, y = x[1:], y[1:]
	}
	for len(x) > 0 && x[len(x)-1] == y[len(y)-1] {
		x, y = x[:len(x)-1], y[:len(y)-1]
	}
	swapped := len(x) == 2 && len(y) == 2 && x[0] == y[1] && x[1] == y[0]
	return len(y) <= 1 || swapped
}

func letters(name string) (kept []rune) {
	for _, r := range name {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			kept = append(kept, unicode.ToLower(r))
		}
	}
	return kept
}

// GlobPattern returns the RE2 expression for a name in which "*" was meant to
// stand for anything.
func GlobPattern(name string) string {
	name = strings.NewReplacer(".*", "*", "**", "*").Replace(name)
	return strings.ReplaceAll(regexp.QuoteMeta(name), `\*`, ".*")
}
