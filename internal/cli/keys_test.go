package cli

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/admin"
)

func TestKeysAndUsage(t *testing.T) {
	n := serve(t, `rules:
  - {name: tokens, resource: chat, per: tenant, unit: tokens, limit: 1000/h}
  - {name: streams, resource: chat, per: tenant, mode: concurrency, limit: 1}
  - {name: sms, resource: sms, limit: 1/h}
`)
	n.call("acquire", "chat", "tenant=acme", "--cost", "tokens=600").prints("admitted")
	n.call("acquire", "chat", "tenant=acme", "--cost", "tokens=400", "--peek").prints("admitted")
	n.call("acquire", "chat", "tenant=acme", "--cost", "tokens=401").fails(exitNo, "limit")
	n.call("acquire", "chat", "tenant=acme", "--cost", "tokens=1001").fails(exitNo, "too-large")
	n.call("acquire", "chat", "tenant==1+1\x1b", "--cost", "tokens=1500", "--own-limit", "tokens=2000").prints("admitted")
	n.call("acquire", "chat", "tenant=zed", "--cost", "tokens=5").prints("admitted")
	n.call("acquire", "chat", "--namespace", "lml").fails(exitFailure, `namespace "lml" never had rules`)

	n.call("usage", "chat", "tenant=acme").prints("RULE", "tokens   acme  1000/h   600        400", "streams  acme       1     0          1")
	n.call("usage", "other").prints("No rule matches")
	n.call("keys", "get", "tokens", "acme").prints("1000/h   600        400")
	n.call("keys", "find", "acme").prints("tokens")
	n.call("keys", "find", "nobody").prints("No rule has counted")

	first := decode[admin.KeyPage](n.call("keys", "list", "tokens", "--sort", "used", "--limit", "1", "--json"))
	n.call("keys", "list", "tokens", "--sort", "used", "--limit", "1").prints(`=1+1\x1b  2000/h  1500`, "stores 3 keys", first.Next)
	n.call("keys", "list", "tokens", "--sort", "used", "--limit", "1", "--cursor", first.Next).prints("acme")
	lines := strings.Split(n.call("keys", "list", "tokens", "--csv", "--sort", "used").prints(), "\n")
	for i, start := range []string{"key,rule,limit,", "'=1+1\x1b,tokens,2000,h,1500,500,", "acme,tokens,1000,h,600,400,", "zed,"} {
		if len(lines) != 5 || !strings.HasPrefix(lines[i], start) {
			t.Fatalf("line %d of %q does not start with %q", i, lines, start)
		}
	}
	n.call("keys", "list", "tokens", "--csv", "--filter", "ze").prints("blocked_until\nzed,tokens,")

	if after := decode[admin.Usage](n.call("keys", "grant", "tokens", "acme", "250", "--json")); after.Remaining != 650 {
		t.Errorf("after a grant: %+v", after)
	}
	n.call("keys", "block", "tokens", "acme", "--for", "7d", "--author", "dana", "-m", "unpaid").prints("BLOCKED UNTIL")
	await(t, &n.stderr, "reason=unpaid")
	n.call("acquire", "chat", "tenant=acme").fails(exitNo, "blocked")
	n.call("keys", "list", "tokens", "--blocked").prints("acme")
	n.call("keys", "unblock", "tokens", "acme").prints("650")
	n.call("keys", "reset", "tokens", "acme").prints("1000/h     0       1000")

	n.call("acquire", "sms").prints("admitted")
	n.call("keys", "grant", "sms", "1").prints("sms")
	n.call("acquire", "sms").prints("admitted")

	n.call("keys", "reset", "tokens").fails(exitFailure, "needs a key")
	n.call("keys", "get", "tokns", "acme").fails(exitFailure, `no rule "tokns"`)
	n.call("keys", "grant", "tokens", "acme").fails(exitUsage, `"acme" is not a number of tokens`)
	n.call("keys", "block", "tokens", "acme").fails(exitUsage, "--for")
	n.call("keys", "block", "tokens", "acme", "--for", "7").fails(exitUsage, "needs a unit")
	n.call("keys", "list", "tokens", "--csv", "--json").fails(exitUsage, "not both")
	n.call("acquire", "chat", "--cost", "tokens=many").fails(exitUsage, "a unit and a cost")
}
