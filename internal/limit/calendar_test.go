package limit

import (
	"math/rand/v2"
	"testing"
	"time"
	_ "time/tzdata"
)

func instantOf(t *testing.T, text string) int64 {
	t.Helper()
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t.Fatal(err)
	}
	return at.UnixNano()
}

func TestPeriodsEndAtLocalMidnight(t *testing.T) {
	const daily, weekly = "limit: 5/d, mode: fixed-window, timezone: ", "limit: 5/7d, mode: fixed-window, timezone: "
	for _, c := range []struct{ fields, from, until string }{
		{"limit: 5/month", "2023-02-01T00:00:00Z", "2023-03-01T00:00:00Z"},
		{"limit: 5/month", "2024-02-01T00:00:00Z", "2024-03-01T00:00:00Z"},
		{"limit: 5/month", "2024-12-01T00:00:00Z", "2025-01-01T00:00:00Z"},
		{"limit: 5/year", "2024-01-01T00:00:00Z", "2025-01-01T00:00:00Z"},
		{"limit: 5/month, timezone: Europe/Berlin", "2025-03-01T00:00:00+01:00", "2025-04-01T00:00:00+02:00"},
		{"limit: 5/month, timezone: Europe/Berlin", "2025-10-01T00:00:00+02:00", "2025-11-01T00:00:00+01:00"},
		{"limit: 5/year, timezone: Pacific/Kiritimati", "2025-01-01T00:00:00+14:00", "2026-01-01T00:00:00+14:00"},
		{daily + "America/New_York", "2025-03-09T00:00:00-05:00", "2025-03-10T00:00:00-04:00"},
		{daily + "America/New_York", "2025-11-02T00:00:00-04:00", "2025-11-03T00:00:00-05:00"},
		{daily + "America/Havana", "2025-03-09T01:00:00-04:00", "2025-03-10T00:00:00-04:00"}, // it has no midnight
		{daily + "America/Havana", "2025-11-02T00:00:00-04:00", "2025-11-03T00:00:00-05:00"}, // it has two
		{daily + "America/Santiago", "2025-04-05T00:00:00-03:00", "2025-04-06T00:00:00-04:00"},
		{daily + "Asia/Kathmandu", "2025-06-01T00:00:00+05:45", "2025-06-02T00:00:00+05:45"},
		{weekly + "Europe/London", "2025-03-24T00:00:00Z", "2025-03-31T00:00:00+01:00"},
		{"limit: 5/7d, mode: fixed-window", "2025-03-27T00:00:00Z", "2025-04-03T00:00:00Z"}, // no zone: from the epoch, a Thursday
	} {
		p, from, until := params(t, c.fields), instantOf(t, c.from), instantOf(t, c.until)
		what := c.fields + " from " + c.from
		b := NewBudget(p, from-1)
		exhaust(b, p, from-1)
		if got := exhaust(b, p, from); got != 5 {
			t.Errorf("%s: %d tokens at its first instant", what, got)
		}
		if v, u := b.Check(p, from, Ask{Count: 1}), b.Usage(p, from); v.RetryAfter != until-from || u.ResetsAt != until || p.Reset(from, 0) != until-from {
			t.Errorf("%s: %+v and %+v, want it to end at %d", what, v, u, until)
		}
		wantTokens(t, what+", at its last instant", b, p, until-1, 0)
		wantTokens(t, what+", after it", b, p, until, 5)
	}
}

func TestChangingZoneRefillsNothing(t *testing.T) {
	r := compiled(t, "per: user, limit: 5/d, mode: fixed-window, timezone_label: tz")
	zones := []string{"", "Pacific/Kiritimati", "Etc/GMT+12", "Asia/Tokyo", "Europe/Berlin", "America/Los_Angeles"}
	const days = 40
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 7))
		b, total := NewBudget(r.Params, start), int64(0)
		for now := start; now < start+days*day; now += random.Int64N(2 * hour) {
			if b.Idle(r.For("", b.Terms()), now) {
				b = NewBudget(r.Params, start) // as a key table does
			}
			total += exhaust(b, r.For("", MakeTerms(-1, "", zones[random.IntN(len(zones))])), now)
		}
		// The span touches one more date, and two more in the zones at either end.
		if total < 5*(days-1) || total > 5*(days+2) {
			t.Errorf("seed %d: %d tokens in %d days of 5", seed, total, days)
		}
	}

	now := instantOf(t, "2025-06-01T16:00:00Z")
	b := NewBudget(r.Params, now)
	exhaust(b, r.For("", MakeTerms(-1, "", "Europe/Berlin")), now)
	wantTokens(t, "in a zone where it is tomorrow", b, r.For("", MakeTerms(-1, "", "Asia/Tokyo")), now, 0)
}
