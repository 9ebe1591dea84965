package rules_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/rules"
)

func TestEnvoyTreeBecomesRules(t *testing.T) {
	set := parse(t, `
domain: shop/edge/http
descriptors:
  - {key: path, value: /open, rate_limit: {unlimited: true, replaces: [{name: base}, {name: gone}]}}
  - {key: path, value: /api/*, rate_limit: {unit: MINUTE, requests_per_unit: 5}, share_threshold: true, shadow_mode: true}
  - {key: path, value: /a*, rate_limit: {unit: month, requests_per_unit: 6}, quota_mode: true, metadata: {a: [1]}}
  - {key: path, rate_limit: {unit: second, requests_per_unit: 7, name: base}, detailed_metric: true}
  - {key: user, rate_limit: {unit: hour, requests_per_unit: 1}, descriptors: [{key: user, value: 7, rate_limit: {unit: day}}]}
  - {key: user, value: vip, rate_limit: {unit: hour, requests_per_unit: 9}}`)
	survivesWriting(t, set)
	own := set.Rules[len(set.Rules)-6:]
	if own[0].Name != "descriptor(*)/second" || own[5].Limit.String() != "0/365d" {
		t.Errorf("the rules for descriptors' own limits are %+v", own)
	}
	set.Rules = slices.Delete(set.Rules, len(set.Rules)-6, len(set.Rules))
	sameSet(t, set, parse(t, `
namespace: shop/edge/http
rules:
  - {name: descriptor(path=/open), description: Unlimited., resource: descriptor(path), match: {path: /open},
     limit: 1000000000000/s, mode: fixed-window, scope: local, replaces: base}
  - {name: descriptor(path=/api/*), resource: descriptor(path), match: {path: {pattern: /api/.*}}, limit: 5/m, mode: fixed-window, shadow: true}
  - {name: descriptor(path=/a*), resource: descriptor(path), match: {path: {pattern: /a.*}}, except: {path: {pattern: /api/.*}},
     per: path, limit: 6/30d, mode: fixed-window, quota_mode: true}
  - {name: base, resource: descriptor(path), except: {path: [/open, {pattern: /api/.*}, {pattern: /a.*}]}, per: path, limit: 7/s, mode: fixed-window}
  - {name: descriptor(user), resource: descriptor(user), per: user, limit: 1/h, overrides: {vip: 9/h}, mode: fixed-window}
  - {name: "descriptor(user,user=7)", resource: "descriptor(user,user)", match: {entry2: 7}, except: {entry1: vip}, per: entry1, limit: 0/d, mode: fixed-window}`))
}

func TestEnvoyFilesRefused(t *testing.T) {
	for descriptors, want := range map[string]string{
		"[{value: a}]":                            "key is missing",
		"[{key: a*}]":                             "only a value",
		"[{key: a}, {key: a, value: ''}]":         "is also descriptors[0] at line 2",
		"[{key: a, ratelimit: {}}]":               `did you mean "rate_limit"?`,
		"[{key: a, rate_limit: {}}]":              "unit is missing",
		"[{key: a, rate_limit: {unit: minutes}}]": `did you mean "minute"?`,
		"[{key: a, share_threshold: true}]":       "needs a value with the wildcard",
		"[a]":                                     "takes an object",
		"":                                        "the file has no descriptors",

		"[{key: a, rate_limit: {unit: day, unlimited: true}}]":                "not both",
		"[{key: a, rate_limit: {unit: day, requests_per_unit: -1}}]":          "must be from 0 to 4294967295",
		"[{key: a, rate_limit: {unit: day, shadow_mode: true}}]":              "move it up",
		"[{key: a, rate_limit: {unit: day, name: n, replaces: [{name: n}]}}]": "must name another",
	} {
		t.Run(descriptors, func(t *testing.T) {
			if e := refused(t, "domain: d\ndescriptors: "+descriptors, want); e.Line == 0 {
				t.Errorf("%v has no line", e)
			}
		})
	}
	refused(t, "descriptors: []", "domain is missing")
	refused(t, "{domain: ../d, descriptors: []}", "must begin with a letter or digit")
	refused(t, "rules: [{resource: a, limit: 1/s, quota_mode: true}]", "the Envoy door asks for")
	refused(t, "rules: [{resource: descriptor(a), limit: 1/s, replaces: b}]", `no rule has the name "b"`)
}

func TestSeveralDomains(t *testing.T) {
	domain := func(name, key string) string {
		return "domain: " + name + "\ndescriptors: [{key: " + key + ", rate_limit: {unit: day, requests_per_unit: 1}}]\n"
	}
	paths := files(t, domain("b", "x")+"---\n"+domain("a", "x"), domain("b", "y"))
	sets, err := rules.Loader{}.Load(paths...)
	if err != nil || len(sets) != 2 || sets[0].Namespace != "b" || len(sets[0].Rules) != len(sets[1].Rules)+1 {
		t.Fatalf("got %v, %v", sets, err)
	}
	again, err := rules.Loader{}.Parse([]byte(strings.Join([]string{string(sets[0].YAML()), string(sets[1].YAML())}, "---\n")))
	if err != nil {
		t.Fatal(err)
	}
	sameSet(t, again[1], sets[1])

	_, err = rules.Load(paths...)
	says(t, err, "a set has one namespace")
	_, err = rules.Loader{}.Load(append(paths, files(t, "rules: []")...)...)
	says(t, err, "names no namespace")
}
