package flow_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/flow"
)

func quickRules(random *rand.Rand) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var yaml strings.Builder
	yaml.WriteString("rules:\n")
	for _, rule := range []string{"name: site, pattern: .*, per: ip", "name: user, resource: r, per: user, overrides: {u0: 4/s}"} {
		fmt.Fprintf(&yaml, "  - {%s, limit: %s%s%s}\n", rule, pick("9/s", "25/s", "40/3s"), pick("", "", ", ban: 300ms", ", except: {user: u1}"),
			pick("", ", buckets: 4", ", buckets: 3", ", mode: fixed-window", ", mode: sliding-log", ", mode: token-bucket", ", mode: leaky-bucket, burst: 7, nodelay: true"))
	}
	fmt.Fprintf(&yaml, "  - {name: route, resource: r, limit: %s%s}\n", pick("30/s", "100/s"), pick("", ", match: {ip: a0}"))
	return yaml.String()
}

// A request with Limits, even empty ones, takes no short cut. Both must get the same
// answers and statistics, through edits, changes to keys and borrowing.
func TestShortCutsChangeNoAnswer(t *testing.T) {
	if testing.Short() {
		t.Skip("it is long, and has one goroutine")
	}
	for seed := range uint64(25) {
		random, ctx := rand.New(rand.NewPCG(seed, 13)), t.Context()
		yaml := quickRules(random)
		short, long := newRig(t, yaml), newRig(t, yaml)
		for step := range 2000 {
			gap, event, user := random.Int64N(int64(30*ms)), random.IntN(200), fmt.Sprint("u", random.IntN(3))
			req := request(fmt.Sprintf("%s user=%s ip=a%d", []string{"r", "r", "other"}[random.IntN(3)], user, random.IntN(3)))
			req.Count, req.Priority = 1+random.IntN(2)*random.IntN(3), event < 20
			if event == 0 {
				yaml = quickRules(random)
			}
			var answers [2]string
			for i, r := range []*rig{short, long} {
				r.now.Add(gap)
				switch event {
				case 0:
					r.update(yaml)
				case 1:
					r.must(r.Grant(ctx, "user", user, 3))
				case 2:
					r.must(r.Block(ctx, "user", user, 200*ms))
				case 3, 4, 5, 6:
					r.Reserve(ctx, req)
				}
				d := r.Try(ctx, req)
				d.Done(nil)
				answers[i] = fmt.Sprint(d.Reason, d.Rule, d.Remaining, d.RetryAfter, d.Limit())
				req.Limits = amounts{}
			}
			if answers[0] != answers[1] {
				t.Fatalf("seed %d, step %d: %s by a short cut, want %s\n%s", seed, step, answers[0], answers[1], yaml)
			}
		}
		for i, got := range short.Stats().Rules {
			if want := long.Stats().Rules[i]; got.Admitted != want.Admitted || got.Refused != want.Refused || got.Completed != want.Completed {
				t.Errorf("seed %d: %+v, want %+v", seed, got, want)
			}
		}
	}
}

func TestThreeRulesAreChargedTogetherUnderLoad(t *testing.T) {
	r := newRig(t, `rules:
  - {name: site, pattern: .*, per: ip, limit: 900/h}
  - {name: user, resource: r, per: user, limit: 700/h, mode: token-bucket}
  - {name: route, resource: r, limit: 2000/h}`)
	var admitted atomic.Int64
	var callers sync.WaitGroup
	for g := range 12 {
		callers.Go(func() {
			req := request(fmt.Sprintf("r user=%d ip=%d", g%4, g%3))
			for range 800 {
				if r.Try(t.Context(), req).Allowed {
					admitted.Add(1)
				}
			}
		})
	}
	callers.Wait()
	var byAddress, byUser int64
	for i := range 4 {
		usage := r.usage(fmt.Sprintf("r user=%d ip=%d", i, i))
		byUser, byAddress = byUser+usage[0].Used, byAddress+usage[2].Used
	}
	if admitted.Load() != 2000 || byAddress != 2000 || byUser != 2000 {
		t.Errorf("%d admitted, %d charged to addresses and %d to users; want 2000", admitted.Load(), byAddress, byUser)
	}
}

// Above 2,000 calls a second, top keys and response times come from a sample.
func TestSamplesFollowNoRhythmOfTheTraffic(t *testing.T) {
	r := newRig(t, one("limit: 1000000/s, per: user"))
	reqs := []flow.Request{request("r user=a"), request("r user=b"), request("r user=c"), request("r user=d")}
	const calls = 200_000
	for i := range calls {
		d := r.Try(t.Context(), reqs[i%4])
		r.now.Add(int64(i%4) * int64(10*time.Microsecond))
		d.Done(nil)
	}
	s := r.Stats().Rules[0]
	if len(s.TopKeys) != 4 {
		t.Fatalf("%+v", s.TopKeys)
	}
	for _, key := range s.TopKeys {
		wantBetween(t, "calls of "+key.Key, int(key.Offered), calls/4*7/10, calls/4*13/10)
	}
	wantBetween(t, "mean response time in ns", int(s.ResponseTime/calls), 12_500, 17_500)
}
