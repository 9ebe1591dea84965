package flow_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/sluice/sluice/flow"
)

func TestOneAddressThatTriesManyNamesLocksNobodyOut(t *testing.T) {
	r := newRig(t, `rules:
  - {name: user, resource: r, per: user, limit: 5/h, max_keys: 1100}
  - {name: address, resource: r, per: ip, limit: 10/m}`)
	req := request("r ip=192.0.2.1")
	for i := range 20_000 {
		req.Labels["user"] = fmt.Sprint("guess-", i)
		r.Try(t.Context(), req)
		r.Peek(t.Context(), request(fmt.Sprint("r user=peek-", i, " ip=peek-", i)))
	}
	for i := range 1000 {
		r.admits(fmt.Sprintf("r user=%d ip=10.0.%d.%d", i, i/256, i%256), 1, 1)
	}
	if s := r.Stats().Rules; s[0].Keys != 1010 || s[0].Overflow != 0 || s[1].Keys != 1001 {
		t.Errorf("%d users with an overflow of %d, and %d addresses", s[0].Keys, s[0].Overflow, s[1].Keys)
	}
}

func TestASmallTableKeepsUpWithNewUsers(t *testing.T) {
	r := newRig(t, one("per: user, limit: 100/h, mode: token-bucket, max_keys: 1000"))
	for i := range 3000 {
		r.at(time.Duration(i)*time.Second).admits(fmt.Sprint("r user=", i), 1, 1)
	}
	if overflow := r.Stats().Rules[0].Overflow; overflow != 0 {
		t.Errorf("an overflow of %d", overflow)
	}
}

func TestKeysOfOneRequestPastMaxKeysGetTheirLimitAndNoMore(t *testing.T) {
	r := newRig(t, one("per: user, limit: 5/h, max_keys: 1"))
	req := flow.RuleRequest{Rule: "rule"}
	for i := range 200 {
		req.Keys = append(req.Keys, fmt.Sprint(i))
	}
	admitted := 0
	for range 10 {
		if r.ReserveRule(t.Context(), req).Allowed {
			admitted++
		}
	}
	// Two keys that share a hashed budget spend it twice as fast.
	wantBetween(t, "requests admitted", admitted, 2, 5)
	if s := r.Stats().Rules[0]; s.Keys != 1 || s.Overflow < uint64(199*admitted) {
		t.Errorf("%d keys and an overflow of %d", s.Keys, s.Overflow)
	}
}

func TestAnOverrideThatComesAndGoesErasesNothing(t *testing.T) {
	const quota = "per: user, limit: 900/30d"
	r := newRig(t, one(quota))
	r.admits("r user=ann", 800, 800)
	r.update(one(quota + ", overrides: {ann: 2000/d}"))
	r.at(72*time.Hour).admits("r user=ann", 30, 30)
	r.at(144*time.Hour).admits("r user=ann", 30, 30)
	r.at(200 * time.Hour).Stats() // sweeps
	r.update(one(quota))
	r.admits("r user=ann", 40, 100)
}

func TestTopKeysFindASmallOffenderAmongMany(t *testing.T) {
	if testing.Short() {
		t.Skip("it is long, and has one goroutine")
	}
	for _, fields := range []string{"", ", shadow: true"} {
		r, req := newRig(t, one("per: user, limit: 5/m"+fields)), request("r")
		const seconds = 120
		for i := range 200 * seconds {
			r.at(time.Duration(i) * 5 * ms)
			req.Labels["user"] = fmt.Sprint(i * 7919 % 100_000)
			if i%600 >= 594 {
				req.Labels["user"] = fmt.Sprint("eager-", i/600) // refused once
			}
			r.Try(t.Context(), req)
			if i%40 == 0 {
				r.try("r user=offender")
			}
		}
		top := r.Stats().Rules[0].TopRefused
		if len(top) == 0 || top[0].Key != "offender" {
			t.Fatalf("%q: %+v", fields, top)
		}
		wantBetween(t, "refused", int(top[0].Refused), 5*seconds-10, 5*seconds-10)
		wantBetween(t, "offered", int(top[0].Offered), 5*seconds-5, 5*seconds)
	}
}
