package replica

import "testing"

func TestANodeGoesOnFromTheCheckpointsWhateverItsOwnClockSays(t *testing.T) {
	const second, hour, start = 1000 * millisecond, 3_600_000 * millisecond, 1 << 60
	for name, c := range map[string]struct {
		ahead, pace, want int64 // pace is the node's time between two checkpoints a second apart
	}{
		"a right clock":                {3 * millisecond, second, 0},
		"a clock that is ahead":        {hour, second, -hour},
		"a clock that is behind":       {-hour, second, hour},
		"an old log that is replayed":  {hour, millisecond, 0},
		"a replay with a clock behind": {-hour, 0, hour + 4*second},
	} {
		var clock Clock
		now := start + c.ahead - c.pace
		for i := range int64(5) {
			now += c.pace
			clock.Observe(now, start+i*second)
		}
		if got := clock.Shift(now); got != c.want {
			t.Errorf("%s: the shift is %d ms, want %d", name, got/millisecond, c.want/millisecond)
		}
	}
}
