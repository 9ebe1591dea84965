package calls

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/flow"
)

func TestSlidingIntervalsAgreeWithTryingEveryStart(t *testing.T) {
	const span, width = 200, 17
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		log := make(Log, random.IntN(150))
		for i := range log {
			log[i].At = Instant(random.IntN(span))
		}
		log = Merge(log)
		count := func(from, to Instant) int {
			return len(log.Where(func(c Call) bool { return from <= c.At && c.At < to }))
		}
		most, least, reaches := 0, len(log), Never
		for start := Instant(0); start < span; start++ {
			most = max(most, count(start, start+width))
			if start >= 20 && start+width <= 180 {
				least = min(least, count(start, start+width))
			}
			if count(max(20, start+1-width), start+1) >= 8 {
				reaches = min(reaches, start-20)
			}
		}
		if got := log.Most(width); got != most {
			t.Errorf("seed %d: Most = %d, want %d", seed, got, most)
		}
		if got := log.Least(width, 20, 180); got != least {
			t.Errorf("seed %d: Least = %d, want %d", seed, got, least)
		}
		if got := log.Reaches(8, width, 20); got != reaches {
			t.Errorf("seed %d: Reaches = %d, want %d", seed, got, reaches)
		}
	}
}

func TestFallbackTimes(t *testing.T) {
	for _, c := range []struct {
		sources              string // one call every 10 ns
		inFallback, returned time.Duration
	}{
		{"ccc", 0, 0},
		{"cffcc", 20, 30},
		{"cfcfc", 20, 40},
		{"ccff", 10, Never},
		{"ccccfc", 10, 50},
		{"fccccfc", 20, 10},
		{"", 0, Never},
	} {
		var log Log
		for i, letter := range c.sources {
			source := map[rune]flow.Source{'c': flow.SourceCluster, 'f': flow.SourceFallback}[letter]
			log = append(log, Call{At: Instant(10 * i), Source: source})
		}
		if in, returned := log.InFallback(), log.Returned(0, 25); in != c.inFallback || returned != c.returned {
			t.Errorf("%q: in fallback %d, returned %d; want %d, %d", c.sources, in, returned, c.inFallback, c.returned)
		}
	}
}

func TestReadSortsAndIgnoresAnUnfinishedRecord(t *testing.T) {
	f, err := os.Create(filepath.Join(t.TempDir(), "calls"))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	want := Log{{At: 1, Took: 2, Key: 3, Load: 4, Allowed: true, Source: flow.SourceCluster}, {At: 5, Reason: flow.ReasonLimit}}
	for _, c := range slices.Backward(want) {
		if err := Append(f, c); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := f.WriteString("torn"); err != nil {
		t.Fatal(err)
	}
	if got, err := Read(f.Name()); err != nil || !slices.Equal(got, want) {
		t.Errorf("Read = %v, %v; want %v", got, err, want)
	}
}
