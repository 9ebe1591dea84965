package flow_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/sluice/sluice/flow"
)

func TestExplain(t *testing.T) {
	r := newRig(t, `
rules:
  - {name: own, resource: /login, per: ip, limit: 1/h, overrides: {"2001:db8::/32": 2/h}}
  - {name: tiered, pattern: /log.*, per: user, limit: 5/d, tiers: {label: plan, limits: {pro: 9/d}}}
  - {name: free, resource: /login, match: {plan: [free, trial]}, limit: 1/s}
  - {name: excepted, resource: /login, except: {ip: "2001:db8::7"}, limit: 1/s}
  - {name: skipped, resource: /login, per: Plan, if_missing: skip, limit: 1/s}
  - {name: "off", resource: /login, limit: 1/s, disabled: true}
  - {name: typo, resource: /Logni, limit: 1/s}
  - {name: glob, resource: /lo*, limit: 1/s}
  - {name: part, pattern: login, limit: 1/s}
  - {name: unrelated, resource: /logout, limit: 1/s}
access: [{name: staff, resource: /login, allow: [web]}]
breakers: [{name: all, default: true, strategy: error-count, threshold: 1}]`)
	lines := func(matches []flow.Match) (out []string) {
		for _, m := range matches {
			out = append(out, fmt.Sprintf("%s %s [%s] %v %v: %s", m.Kind, m.Name, m.Key, m.Limit, m.Refuses, m.Why))
		}
		return out
	}
	matches, misses := r.Explain(request("/login ip=2001:db8::7 plan=pro"))
	if got, want := lines(matches), []string{
		`access staff [] 0 true: the label "origin" is missing`,
		`breaker all [] 0 false: `,
		`rule own [2001:db8::/64] 2/h false: the limit is that of the override for "2001:db8::/32"`,
		`rule tiered [] 9/d false: the limit is that of the tier "pro"; the label "user" is missing, and all such requests share one budget`,
	}; !slices.Equal(got, want) {
		t.Errorf("matches:\n%q\nwant\n%q", got, want)
	}
	if got, want := lines(misses), []string{
		`rule free [] 1/s false: the label "plan" is "pro", and match needs "free" or "trial"`,
		`rule excepted [] 1/s false: the label "ip" is "2001:db8::7", which except skips`,
		`rule skipped [] 1/s false: the label "Plan" is missing ("plan" is another), and if_missing is skip`,
		`rule off [] 1/s false: it is disabled`,
		`rule typo [] 1/s false: its resource is "/Logni"`,
		`rule glob [] 1/s false: its resource "/lo*" is an exact name, in which "*" stands for itself`,
		`rule part [] 1/s false: its pattern "login" matches only a part of the name`,
	}; !slices.Equal(got, want) {
		t.Errorf("misses:\n%q\nwant\n%q", got, want)
	}
	r.admits("/login ip=2001:db8::7 plan=pro user=a origin=web", 2, 3) // nothing was spent
}

func TestExplainKnowsRoutesAndFleets(t *testing.T) {
	r := newRig(t, "rules: [{resource: GET /report, limit: 1/s, per_node: true}]")
	for asked, want := range map[string]string{
		"GET /report":  "the limit is multiplied by the number of clients",
		"/report":      `its resource is "GET /report"`,
		"POST /report": `its resource is "GET /report"`,
		"HEAD /report": `its resource is "GET /report", which is the name that the middleware gives to HEAD too`,
	} {
		if all := slices.Concat(r.Explain(flow.Request{Resource: asked})); len(all) != 1 || all[0].Why != want {
			t.Errorf("%s: %+v, want %s", asked, all, want)
		}
	}
}

func TestAHeadersNameMayBeInAnyLetterCase(t *testing.T) {
	r := newRig(t, "rules: [{resource: a, per: header.x-api-key, limit: 1/h}]")
	if matches, _ := r.Explain(request("a header.X-Api-Key=k")); len(matches) != 1 || matches[0].Key != "k" {
		t.Errorf("got %+v, want the key k", matches)
	}
	for _, step := range []struct {
		request string
		want    bool
	}{{"a header.X-Api-Key=k", true}, {"a header.X-Api-Key=other", true}, {"a header.x-api-key=k", false}} {
		if d := r.Try(t.Context(), request(step.request)); d.Allowed != step.want {
			t.Errorf("%s: allowed is %t", step.request, d.Allowed)
		}
	}
}
