package ticket_test

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/server/door/doortest"
	"github.com/sluice/sluice/internal/server/door/ticket"
	"github.com/sluice/sluice/internal/tokens"
)

func withEstimates(estimates ...*ticket.Estimate) *ticket.Ticket {
	t := ticket.New("shop", "10.0.0.1:7410", time.Now())
	t.Estimates = estimates
	return t
}

func TestAnyChangeBreaksTheSeal(t *testing.T) {
	secret := []byte("secret")
	text, err := withEstimates(&ticket.Estimate{Rule: 7, Key: "acme", Count: 500, Unit: "tokens"}).Seal(secret)
	if err != nil {
		t.Fatal(err)
	}
	sealed, err := ticket.Parse(text)
	if err != nil || !sealed.SignedWith(secret) || sealed.Estimates[0].Count != 500 {
		t.Fatalf("got %v, %v", sealed, err)
	}
	if sealed.SignedWith([]byte("another")) || sealed.SignedWith(nil) {
		t.Error("another secret fits")
	}
	data, _ := base64.RawURLEncoding.DecodeString(text)
	for bit := range 8 * len(data) {
		changed := slices.Clone(data)
		changed[bit/8] ^= 1 << (bit % 8)
		for _, damaged := range [][]byte{changed, data[:bit/8]} {
			if sealed, err := ticket.Parse(base64.RawURLEncoding.EncodeToString(damaged)); err == nil && sealed.SignedWith(secret) {
				t.Fatalf("%x passes for %x", damaged, data)
			}
		}
	}
}

func TestATicketThatCouldNotComeBackIsNotIssued(t *testing.T) {
	many := slices.Repeat([]*ticket.Estimate{{Key: strings.Repeat("k", 256)}}, 200)
	if _, err := withEstimates(many...).Seal([]byte("secret")); err == nil || !strings.Contains(err.Error(), "the limit is 49152") {
		t.Errorf("got %v", err)
	}
}

func TestChangesReplaceEstimates(t *testing.T) {
	tick := withEstimates(
		&ticket.Estimate{Count: 2},
		&ticket.Estimate{Count: 500, Unit: "tokens"},
		&ticket.Estimate{Count: 0, Unit: "cents"},
		&ticket.Estimate{Count: 500, Unit: "tokens", Local: true},
	)
	for _, c := range []struct {
		settlement ticket.Settlement
		want       []int64
	}{
		{ticket.Settlement{}, []int64{0, 0, 0, 0}},
		{ticket.Settlement{Costs: map[string]int64{"tokens": 120, "cents": 3, "other": 9}}, []int64{0, -380, 3, -380}},
		{ticket.Settlement{Costs: map[string]int64{"count": 0, "tokens": 800}}, []int64{-2, 300, 0, 300}},
		{ticket.Settlement{Cancel: true}, []int64{-2, -500, 0, -500}},
	} {
		local, cluster := tick.Changes(c.settlement)
		var got []int64
		for _, change := range slices.Concat(cluster, local) {
			got = append(got, change.Count)
		}
		if !slices.Equal(got, c.want) || len(local) != 1 {
			t.Errorf("%+v: got %v, %d of them local; want %v", c.settlement, got, len(local), c.want)
		}
	}
}

// slots is a table before a rule with two slots.
type slots struct {
	*ticket.Table
	t   *testing.T
	ctl *flow.Controller
}

func newSlots(t *testing.T, limit int) slots {
	table := ticket.NewTable(limit)
	t.Cleanup(table.Close)
	return slots{table, t, doortest.New(t, "rules: [{resource: db, limit: 2, mode: concurrency}]").Ctl}
}

func (s slots) hold(wait, ttl time.Duration) *ticket.Ticket {
	s.t.Helper()
	tick := withEstimates(&ticket.Estimate{Count: 1, Local: true})
	d := s.ctl.Reserve(s.t.Context(), flow.Request{Resource: "db"})
	if !d.Allowed || !s.Hold(tick, ticket.Admission{Decisions: []flow.Decision{d}, Slots: true}, wait, ttl) {
		s.t.Fatalf("not held: %+v", d)
	}
	return tick
}

func (s slots) after(d time.Duration, want ticket.Counts) {
	s.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	usage, err := s.ctl.Usage(s.t.Context(), flow.Request{Resource: "db"})
	if got := s.Counts()["shop"]; err != nil || got != want || usage[0].Used != int64(want.Open) {
		s.t.Fatalf("got %+v with the slots %+v, %v; want %+v", got, usage, err, want)
	}
}

func TestATicketLapsesAfterItsWaitAndItsTTL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSlots(t, 10)
		tick := s.hold(time.Minute, 5*time.Minute)
		s.after(6*time.Minute-1, ticket.Counts{Open: 1})
		s.after(1, ticket.Counts{Lapsed: 1})
		if _, open := s.Renew(tick, time.Minute); open {
			t.Error("a lapsed ticket was renewed")
		}
		if ended, first := s.End(tick, nil); ended != nil || !first {
			t.Errorf("a late end: open %v, first %v", ended != nil, first)
		}
		if _, first := s.End(tick, nil); first {
			t.Error("its local rules would be settled twice")
		}
	})
}

func TestRenewingCountsFromNow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSlots(t, 10)
		tick := s.hold(0, time.Minute)
		s.after(50*time.Second, ticket.Counts{Open: 1})
		s.Renew(tick, time.Hour)
		s.after(59*time.Minute, ticket.Counts{Open: 1})
		if ttl, _ := s.Renew(tick, 0); ttl != time.Hour {
			t.Errorf("renewed for %v, want the last ttl", ttl)
		}
		s.after(59*time.Minute, ticket.Counts{Open: 1})
		if ended, first := s.End(tick, nil); ended == nil || !first {
			t.Errorf("open %v, first %v", ended != nil, first)
		}
		if _, first := s.End(tick, nil); first {
			t.Error("its local rules would be settled twice")
		}
		s.after(time.Hour, ticket.Counts{})
	})
}

func TestTicketsWithoutSlotsDoNotCrowdOutThoseWith(t *testing.T) {
	s := newSlots(t, 1)
	if !s.Hold(withEstimates(), ticket.Admission{}, 0, time.Hour) || s.Hold(withEstimates(), ticket.Admission{}, 0, time.Hour) {
		t.Error("the table does not hold exactly one ticket without slots")
	}
	tick := s.hold(0, time.Hour)
	if s.Hold(withEstimates(), ticket.Admission{Slots: true}, 0, time.Hour) {
		t.Error("it holds a second ticket with slots")
	}
	s.End(tick, tokens.ErrNoOutcome)
	s.hold(0, time.Hour)
}

func TestTheTableForgetsOnlyTheOldestUnsettledTickets(t *testing.T) {
	s := newSlots(t, 3)
	var noted []*ticket.Ticket
	for range 7 {
		noted = append(noted, withEstimates(&ticket.Estimate{Local: true}))
		s.Note(noted[len(noted)-1])
	}
	for i, tick := range noted {
		if _, first := s.End(tick, nil); first != (i >= 3) {
			t.Errorf("ticket %d: first is %v", i, first)
		}
	}
}

func TestCloseFreesSlots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSlots(t, 10)
		s.hold(0, time.Minute)
		s.Close()
		s.after(time.Hour, ticket.Counts{})
		if s.Hold(withEstimates(), ticket.Admission{}, 0, time.Hour) {
			t.Error("a closed table holds a ticket")
		}
	})
}
