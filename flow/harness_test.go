package flow_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/rules"
)

const (
	ms       = time.Millisecond
	midnight = 1_700_006_400 * int64(time.Second)
)

func parse(t testing.TB, yaml string) *rules.Set {
	t.Helper()
	set, err := rules.Parse([]byte(yaml))
	if err != nil {
		t.Fatal(err)
	}
	return set
}

// one is a set of one rule on the resource "r".
func one(fields string) string { return "rules: [{name: rule, resource: r, " + fields + "}]" }

// request reads "resource label=value ...".
func request(text string) flow.Request {
	words := strings.Split(text, " ")
	req := flow.Request{Resource: words[0], Labels: map[string]string{}}
	for _, word := range words[1:] {
		name, value, _ := strings.Cut(word, "=")
		req.Labels[name] = value
	}
	return req
}

// rig is a controller on a clock that the test sets, in time since a midnight.
type rig struct {
	*flow.Controller
	t   *testing.T
	now atomic.Int64
}

func newRig(t *testing.T, yaml string, opts ...func(*tokens.Wiring)) *rig {
	t.Helper()
	r := &rig{t: t, Controller: live(t, yaml)}
	wiring := tokens.Wiring{Clock: func() int64 { return midnight + r.now.Load() }}
	for _, opt := range opts {
		opt(&wiring)
	}
	tokens.Inside(r.Controller).Wire(wiring)
	return r
}

// live is a controller on the real clock, or on that of a synctest bubble.
func live(t testing.TB, yaml string) *flow.Controller {
	t.Helper()
	ctl, err := flow.New(parse(t, yaml))
	if err != nil {
		t.Fatal(err)
	}
	return ctl
}

func (r *rig) at(t time.Duration) *rig {
	r.now.Store(int64(t))
	return r
}

func (r *rig) update(yaml string) {
	r.t.Helper()
	if err := r.Update(parse(r.t, yaml)); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) try(text string) flow.Decision     { return r.Try(r.t.Context(), request(text)) }
func (r *rig) reserve(text string) flow.Decision { return r.Reserve(r.t.Context(), request(text)) }

// admits offers the request some times at the present instant, and checks how many pass without a wait.
func (r *rig) admits(text string, want, offered int) {
	r.t.Helper()
	got, req := 0, request(text)
	for range offered {
		if r.Try(r.t.Context(), req).Allowed {
			got++
		}
	}
	if got != want {
		r.t.Errorf("at %v: %q admitted %d of %d, want %d", time.Duration(r.now.Load()), text, got, offered, want)
	}
}

// queues checks the waits of reservations made one after another.
func (r *rig) queues(waits ...time.Duration) (made []flow.Decision) {
	r.t.Helper()
	for i, want := range waits {
		d := r.reserve("r")
		if made = append(made, d); !d.Allowed || d.Wait != want {
			r.t.Errorf("reservation %d: allowed %v after %v, want a wait of %v", i, d.Allowed, d.Wait, want)
		}
	}
	return made
}

// offer reserves "r" at even steps for some seconds from now, and returns how
// many requests went on in each of those seconds.
func (r *rig) offer(perSecond, seconds int) []int {
	went, from, req := make([]int, seconds), time.Duration(r.now.Load()), request("r")
	for i := range perSecond * seconds {
		t := time.Duration(i) * time.Second / time.Duration(perSecond)
		if d := r.at(from+t).Reserve(r.t.Context(), req); d.Allowed && int((t+d.Wait)/time.Second) < seconds {
			went[(t+d.Wait)/time.Second]++
		}
	}
	r.at(from + time.Duration(seconds)*time.Second)
	return went
}

func sum(counts []int) (n int) {
	for _, c := range counts {
		n += c
	}
	return n
}

func wantRefusal(t *testing.T, d flow.Decision, reason flow.Reason, rule string) {
	t.Helper()
	if d.Allowed || d.Reason != reason || d.Rule != rule {
		t.Errorf("allowed %v, reason %v, rule %q; want a refusal for %v by %q", d.Allowed, d.Reason, d.Rule, reason, rule)
	}
}

func wantBetween(t *testing.T, what string, got, least, most int) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s: %d, want %d to %d", what, got, least, most)
	}
}

func rateModes() []string {
	return []string{
		"default", "fixed-window", "sliding-log", "token-bucket", "leaky-bucket",
		"throttling", "smooth", "warm-up", "warm-up-throttling", "smooth-warm-up",
	}
}

func warmingModes() []string { return []string{"warm-up", "warm-up-throttling", "smooth-warm-up"} }
