package fleet

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	shownKeys    = 10
	reportedKeys = 32 // taken from one report of a rule

	// A key that is spread over many clients stands out only in the sum, so a rule
	// keeps manyKeys candidates while all rules together have fewer than boardKeys.
	fewKeys   = 64
	manyKeys  = 4096
	boardKeys = 1 << 17

	maxText = 128 // bytes kept of a key or any other text from a client
)

type keyCount struct {
	key              string
	offered, refused float64
}

func mostOffered(a, b keyCount) int {
	return cmp.Or(cmp.Compare(b.offered, a.offered), strings.Compare(a.key, b.key))
}

func mostRefused(a, b keyCount) int {
	return cmp.Or(cmp.Compare(b.refused, a.refused), mostOffered(a, b))
}

// topKeys finds the busiest and the most refused keys of a period in bounded
// memory. When the table is full the others make room, so counts are lower bounds.
type topKeys struct {
	candidates map[string]keyCount
}

// add returns by how many keys the table has grown, which may be below 0.
func (t *topKeys) add(key string, offered, refused uint64, room int) (grown int) {
	before := len(t.candidates)
	key = clip(key)
	c, known := t.candidates[key]
	if !known && (before == 0 || before >= room) {
		busiest, refusedMost := t.best(room / 4)
		t.candidates = map[string]keyCount{}
		for _, kept := range slices.Concat(busiest, refusedMost) {
			t.candidates[kept.key] = kept
		}
	}
	t.candidates[key] = keyCount{key, c.offered + float64(offered), c.refused + float64(refused)}
	return len(t.candidates) - before
}

// best returns the first n keys by tokens offered, and the first n that had refusals.
func (t *topKeys) best(n int) (busiest, refused []keyCount) {
	all := slices.SortedFunc(maps.Values(t.candidates), mostOffered)
	busiest = slices.Clone(all[:min(n, len(all))])
	all = slices.DeleteFunc(all, func(c keyCount) bool { return c.refused == 0 })
	slices.SortFunc(all, mostRefused)
	return busiest, slices.Clone(all[:min(n, len(all))])
}

// drain ends a period of so many seconds and returns its best keys as rates.
func (t *topKeys) drain(seconds float64) (busiest, refused []keyCount) {
	if len(t.candidates) == 0 {
		return nil, nil
	}
	busiest, refused = t.best(shownKeys)
	t.candidates = nil
	for _, list := range [][]keyCount{busiest, refused} {
		for i := range list {
			list[i].offered /= seconds
			list[i].refused /= seconds
		}
	}
	return busiest, refused
}

// clip returns a copy of text, since a report's memory is reused, shortened to
// maxText bytes without splitting a character.
func clip(text string) string { return clipTo(text, maxText) }

func clipTo(text string, most int) string {
	if len(text) <= most {
		return strings.Clone(strings.ToValidUTF8(text, "?"))
	}
	end := most
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return strings.ToValidUTF8(text[:end], "?") + "…"
}
