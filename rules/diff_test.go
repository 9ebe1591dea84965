package rules_test

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/rules"
)

func diff(t testing.TB, before, after *rules.Set) rules.Differences {
	t.Helper()
	changes, err := rules.Diff(before, after)
	if err != nil {
		t.Fatal(err)
	}
	return changes
}

func TestDiffText(t *testing.T) {
	got := diff(t, parse(t, `
rules:
  - {resource: a, limit: 1/s}
  - {name: b, resource: b, per: u, limit: 1/s, overrides: {x: 2/s, y: 3/s}}
  - {resource: same, limit: 1/s}
breakers: [{resource: a, strategy: error-count, threshold: 1}]
system: {max_cpu: 0.5}`), parse(t, `
rules:
  - {resource: same, limit: 1/s, buckets: 50, scope: cluster}
  - {name: b, resource: b, per: u, limit: 1/s, overrides: {x: 2/s, z: 4/s}, mode: smooth}
  - {resource: a, limit: 60/m}
system: {max_cpu: 0.75}
access: [{resource: "a\u202e", deny: [x, "y, z"]}]`)).String()
	const want = `- rule a
    resource: a
    limit: 1/s
~ rule b
    overrides.z: (unset) -> 4/s
    mode: default -> smooth
    overrides.y: 3/s -> (unset)
+ rule a:1m (starts afresh)
    resource: a
    limit: 60/m
- breaker a:error-count
    resource: a
    strategy: error-count
    threshold: 1
~ system
    max_cpu: 0.5 -> 0.75
+ access "a\u202e:deny"
    resource: "a\u202e"
    deny: [x, "y, z"]
`
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestWhatStartsAfresh(t *testing.T) {
	before := parse(t, "rules: [{name: n, resource: a, limit: 1/s}]")
	for after, want := range map[string][]string{
		"name: n, resource: a, limit: 9/h, mode: token-bucket": nil,
		"name: n, resource: b, limit: 1/s":                     nil,
		"name: m, resource: b, limit: 1/s":                     nil,
		"name: m, resource: a, limit: 1/s":                     {"m"},
		"name: n, resource: a, limit: 1/s, unit: u":            {"n"},
		"name: n, resource: a, limit: 1/s, per: u":             {"n"},
		"name: n, resource: a, limit: 1/s, scope: local":       {"n"},
		"name: n, resource: a, limit: 1, mode: concurrency":    {"n"},
	} {
		changes := diff(t, before, parse(t, "rules: [{"+after+"}]"))
		var afresh []string
		for _, d := range changes {
			if d.Afresh {
				afresh = append(afresh, d.Name)
			}
		}
		if len(changes) == 0 || !slices.Equal(afresh, want) {
			t.Errorf("to {%s}:\n%vwant afresh: %q", after, changes, want)
		}
	}
}

func TestARuleSwitchedOffAndOnDoesNotStartAfresh(t *testing.T) {
	on, off := parse(t, "rules: [{resource: a, limit: 1/d}]"), parse(t, "rules: [{resource: a, limit: 1/d, disabled: true}]")
	if stopping, starting := diff(t, on, off), diff(t, off, on); stopping[0].Afresh || starting[0].Afresh {
		t.Errorf("off:\n%von:\n%v", stopping, starting)
	}
}

func TestDiffOfEqualEmptyAndInvalidSets(t *testing.T) {
	if changes := diff(t, everything(), resolve(t, everything())); changes.String() != "no changes\n" {
		t.Errorf("resolving changed:\n%v", changes)
	}
	if added, removed := diff(t, nil, everything()), diff(t, everything(), nil); len(added) != 16 || len(removed) != 16 {
		t.Errorf("%d added and %d removed, want 15 each", len(added), len(removed))
	}
	_, err := rules.Diff(nil, &rules.Set{Rules: []rules.Rule{{}}})
	says(t, err, "the new set: rules[0].resource")
}

func TestEditingOneRule(t *testing.T) {
	const text = "rules: [{resource: a, limit: 1/s}, {resource: b, limit: 1/s}]"
	set := parse(t, text)
	for window, want := range map[time.Duration]string{
		time.Second: "{resource: a, limit: 5/s}",
		time.Minute: "{name: a, resource: a, limit: 5/m}", // named, or it would lose its budget
	} {
		r, err := set.Rule("a")
		if err != nil {
			t.Fatal(err)
		}
		r.Limit = rules.Limit{Count: 5, Window: window}
		edited, err := set.WithRule(r)
		if err != nil {
			t.Fatal(err)
		}
		sameSet(t, edited, parse(t, "rules: ["+want+", {resource: b, limit: 1/s}]"))
	}

	r, err := rules.ParseRule([]byte("resource: a\nlimit: 9/h"))
	if err != nil {
		t.Fatal(err)
	}
	if longer, err := set.WithRule(r); err != nil || len(longer.Rules) != 3 || !reflect.DeepEqual(longer.Rules[2], r) {
		t.Errorf("adding gave %v, %v", longer, err)
	}
	if first, err := (*rules.Set)(nil).WithRule(r); err != nil || len(first.Rules) != 1 {
		t.Errorf("adding to no set gave %v, %v", first, err)
	}
	r.Burst = 1
	_, err = set.WithRule(r)
	says(t, err, "does not apply")
	_, err = rules.ParseRule([]byte("resource: a\nlimit: 9"))
	says(t, err, "line 2: limit: 9 has no window")
	sameSet(t, set, parse(t, text))
}

func TestDeletingOneEntry(t *testing.T) {
	set := everything()
	for _, name := range []string{"checkout", "read:related=write:concurrency", "slow-search", "*:error-count", "staff-only", "~.*:deny:ip"} {
		shorter, err := set.Without(name)
		if err != nil {
			t.Fatal(err)
		}
		if changes := diff(t, set, shorter); len(changes) != 1 || changes[0].Change != rules.Removed || changes[0].Name != name {
			t.Errorf("deleting %s:\n%v", name, changes)
		}
	}
	if _, err := set.Without("login"); !errors.Is(err, rules.ErrNotFound) || !strings.Contains(err.Error(), `did you mean "login-per-user"`) {
		t.Errorf("deleting by resource gave %v", err)
	}
	if _, err := set.Rule("slow-search"); !errors.Is(err, rules.ErrNotFound) {
		t.Errorf("asking for a breaker gave %v", err)
	}
	sameSet(t, set, everything())
}
