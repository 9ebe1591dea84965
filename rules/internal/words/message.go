// Package words is what the readers of all rule formats share: how a number or a
// truth value is spelt, and how a message shows a user's text.
package words

import (
	"fmt"
	"strconv"
	"strings"
)

// longestMisspelt bounds the work of looking for a near word.
const longestMisspelt = 256

// Quote makes a user's text safe for a terminal and short enough for a message.
func Quote(text string) string {
	const most = 80
	if len(text) > most {
		return strconv.Quote(strings.ToValidUTF8(text[:most], "")) + "..."
	}
	return strconv.Quote(text)
}

// Unknown describes a word that is not among the known ones.
func Unknown[T ~string](what string, word T, known []T) string {
	if near := Nearest(word, known); near != "" {
		return fmt.Sprintf("unknown %s %s; did you mean %q?", what, Quote(string(word)), near)
	}
	return fmt.Sprintf("unknown %s %s; use one of %s", what, Quote(string(word)), Join(known))
}

// Join lists words with commas between them.
func Join[T ~string](words []T) string {
	texts := make([]string, len(words))
	for i, w := range words {
		texts[i] = string(w)
	}
	return strings.Join(texts, ", ")
}

// Nearest returns the known word that word most likely misspells, if any.
func Nearest[T ~string](word T, known []T) T {
	var best T
	if len(word) > longestMisspelt {
		return best
	}
	plain := strings.NewReplacer("_", "", "-", "", " ", "")
	typed := plain.Replace(strings.ToLower(string(word)))
	least := len(typed)/7 + 2 // any looser, and "global" would suggest "local"
	for _, k := range known {
		if d := editDistance(typed, plain.Replace(strings.ToLower(string(k)))); d < least {
			best, least = k, d
		}
	}
	return best
}

// editDistance counts insertions, deletions, changes and swaps of neighbours.
func editDistance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			if i == 0 || j == 0 {
				d[i][j] = i + j
				continue
			}
			d[i][j] = min(d[i-1][j], d[i][j-1], d[i-1][j-1]) + 1
			if a[i-1] == b[j-1] {
				d[i][j] = d[i-1][j-1]
			} else if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				d[i][j] = min(d[i][j], d[i-2][j-2]+1)
			}
		}
	}
	return d[len(a)][len(b)]
}
