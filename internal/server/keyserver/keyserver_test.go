package keyserver_test

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/testrig/trio"
	"github.com/sluice/sluice/rules"
)

const (
	shopRules = `{namespace: shop, rules: [
  {name: orders, resource: order, per: user, limit: 10/h, overrides: {vip: 500/d, boss: 500/d}},
  {name: mails, resource: mail, per: user, ignore_case: true, limit: 10/h},
  {name: visits, resource: visit, per: user, limit: 1000/h},
  {name: calls, resource: call, per: user, limit: 10/month, timezone_label: tz, tiers: {label: plan, limits: {pro: 1000/month}}},
  {name: exact, resource: exact, per: user, limit: 10/h, strict: true},
  {name: paced, resource: paced, per: user, limit: 1/s, mode: throttling, max_wait: 5s},
  {name: bucket, resource: bucket, per: user, limit: 10/h, mode: token-bucket, burst: 20},
  {name: pairs, resource: pair, per: [user, ip], limit: 10/h},
  {name: total, resource: sms, limit: 3/h},
  {name: streams, resource: stream, per: user, limit: 2, mode: concurrency},
  {name: own, resource: own, per: user, limit: 1/h, scope: local}]}`

	adminToken    = "admin-0123456789abcdef"
	viewerToken   = "viewer-0123456789abcdef"
	clientToken   = "client-0123456789abcdef"
	strangerToken = "stranger-0123456789abcdef"
	shopTokens    = "member member-0123456789abcdef; admin:shop " + adminToken + " support desk; viewer:shop " + viewerToken +
		"; client " + clientToken + "; admin:other " + strangerToken
)

type fixture struct {
	*testing.T
	*trio.Cluster
}

func (f fixture) send(node int, token, route string) trio.Reply {
	f.Helper()
	method, path, _ := strings.Cut(route, " ")
	return trio.Send(f, method, "http://"+f.Addrs[node%3]+path+"&namespace=shop", "", "Authorization", "Bearer "+token)
}

// call is send by an admin, to a follower.
func (f fixture) call(route string) trio.Reply {
	f.Helper()
	return f.send(f.Leader(f)+1, adminToken, route)
}

func (f fixture) try(node int, resource, user string, count int) flow.Decision {
	return f.Nodes[node%3].Controller().Try(f.Context(), flow.Request{Resource: resource, Labels: map[string]string{"user": user}, Count: count})
}

func (f fixture) spend(resource, user string, count int) {
	f.Helper()
	trio.Must(f, f.try(0, resource, user, count).Err())
}

// everywhere demands that each node refuses one token for a reason, or admits it.
func (f fixture) everywhere(resource, user string, want flow.Reason) {
	f.Helper()
	for node := range f.Nodes {
		if d := f.try(node, resource, user, 1); d.Reason != want {
			f.Fatalf("node %d: got %+v, want the reason %v", node, d, want)
		}
	}
}

func TestKeysOnThreeNodes(t *testing.T) {
	set, err := rules.Parse([]byte(shopRules))
	trio.Must(t, err)
	cluster := trio.Start(t, set, shopTokens)
	// The last one takes nodes away.
	for _, test := range []struct {
		name string
		run  func(fixture)
	}{
		{"a change is in force everywhere when it returns", changesAreInForce},
		{"a key has the limit and the zone of its latest request", keyKeepsItsTerms},
		{"a rule without per takes no key", ruleWithoutPer},
		{"a key that no request has is not changed", impossibleKeysAreRefused},
		{"a grant that is repeated counts once", grantCountsOnce},
		{"a change is logged with its author", changesAreLogged},
		{"one key is found under all rules", keyIsFound},
		{"keys are listed, sorted and exported", keysAreListed},
		{"a rule is known everywhere once it is pushed", newRuleIsKnown},
		{"mistakes are named", mistakesAreNamed},
		{"each route needs its role", routesNeedRoles},
		{"without a leader nothing is changed", withoutALeader},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(fixture{t, cluster}) })
	}
}

func changesAreInForce(f fixture) {
	f.spend("order", "ann", 10)
	f.everywhere("order", "ann", flow.ReasonLimit)
	f.call("POST /v1/keys/grant?rule=orders&key=ann&amount=3").Is(f, 200, `"remaining":3`)
	f.everywhere("order", "ann", flow.ReasonNone)
	f.everywhere("order", "ann", flow.ReasonLimit)
	f.call("POST /v1/keys/reset?rule=orders&key=ann").Is(f, 200, `"used":0,"remaining":10`)
	f.everywhere("order", "ann", flow.ReasonNone)
	f.call("POST /v1/keys/block?rule=orders&key=ann&for=15m").Is(f, 200, `"blocked_until"`)
	f.everywhere("order", "ann", flow.ReasonBlocked)
	f.everywhere("order", "another", flow.ReasonNone)
	f.call("GET /v1/keys?rule=orders&blocked=true").Is(f, 200, `{"keys":[{"rule":"orders","key":"ann",`, `}],"next":""`)
	f.call("POST /v1/keys/block?rule=orders&key=ann&for=3660d").Is(f, 200, `"blocked_until"`)
	f.call("POST /v1/keys/unblock?rule=orders&key=ann").Is(f, 200, `"used":3`)
	f.everywhere("order", "ann", flow.ReasonNone)
}

func keyKeepsItsTerms(f fixture) {
	ctl := f.Nodes[0].Controller()
	req := flow.Request{Resource: "call", Labels: map[string]string{"user": "fay", "plan": "pro", "tz": "Asia/Tokyo"}, Count: 500}
	trio.Must(f, ctl.Try(f.Context(), req).Err())
	const tokyoMidnight = `T15:00:00Z"`
	f.call("GET /v1/keys/usage?rule=calls&key=fay").Is(f, 200, `"limit":1000,"window":"month","used":500,"remaining":500`, tokyoMidnight)
	f.call("POST /v1/keys/grant?rule=calls&key=fay&amount=50").Is(f, 200, `"limit":1000,"window":"month","used":450,"remaining":550`, tokyoMidnight)
	f.call("POST /v1/keys/reset?rule=calls&key=fay").Is(f, 200, `"used":0,"remaining":1000`, tokyoMidnight)

	// An own limit has the rule's window, and not that of the key's override.
	req = flow.Request{Resource: "order", Labels: map[string]string{"user": "boss"}, Limits: map[string]int64{"orders": 77}}
	trio.Must(f, ctl.Try(f.Context(), req).Err())
	for _, route := range []string{"GET /v1/keys/usage?rule=orders&key=boss", "GET /v1/keys?rule=orders&filter=boss"} {
		f.call(route).Is(f, 200, `"limit":77,"window":"h","used":1,`)
	}
}

func ruleWithoutPer(f fixture) {
	f.everywhere("sms", "", flow.ReasonNone)
	f.everywhere("sms", "", flow.ReasonLimit)
	f.call("GET /v1/keys/usage?rule=total").Is(f, 200, `"key":"","limit":3,"window":"h","used":3`)
	f.call("GET /v1/keys?rule=total").Is(f, 200, `"key":"","limit":3,"window":"h","used":3`)
	f.call("POST /v1/keys/reset?rule=total").Is(f, 200, `"used":0`)
	f.everywhere("sms", "", flow.ReasonNone)
}

func impossibleKeysAreRefused(f fixture) {
	block := func(key string) trio.Reply {
		return f.call("POST /v1/keys/block?rule=pairs&for=1h&key=" + url.QueryEscape(key))
	}
	for _, key := range []string{"gus", "gus,", "gus,192.0.2.1,x"} {
		block(key).Is(f, 400, "one value for each of user, ip")
	}
	for _, key := range []string{"gus,10.0.0.0/8", "gus,2001:db8::/48"} {
		block(key).Is(f, 400, "access list")
	}
	for _, key := range []string{`g\,us,192.0.2.1`, "gus,2001:db8::/64", "gus,2001:db8::1"} {
		block(key).Is(f, 200, `"blocked_until"`)
	}

	// A caller may give a range as the label's value, and a long key is listed as a digest.
	for _, labels := range []map[string]string{{"user": "hal", "ip": "10.1.2.0/24"}, {"user": strings.Repeat("hal", 100), "ip": "192.0.2.1"}} {
		trio.Must(f, f.Nodes[0].Controller().Try(f.Context(), flow.Request{Resource: "pair", Labels: labels}).Err())
	}
	page, err := f.Nodes[0].Admin().Keys(f.Context(), admin.KeyQuery{Rule: "pairs", Filter: "hal"})
	if err != nil || len(page.Keys) != 2 {
		f.Fatalf("got %+v, %v", page, err)
	}
	for _, listed := range page.Keys {
		block(listed.Key).Is(f, 200, `"used":1`, `"blocked_until"`)
	}
}

func grantCountsOnce(f fixture) {
	for node := range f.Nodes {
		after, err := f.Nodes[node].Admin().Grant(f.Context(), "orders", "bob", 5, admin.KeyChange{RequestID: "refund 12"})
		if err != nil || after.Remaining != 15 {
			f.Errorf("node %d: got %+v, %v", node, after, err)
		}
	}
	f.call("POST /v1/keys/grant?rule=orders&key=bob&amount=5").Is(f, 200, `"remaining":20`)
	f.call("POST /v1/keys/grant?rule=orders&key=bea&amount=5&request_id=refund+12").Is(f, 200, `"remaining":15`)
	f.call("POST /v1/keys/grant?rule=mails&key=bob&amount=5&request_id=refund+12").Is(f, 200, `"remaining":15`)
}

func changesAreLogged(f fixture) {
	f.call("POST /v1/keys/block?rule=orders&key=eve%0Alevel=ERROR&for=1h&author=dana&reason=stolen+card").Is(f, 200)
	want := `msg="key changed" namespace=shop rule=orders key="eve\nlevel=ERROR" action=block for=1h0m0s author=dana credential="support desk" reason="stolen card"`
	if !strings.Contains(f.Logged(), want) {
		f.Errorf("the log lacks %s", want)
	}
}

func keyIsFound(f fixture) {
	f.spend("mail", "Cat", 2)
	f.call("POST /v1/keys/block?rule=streams&key=CAT&for=7d").Is(f, 200)
	f.call("POST /v1/keys/grant?rule=orders&key=CAT&amount=4").Is(f, 200)
	f.call("POST /v1/keys/grant?rule=bucket&key=CAT&amount=1").Is(f, 200)
	for key, want := range map[string]string{"CAT": "[orders/CAT mails/cat bucket/CAT streams/CAT]", "vip": "[orders/vip]", "nobody": "[]"} {
		var found admin.KeyUsage
		trio.Must(f, json.Unmarshal([]byte(f.call("GET /v1/keys/usage?key="+key).Is(f, 200, `"stale":false`).Body), &found))
		var got []string
		for _, u := range found.Rules {
			got = append(got, u.Rule+"/"+u.Key)
		}
		if fmt.Sprint(got) != want {
			f.Errorf("%s: got %v, want %s", key, got, want)
		}
	}
	f.spend("order", "vip", 20)
	for _, route := range []string{"GET /v1/keys/usage?rule=orders&key=vip", "GET /v1/keys?rule=orders&filter=vip"} {
		f.call(route).Is(f, 200, `"limit":500,"window":"d","used":20,"remaining":480`)
	}
}

func keysAreListed(f fixture) {
	long := strings.Repeat("x", 300)
	users := []string{"=cmd()", "a,b", "预", long}
	for i := range 21 {
		users = append(users, fmt.Sprint("user", i))
	}
	for i, user := range users {
		f.spend("visit", user, 100-i)
	}
	for node := range f.Nodes {
		var used []int64
		for page, err := range f.Nodes[node].Admin().KeyPages(f.Context(), admin.KeyQuery{Rule: "visits", ByUse: node > 0, Limit: 7}) {
			trio.Must(f, err)
			for _, u := range page.Keys {
				used = append(used, 100-u.Used)
			}
		}
		if node == 0 {
			slices.Sort(used)
		}
		if !slices.IsSorted(used) || len(slices.Compact(used)) != len(users) {
			f.Errorf("node %d listed %v", node, used)
		}
	}
	f.call("GET /v1/keys?rule=visits&sort=used&limit=1").Is(f, 200, `[{"rule":"visits","key":"=cmd()","limit":1000,"window":"h","used":100,"remaining":900,"resets_at":"`, `"total":25`)
	f.call("GET /v1/keys?rule=visits&filter=USER").Is(f, 200, `"keys":[]`)
	f.spend("mail", "McKay", 1)
	f.call("GET /v1/keys?rule=mails&filter=McK").Is(f, 200, `"key":"mckay"`)

	export := f.call("GET /v1/keys?rule=visits&format=csv").Is(f, 200, "\n'=cmd(),visits,1000,h,100,900,", "\n\"a,b\",visits,", "\n预,visits,")
	rows, err := csv.NewReader(strings.NewReader(export.Body)).ReadAll()
	if err != nil || len(rows) != 1+len(users) || export.Header.Get("Content-Type") != "text/csv; charset=utf-8" {
		f.Fatalf("got %d rows as %v, %v", len(rows), export.Header, err)
	}
	// A long key is stored as a digest, and either spelling names it.
	listed := rows[slices.IndexFunc(rows, func(row []string) bool { return strings.HasPrefix(row[0], "xxx") })][0]
	for _, key := range []string{long, listed} {
		f.call("GET /v1/keys/usage?rule=visits&key="+url.QueryEscape(key)).Is(f, 200, `"used":97`)
	}
}

func newRuleIsKnown(f fixture) {
	for i := range 5 {
		name := fmt.Sprint("new", i)
		_, err := f.Nodes[f.Leader(f)].Admin().SetRule(f.Context(), rules.Rule{Name: name, Resource: name, Limit: rules.Limit{Count: 7, Window: time.Hour}}, admin.Change{})
		trio.Must(f, err)
		for node := range f.Nodes {
			f.send(node, viewerToken, "GET /v1/keys/usage?rule="+name).Is(f, 200, `"remaining":7`)
		}
	}
}

func mistakesAreNamed(f fixture) {
	for route, cause := range map[string]string{
		"GET /v1/keys?limit=5":                                 "rule is required",
		"GET /v1/keys?rule=own":                                "each process counts it alone",
		"GET /v1/keys?rule=orders&limit=10001":                 "1 to 10000",
		"GET /v1/keys?rule=orders&limit=4294967297":            "1 to 10000",
		"GET /v1/keys?rule=orders&sort=name":                   "should be like used",
		"GET /v1/keys?rule=orders&cursor=x":                    "the cursor is not",
		"GET /v1/keys?rule=orders&sort=used&cursor=tAA":        "the cursor is not",
		"GET /v1/keys?rule=orders&format=csv&sort=used":        "takes no sort",
		"GET /v1/keys?rule=own&format=csv":                     "each process counts it alone",
		"GET /v1/keys/usage?key=":                              "give a key",
		"GET /v1/keys/usage?key=%ff":                           "not UTF-8",
		"POST /v1/keys/reset?rule=orders":                      "needs a key",
		"POST /v1/keys/reset?rule=total&key=ann":               "takes no key",
		"POST /v1/keys/reset?rule=own&key=ann":                 "each process counts it alone",
		"POST /v1/keys/reset?rule=orders&key=ann&dry_run=true": "unknown parameter",
		"POST /v1/keys/grant?rule=orders&key=ann":              "the amount is 0",
		"POST /v1/keys/grant?rule=orders&key=ann&amount=-1":    "the amount is -1",
		"POST /v1/keys/grant?rule=streams&key=ann&amount=1":    "holds slots",
		"POST /v1/keys/block?rule=orders&key=ann":              "must be above zero",
		"POST /v1/keys/block?rule=orders&key=ann&for=3661d":    "at most 3660 days",

		"POST /v1/keys/reset?rule=orders&key=ann&reason=" + strings.Repeat("x", 2049): "the limit is 2048",
	} {
		f.call(route).Is(f, 400, cause)
	}
	f.call("GET /v1/keys?rule=ordres").Is(f, 404, `no rule \"ordres\"`)
	if _, err := f.Nodes[0].Admin().Key(f.Context(), "shpo", "orders", "ann"); !errors.Is(err, admin.ErrNotFound) {
		f.Errorf("in a namespace that never had rules: %v", err)
	}
}

func routesNeedRoles(f fixture) {
	f.spend("order", "dan", 4)
	follower := f.Leader(f) + 1
	reads := []string{"GET /v1/keys?rule=orders", "GET /v1/keys?rule=orders&format=csv", "GET /v1/keys/usage?key=dan"}
	changes := []string{
		"POST /v1/keys/reset?rule=orders&key=dan", "POST /v1/keys/grant?rule=orders&key=dan&amount=1",
		"POST /v1/keys/block?rule=orders&key=dan&for=1h", "POST /v1/keys/unblock?rule=orders&key=dan",
	}
	for _, route := range slices.Concat(reads, changes) {
		f.send(follower, "", route).Is(f, 401)
		f.send(follower, clientToken, route).Is(f, 403)
		f.send(follower, strangerToken, route).Is(f, 403)
	}
	for _, route := range changes {
		f.send(follower, viewerToken, route).Is(f, 403)
	}
	for token, mayRead := range map[string]bool{viewerToken: true, clientToken: false, strangerToken: false} {
		client, err := admin.Dial(admin.Config{Servers: f.Addrs, Token: token})
		trio.Must(f, err)
		defer client.Close()
		ctx, change := f.Context(), admin.KeyChange{Namespace: "shop"}
		_, list := client.Keys(ctx, admin.KeyQuery{Namespace: "shop", Rule: "orders"})
		_, get := client.Key(ctx, "shop", "orders", "dan")
		_, reset := client.Reset(ctx, "orders", "dan", change)
		_, grant := client.Grant(ctx, "orders", "dan", 1, change)
		_, block := client.Block(ctx, "orders", "dan", time.Hour, change)
		_, unblock := client.Unblock(ctx, "orders", "dan", change)
		for i, err := range []error{list, get, reset, grant, block, unblock} {
			want := codes.PermissionDenied
			if mayRead && i < 2 {
				want = codes.OK
			}
			if status.Code(err) != want {
				f.Errorf("call %d with %s: %v", i, token, err)
			}
		}
	}
	for _, route := range reads {
		f.send(follower, viewerToken, route).Is(f, 200, "dan")
	}
	f.call("GET /v1/keys/usage?rule=orders&key=dan").Is(f, 200, `"used":4,"remaining":6`)
}

func withoutALeader(f fixture) {
	last := (f.Leader(f) + 1) % 3
	for i, node := range f.Nodes {
		if i != last {
			trio.Must(f, node.Close())
		}
	}
	trio.Eventually(f, "the last node has no leader", func() bool {
		status, err := f.Nodes[last].Admin().Status(f.Context())
		return err == nil && status.Leader == ""
	})
	// Until the node stands in for the leader, its client knows only what it has spent itself.
	trio.Eventually(f, "the node answers from its replica", func() bool {
		return strings.Contains(f.send(last, adminToken, "GET /v1/keys/usage?rule=orders&key=dan").Is(f, 200, `"stale":true`).Body, `"used":4,`)
	})
	f.send(last, adminToken, "GET /v1/keys/usage?rule=ordres&key=dan").Is(f, 503, "as far as it knows")
	f.send(last, adminToken, "GET /v1/keys/usage?rule=exact&key=dan").Is(f, 503, "keeps no count")
	listed := make(chan trio.Reply)
	go func() { listed <- f.send(last, adminToken, "GET /v1/keys?rule=orders&format=csv") }()
	reset := f.send(last, adminToken, "POST /v1/keys/reset?rule=orders&key=dan")
	(<-listed).Is(f, 503, "leader")
	reset.Is(f, 503, "leader")
}
