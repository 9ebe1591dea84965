package fleet

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	shownKeys     = 10
	candidateKeys = 32
	maxText       = 128 // bytes kept of a key or any other text from a client
)

type keyCount struct {
	key              string
	offered, refused float64
}

// topKeys finds the busiest keys of a period in bounded memory. When the table
// is full its quieter half makes room, so counts are lower bounds.
type topKeys struct {
	candidates []keyCount
}

func (t *topKeys) add(key string, offered, refused uint64) {
	key = clip(key)
	for i := range t.candidates {
		if c := &t.candidates[i]; c.key == key {
			c.offered += float64(offered)
			c.refused += float64(refused)
			return
		}
	}
	if len(t.candidates) == candidateKeys {
		t.keep(candidateKeys / 2)
	}
	t.candidates = append(t.candidates, keyCount{key, float64(offered), float64(refused)})
}

func (t *topKeys) keep(n int) {
	slices.SortFunc(t.candidates, func(a, b keyCount) int {
		if a.offered != b.offered {
			return cmp.Compare(b.offered, a.offered)
		}
		return strings.Compare(a.key, b.key)
	})
	t.candidates = t.candidates[:min(n, len(t.candidates))]
}

// drain ends a period of so many seconds and returns its busiest keys as rates.
func (t *topKeys) drain(seconds float64) []keyCount {
	t.keep(shownKeys)
	top := slices.Clone(t.candidates)
	t.candidates = nil
	for i := range top {
		top[i].offered /= seconds
		top[i].refused /= seconds
	}
	return top
}

// clip shortens text to maxText bytes without splitting a character.
func clip(text string) string {
	if len(text) <= maxText {
		return text
	}
	end := maxText
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + "…"
}
