package flow_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/flow"
)

func TestAddressesMatchHoweverEitherIsSpelt(t *testing.T) {
	for _, c := range []struct{ written, inside, outside string }{
		{"203.0.113.0/24", "203.0.113.9 ::ffff:203.0.113.255 64:ff9b::cb00:7109 203.0.113.9:443", "203.0.112.255 203.0.114.0 2001:db8::1 alice"},
		{"2001:db8:7::/48", "2001:db8:7:1::1 2001:DB8:7:FFFF:0:0:0:1 [2001:db8:7::1]:80 2001:db8:7:1::/64", "2001:db8:8::1 203.0.113.9 2001:db8::/32"},
		{"2001:DB8:0:0::7", "2001:db8::7 2001:0db8::0007 2001:db8::7%eth0", "2001:db8::8 2001:db8::/64"},
		{"2001:db8::/120", "2001:db8::7 2001:db8::ff", "2001:db8::100"},
		{"::ffff:192.0.2.0/120", "192.0.2.1", "192.0.3.1"},
		{"192.0.2.1/32", "192.0.2.1", "192.0.2.2"},
		{"0.0.0.0/0", "0.0.0.0 255.255.255.255", "::1"},
	} {
		for file, refusesInside := range map[string]bool{
			`access: [{resource: r, label: ip, deny: [%q]}]`:                 true,
			`access: [{resource: r, label: ip, allow: [%q]}]`:                false,
			one(`limit: 0/s, match: {ip: %q}`):                               true,
			one(`limit: 0/s, except: {ip: [%q]}`):                            false,
			one(`limit: 9/s, per: ip, overrides: {%q: 0/s}`):                 true,
			one(`limit: 9/s, per: [resource, ip], overrides: {"r,%s": 0/s}`): true,
		} {
			file = fmt.Sprintf(file, c.written)
			r := newRig(t, file)
			for values, refused := range map[string]bool{c.inside: refusesInside, c.outside: !refusesInside} {
				for value := range strings.FieldsSeq(values) {
					if r.try("r ip="+value).Allowed == refused {
						t.Errorf("%s: %s admitted: %v", file, value, refused)
					}
				}
			}
		}
	}
}

func TestPerGroupsAddresses(t *testing.T) {
	for _, c := range []struct {
		fields, values string
		budgets        int
	}{
		{"per: ip", "2001:db8::1 2001:db8::2 2001:DB8:0:0:ffff::9 [2001:db8::3]:80 2001:db8::/64", 1},
		{"per: ip", "2001:db8:0:1::1 2001:db8:0:2::1", 2},
		{"per: ip", "64:ff9b::192.0.2.1 64:ff9b::192.0.2.2", 2},
		{"per: ip", "192.0.2.1 ::ffff:192.0.2.1 64:ff9b::c000:201 192.0.2.1:4711", 1},
		{"per: [resource, ip]", "2001:db8::1 2001:db8::2", 1},
		{"per: ip, ipv6_prefix: 48", "2001:db8:0:1::1 2001:db8:0:2::1 2001:db8:0:3::/64", 1},
		{"per: ip, ipv6_prefix: 128", "2001:db8::1 2001:db8::2 2001:DB8::0:2", 2},
		{"per: ip, overrides: {'2001:db8::7': 1/h}", "2001:db8::1 2001:db8::2 2001:db8::7", 2},
		{"per: ip, overrides: {192.0.2.0/24: 1/h}", "192.0.2.1 192.0.2.2", 2},
		{"per: ip", "Bob bob a:b:c user:1", 4},
		{"per: ip, ignore_case: true", "Bob@x.org bob@X.ORG ΟΔΟΣ οδος οδοσ \xffA \xfeA", 4},
	} {
		r, admitted := newRig(t, one("limit: 1/h, "+c.fields)), 0
		for value := range strings.FieldsSeq(c.values) {
			if r.try("r ip=" + value).Allowed {
				admitted++
			}
		}
		if admitted != c.budgets {
			t.Errorf("%s: %q made %d budgets, want %d", c.fields, c.values, admitted, c.budgets)
		}
	}
	backends := newRig(t, one("limit: 1/h, per: backend"))
	backends.admits("r backend=192.0.2.1:80", 1, 2)
	backends.admits("r backend=192.0.2.1:81", 1, 2)
}

func TestTheNarrowestOverrideWins(t *testing.T) {
	r := newRig(t, one(`limit: 1/h, per: ip, overrides: {10.0.0.0/8: 2/h, 10.1.0.0/16: 3/h, 10.1.1.1: 4/h, "2001:db8::/32": 5/h, "2001:db8::7": 6/h}`))
	for value, want := range map[string]int{"11.0.0.1": 1, "10.2.0.1": 2, "10.1.0.1": 3, "10.1.1.1": 4, "2001:db8::1": 5, "2001:db8::7": 6} {
		r.admits("r ip="+value, want, 9)
	}
}

func TestIgnoreCaseFoldsOverridesAndExceptionsToo(t *testing.T) {
	r := newRig(t, one("limit: 1/h, per: user, ignore_case: true, overrides: {Alice: 3/h}, except: {user: [Root, {pattern: 'Bot-.*'}], plan: [Pro]}"))
	r.admits("r user=ALICE", 3, 5)
	r.admits("r user=alice", 0, 1)
	r.admits("r user=rooT", 5, 5)
	r.admits("r user=BOT-1", 5, 5)
	r.admits("r user=bob plan=pro", 1, 5) // plan is no key, so its case counts
}

func TestKeysGivenByNameAreGroupedAndFolded(t *testing.T) {
	r := newRig(t, one("limit: 2/h, per: [user, ip], ignore_case: true"))
	if d := r.ReserveRule(t.Context(), flow.RuleRequest{Rule: "rule", Keys: []string{`A\,B,2001:db8::1`, `a\,b,2001:DB8::2`}}); !d.Allowed {
		t.Fatal(d.Err())
	}
	r.admits("r user=a,B ip=2001:db8::3", 1, 2)
}

func TestListsAndPatterns(t *testing.T) {
	r := newRig(t, one(`limit: 0/s, match: {method: [PUT, POST], path: [/login, {pattern: "/api/v[12]/.*"}], key: {pattern: ".*"}}, except: {user: {pattern: test-.*}}`))
	for labels, applies := range map[string]bool{
		"method=PUT path=/login key=k":             true,
		"method=POST path=/api/v2/a\nb key=k":      true,
		"method=PUT path=/login key=k user=atest-": true,
		"method=GET path=/login key=k":             false,
		"method=PUT path=/x/api/v2/a key=k":        false,
		"method=PUT path=/login":                   false, // a missing label matches no pattern
		"method=PUT path=/login key=k user=test-1": false,
	} {
		if r.try("r "+labels).Allowed == applies {
			t.Errorf("%q: admitted %v", labels, applies)
		}
	}
}

func TestAnAccessListAndARequestWithoutItsLabel(t *testing.T) {
	for fields, admitted := range map[string]bool{
		"allow: a": false, "allow: {pattern: '.*'}": false, "allow: a, if_missing: skip": true,
		"deny: a": true, "deny: {pattern: '.*'}": true, "deny: a, if_missing: refuse": false,
	} {
		if d := newRig(t, "access: [{resource: r, "+fields+"}]").try("r"); d.Allowed != admitted {
			t.Errorf("%s: admitted %v", fields, d.Allowed)
		}
	}
}

func TestLookupSuppliesOnlyWhatARuleNamesAndLabelsLacks(t *testing.T) {
	r := newRig(t, one("limit: 1/h, per: [user, region]"))
	req := request("r user=alice")
	req.Lookup = func(name string) string {
		if name != "region" {
			t.Errorf("asked for %q", name)
		}
		return "eu"
	}
	r.Try(t.Context(), req)
	r.admits("r user=alice region=eu", 0, 1)
}

func TestARuleKnowsThatItsLabelNeverComes(t *testing.T) {
	for _, ifMissing := range []string{"share", "skip"} {
		r := newRig(t, one("limit: 9/h, per: user, if_missing: "+ifMissing))
		r.Explain(request("r"))
		for _, step := range []struct {
			missing bool
			next    string
		}{{false, "r usr=a"}, {true, "r user=a"}, {false, "r"}, {false, "r"}} {
			if got := r.Stats().Rules[0].LabelMissing; got != step.missing {
				t.Errorf("%s: before %q, LabelMissing is %v", ifMissing, step.next, got)
			}
			r.try(step.next)
		}
	}
}

func TestMatchingAPlainLabelAllocatesNothing(t *testing.T) {
	r := newRig(t, one("limit: 1000000/s, per: user, ignore_case: true, match: {plan: [a, b]}, except: {user: [10.0.0.0/8]}, overrides: {10.0.0.0/7: 1000000/s}"))
	for _, user := range []string{"alice", "tenant:42:x", "11.0.0.1"} {
		req := request("r plan=a user=" + user)
		if n := testing.AllocsPerRun(100, func() { r.Try(t.Context(), req) }); n > 0 {
			t.Errorf("%s: %v allocations", user, n)
		}
	}
}
