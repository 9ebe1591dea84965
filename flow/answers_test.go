package flow_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/flow"
)

func TestWhatCanNeverFitIsToldSo(t *testing.T) {
	never := map[string]int{"limit: 3, mode: concurrency": 4, "limit: 10/m, mode: token-bucket, burst: 20": 21, "limit: 10/m, ban: 1h": 11}
	for _, mode := range rateModes() {
		never["limit: 0/m, mode: "+mode] = 1
	}
	for _, mode := range []string{"default", "fixed-window", "sliding-log", "token-bucket", "leaky-bucket", "warm-up"} {
		never["limit: 10/m, mode: "+mode] = 11
	}
	for fields, count := range never {
		for _, per := range []string{"", ", per: user"} {
			for _, r := range []*rig{newRig(t, one(fields+per)), newClusterRig(t, one(fields+per))} {
				r.admits("r", min(count-1, 1), 1)
				if d := r.Try(t.Context(), flow.Request{Resource: "r", Count: count}); d.Reason != flow.ReasonTooLarge || d.RetryAfter != 0 || d.Rule != "rule" {
					t.Errorf("%s%s: a count of %d gets %+v", fields, per, count, d)
				}
			}
		}
	}
}

func TestTheRetryIsForAllRules(t *testing.T) {
	r := newClusterRig(t, `rules: [{name: here, resource: r, limit: 2/3s, scope: local}, {name: fleet, resource: r, limit: 2/h}]`)
	r.admits("r", 2, 2)
	if d := r.try("r"); d.RetryAfter != time.Hour || d.Rule != "fleet" {
		t.Errorf("%+v, want a retry in an hour", d)
	}
}

func TestARetryFitsAColdRule(t *testing.T) {
	r := newRig(t, one("limit: 3/2s, mode: warm-up"))
	for range 40 {
		r.now.Add(int64(170 * ms))
		if d := r.try("r"); !d.Allowed {
			r.now.Add(int64(d.RetryAfter))
			r.admits("r", 1, 1)
		}
	}
	wantBetween(t, "refusals", int(r.Stats().Rules[0].Refused), 10, 40)
}

func TestALargeCountAlwaysQueuesInALeakyBucket(t *testing.T) {
	r, req := newRig(t, one("limit: 1/h, mode: leaky-bucket, burst: 5")), flow.Request{Resource: "r", Count: 3}
	brief, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	hurried, late := r.Try(brief, req), r.Acquire(brief, req)
	wantRefusal(t, hurried, flow.ReasonTooLarge, "rule")
	wantRefusal(t, late, flow.ReasonDeadline, "rule")
	if patient := r.Reserve(brief, req); hurried.RetryAfter+late.RetryAfter != 0 || patient.Wait != 2*time.Hour {
		t.Errorf("retries after %v and %v, and a wait of %v", hurried.RetryAfter, late.RetryAfter, patient.Wait)
	}
}

func TestAPacerWithNoQueueWarmsUp(t *testing.T) {
	went := newRig(t, one("limit: 100/s, mode: warm-up-throttling, max_wait: 0s")).offer(80, 60)
	wantBetween(t, "in the first second", went[0], 25, 35)
	wantBetween(t, "in the last ten", sum(went[50:]), 800, 800)
}

func TestASecondDoneFreesAndReportsNothing(t *testing.T) {
	r := newRig(t, one("limit: 2, mode: concurrency"))
	d := r.try("r")
	r.admits("r", 1, 5)
	d.Done(nil)
	d.Done(nil)
	d.Cancel()
	r.admits("r", 1, 5)
	if completed := r.Stats().Rules[0].Completed; completed != 1 {
		t.Errorf("%d calls completed", completed)
	}
}

func randomRules(random *rand.Rand) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var yaml strings.Builder
	yaml.WriteString("rules:\n")
	for i := range 1 + random.IntN(3) {
		mode, extra := pick(rateModes()...), ""
		switch mode {
		case "leaky-bucket":
			extra = pick("", ", burst: 5", ", burst: 5, delay: 2", ", burst: 5, nodelay: true")
		case "token-bucket":
			extra = pick("", ", burst: 4", ", burst: 40")
		case "throttling", "smooth", "warm-up-throttling", "smooth-warm-up":
			extra = pick("", ", max_wait: 0s", ", max_wait: 3s")
		}
		fmt.Fprintf(&yaml, "  - {name: r%d, resource: r, mode: %s, limit: %s, scope: %s%s%s%s}\n", i, mode,
			pick("2/s", "3/2s", "2.5/s", "0.5/s", "12/s", "30/s", "20/m"), pick("local", "cluster"), extra,
			pick("", ", per: user"), pick("", "", "", "", ", ban: 4s"))
	}
	return yaml.String()
}

// With no other traffic, a refused request is admitted at its RetryAfter. One that is
// told that it can never fit is refused whenever it comes.
func TestAnswersAreTrue(t *testing.T) {
	var retried, tooLarge int
	for seed := range uint64(400) {
		random := rand.New(rand.NewPCG(seed, 15))
		yaml := randomRules(random)
		r := newClusterRig(t, yaml)
		ask := []func(flow.Request) flow.Decision{
			func(req flow.Request) flow.Decision { return r.Try(t.Context(), req) },
			func(req flow.Request) flow.Decision { return r.Reserve(t.Context(), req) },
		}
		for step := range 150 {
			r.now.Add(int64(random.ExpFloat64() * float64(100*ms)))
			req, way := flow.Request{Resource: "r", Count: 1 + random.IntN(2)*random.IntN(7)}, random.IntN(2)
			d := ask[way](req)
			if d.Allowed || random.IntN(3) > 0 {
				continue
			}
			wait := d.RetryAfter
			if d.Reason == flow.ReasonTooLarge {
				tooLarge++
				wait = time.Duration(random.Int64N(int64(time.Minute)))
			} else {
				retried++
			}
			r.now.Add(int64(wait))
			again := ask[way](req)
			// The one exception: a count above the cold limit of a warm-up rule, which cooled
			// while another rule or a ban kept the caller waiting.
			cooled := again.Reason == flow.ReasonTooLarge && strings.Contains(yaml, again.Rule+", resource: r, mode: warm-up,")
			if cooled && req.Count > 1 && (d.Rule != again.Rule || d.Reason == flow.ReasonBlocked) {
				continue
			}
			if again.Allowed == (d.Reason == flow.ReasonTooLarge) || again.Allowed != (d.RetryAfter > 0) {
				t.Errorf("seed %d, step %d, way %d: a count of %d is refused by %s for %v with a retry after %v; %v later: %v, retry after %v\n%s",
					seed, step, way, req.Count, d.Rule, d.Reason, d.RetryAfter, wait, again.Err(), again.RetryAfter, yaml)
				break
			}
		}
	}
	if retried < 1000 || tooLarge < 1000 {
		t.Errorf("only %d retries and %d requests that are too large", retried, tooLarge)
	}
}
