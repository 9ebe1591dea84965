package flow_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/rules"
)

func TestUpdateKeepsWhatWasSpent(t *testing.T) {
	for _, tc := range []struct {
		name, next string
		want       int
	}{
		{"same", one("limit: 10/m"), 3},
		{"raised", one("limit: 15/m"), 8},
		{"lowered", one("limit: 5/m"), 0},
		{"longer window", one("limit: 10/h"), 3},
		{"other buckets", one("limit: 10/m, buckets: 3"), 3},
		{"fixed window", one("limit: 10/m, mode: fixed-window"), 3},
		{"sliding log", one("limit: 10/m, mode: sliding-log"), 3},
		{"token bucket", one("limit: 10/m, mode: token-bucket"), 3},
		{"renamed", "rules: [{name: other, resource: r, limit: 10/m}]", 10},
		{"other scope", one("limit: 10/m, scope: local"), 10},
		{"keyed", one("limit: 10/m, per: user"), 10},
		{"concurrency", one("limit: 10, mode: concurrency"), 10},
		{"removed", "rules: [{resource: other, limit: 1/s}]", 20},
	} {
		t.Run(tc.name, func(t *testing.T) {
			r := newRig(t, one("limit: 10/m"))
			r.at(5*time.Second).admits("r", 7, 7)
			r.at(6 * time.Second).update(tc.next)
			r.admits("r", tc.want, 20)
		})
	}
}

func TestAShorterWindowKeepsWhatPassedTheGateInIt(t *testing.T) {
	r := newRig(t, one("limit: 10/d, mode: fixed-window"))
	r.admits("r", 3, 3)
	r.at(5*time.Hour).admits("r", 7, 7)
	r.update(one("limit: 10/h"))
	wantBetween(t, "left", int(r.try("r").Remaining), 0, 2)
}

func TestARuleSwitchedOffAndOnKeepsWhatWasSpent(t *testing.T) {
	r := newRig(t, one("limit: 10/h"))
	r.admits("r", 7, 7)
	r.update(one("limit: 10/h, disabled: true"))
	r.admits("r", 20, 20)
	r.update(one("limit: 10/h"))
	r.admits("r", 3, 20)
}

func TestUpdateEndsARefusalAtOnce(t *testing.T) {
	r := newRig(t, one("limit: 1/h"))
	r.admits("r", 1, 5)
	r.update(one("limit: 3/h"))
	r.admits("r", 2, 5)
}

func TestRaisingAWarmLimitNeverLowersTheRate(t *testing.T) {
	for _, mode := range warmingModes() {
		for _, offset := range []time.Duration{0, 430 * ms} {
			r := newRig(t, one("limit: 100/s, mode: "+mode))
			r.at(offset).offer(300, 15)
			r.update(one("limit: 110/s, mode: " + mode))
			var went []uint64
			for range 6 {
				before := r.Stats().Rules[0].Admitted
				r.offer(300, 1)
				went = append(went, r.Stats().Rules[0].Admitted-before)
			}
			if slices.Min(went) < 100 || went[5] < 109 || went[5] > 111 {
				t.Errorf("%s: %v a second after the edit", mode, went)
			}
		}
	}
}

func TestChangeOfModeKeepsWarmth(t *testing.T) {
	for _, from := range warmingModes() {
		for _, to := range warmingModes() {
			r := newRig(t, one("limit: 100/s, mode: "+from))
			r.offer(300, 15)
			r.update(one("limit: 100/s, mode: " + to))
			wantBetween(t, from+" to "+to, r.offer(300, 3)[2], 95, 101)
		}
	}
}

func TestSlotsSurviveAnEdit(t *testing.T) {
	r := newRig(t, one("limit: 2, mode: concurrency"))
	first, second := r.try("r"), r.try("r")
	r.update(one("limit: 1, mode: concurrency"))
	first.Done(nil)
	r.admits("r", 0, 1)
	second.Done(nil)
	third := r.try("r")
	r.update(one("limit: 1/h"))
	r.admits("r", 1, 2)
	third.Done(nil)
	r.admits("r", 0, 1)
}

func TestInvalidUpdateLeavesTheOldRules(t *testing.T) {
	r := newRig(t, one("limit: 2/s"))
	bad := parse(t, `rules: [{resource: r, limit: 9/s}, {resource: s, limit: 1/s}]`)
	bad.Rules[1].Mode = "tocken-bucket"
	if _, err := flow.New(bad); err == nil || r.Update(bad) == nil {
		t.Error("an invalid set was accepted")
	}
	r.admits("r", 2, 9)
	if err := r.Update(nil); err != nil {
		t.Fatal(err)
	}
	r.admits("r", 9, 9)
}

func TestSetsAreCopiedInAndOut(t *testing.T) {
	set := parse(t, one("limit: 1/h, match: {plan: free}"))
	ctl, err := flow.New(set)
	if err != nil {
		t.Fatal(err)
	}
	set.Rules[0].Match["plan"] = "edited"
	ctl.Rules().Rules[0].Match["plan"] = "edited"
	if got := ctl.Rules().Rules[0]; got.Match["plan"] != "free" || got.Mode != rules.ModeDefault {
		t.Errorf("the rule in force is %+v", got)
	}
}

func TestAMillionResourcesWithoutARule(t *testing.T) {
	r := newRig(t, `rules: [{resource: r, limit: 1/s}, {pattern: "/api/v[0-9]+", limit: 1/s}]`)
	before := heapInUse()
	for i := range 1_000_000 {
		if !r.Try(t.Context(), flow.Request{Resource: fmt.Sprint("name", i)}).Allowed {
			t.Fatalf("name %d was refused", i)
		}
	}
	if grown := heapInUse() - before; grown > 1<<20 {
		t.Errorf("the heap grew by %d bytes", grown)
	}
	r.update(`rules: [{resource: new, limit: 2/s}]`)
	r.admits("new", 2, 5)
}
