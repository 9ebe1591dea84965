package upgrade

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/rules"
)

func TestNewFeatures(t *testing.T) {
	for text, want := range map[string]string{
		"rules: [{resource: a, per: ip, limit: 1/d, match: {p: [x]}, overrides: {192.0.2.1: 2/d, '2001:db8::/64': 2/d}}]": "|",
		"access: [{resource: a, allow: [b]}]":                                         "|",
		"rules: [{resource: a, per: u, limit: 1/month, ban: 1m, match: {p: [x, y]}}]": "a limit by month,a list in match,ban|",
		"access: [{resource: a, allow: [10.0.0.0/8], if_missing: skip}]":              "if_missing in an access list|an address range in an access list",
		"rules: [{resource: a, limit: 1/s, except: {ip: '2001:db8::7'}}]":             "|an address range in except",
	} {
		written, err := rules.Parse([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		resolved, _ := written.Resolved()
		for _, set := range []*rules.Set{written, resolved} {
			unreadable, misread := NewFeatures(set)
			if got := strings.Join(unreadable, ",") + "|" + strings.Join(misread, ","); got != want {
				t.Errorf("%s: got %q, want %q", text, got, want)
			}
		}
	}
}
