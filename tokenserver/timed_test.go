package tokenserver

import (
	"net/http"
	"testing"
	"time"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/tokenclient"
)

func TestTimedChangesByHTTP(t *testing.T) {
	node := single(t, Config{Rules: perHour(10)})
	expect(t, node, "PATCH /v1/rules/checkout?revert_after=1h&author=oncall", `{"disabled": true}`, http.StatusOK, `"revert_at"`)
	expect(t, node, "PUT /v1/rules/login?revert_after=2d", `{"resource": "login", "limit": "5/m"}`, http.StatusOK)
	for _, repeated := range []string{`"repeated":false`, `"repeated":true`} {
		expect(t, node, "PUT /v1/rules/sms?request_id=1&if_revision=3", `{"resource": "sms", "limit": "5/m"}`, http.StatusOK,
			`"revision":4`, `"revert_cancelled":false`, repeated)
	}
	for _, route := range []string{"GET /v1/history", "GET /v1/status"} {
		expect(t, node, route, "", http.StatusOK, `"pending":[{"revision":2,"author":"oncall"`, `"names":["checkout"]`, `"names":["login"]`)
	}
	expect(t, node, "POST /v1/keep?revision=3", "", http.StatusOK)
	expect(t, node, "POST /v1/keep?revision=3", "", http.StatusNotFound, "no revert of revision 3 is pending")
	expect(t, node, "POST /v1/revert?revision=2", "", http.StatusOK, `"field":"disabled"`)
	expect(t, node, "POST /v1/revert?revision=2", "", http.StatusBadRequest, "checkout changed again since")
	expect(t, node, "GET /v1/history", "", http.StatusOK, `"pending":[]`)
	if got := node.Controller().Rules().Rules; len(got) != 3 || got[0].Disabled {
		t.Errorf("the rules are %+v", got)
	}
}

func TestPendingRevertsOutliveARestart(t *testing.T) {
	config := Config{DataDir: t.TempDir(), Rules: perHour(10), HeartbeatTimeout: 100 * time.Millisecond}
	node := single(t, config)
	must(node.Admin().Push(patient(t), perHour(20), admin.Change{RevertAfter: time.Hour}))(t)
	must(node.Admin().SetRule(patient(t), rules.Rule{Resource: "login", Limit: rules.Limit{Count: 1, Window: time.Second}}, admin.Change{}))(t)
	noError(t, node.Close())

	config.Listen = node.Addr()
	node = single(t, config)
	must(node.Admin().Keep(patient(t), 2, admin.Change{RevertAfter: time.Millisecond}))(t)
	eventually(t, "the revert", func() bool { return limitOf(node.Controller().Rules()) == 10 })
	if got := node.Controller().Rules().Rules; len(got) != 2 {
		t.Errorf("the rules are %+v", got)
	}
}

func TestAdminUsesItsOwnersNamespace(t *testing.T) {
	node := single(t, Config{Namespace: "api"})
	client := connect(t, tokenclient.Config{Servers: addresses(node), Namespace: "web"})
	for want, own := range map[string]*admin.Client{"api": node.Admin(), "web": client.Admin()} {
		if got := must(own.SetRule(patient(t), perHour(10).Rules[0], admin.Change{}))(t); got.Namespace != want {
			t.Errorf("a rule went to %s, want %s", got.Namespace, want)
		}
		if got := must(own.Rules(patient(t), "", 0))(t); got.Namespace != want || limitOf(got.Set) != 10 {
			t.Errorf("in %s, read %+v", want, got)
		}
		named := perHour(20)
		named.Namespace = "named"
		if got := must(own.Push(patient(t), named, admin.Change{}))(t); got.Namespace != "named" {
			t.Errorf("a set that names its namespace went to %s", got.Namespace)
		}
	}
	if got := must(node.Admin().Rules(patient(t), "default", 0))(t); got.Number != 0 {
		t.Errorf("default has revision %d", got.Number)
	}
}
