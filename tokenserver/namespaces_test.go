package tokenserver

import (
	"errors"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/tokenclient"
)

func TestNamespacesAndWhatTheyDoNotCover(t *testing.T) {
	logs := map[string]*logBook{}
	nodes := trio(t, func(_ int, c *Config) {
		c.Namespace, c.DataDir = "api", t.TempDir() // without one, a node that stops leaves the cluster
		c.Logger, logs[c.Listen] = newLog(t)
	})
	follower := nodes[1]
	shows := func(t *testing.T, route string, phrases ...string) {
		t.Helper()
		for _, phrase := range phrases {
			eventually(t, route+" shows "+phrase, func() bool {
				_, answer := fetch(t, follower, route, "")
				return strings.Contains(strings.ReplaceAll(answer, " ", ""), phrase)
			})
		}
	}

	t.Run("a node's admin works in the node's namespace", func(t *testing.T) {
		if result := must(follower.Admin().SetRule(patient(t), perHour(3).Rules[0], admin.Change{}))(t); result.Namespace != "api" {
			t.Errorf("the rule went to %q", result.Namespace)
		}
	})

	t.Run("one process uses several", func(t *testing.T) {
		client := connect(t, tokenclient.Config{Servers: addresses(nodes...), Namespace: "api", CacheFile: filepath.Join(t.TempDir(), "rules")})
		ofClient, ofNode := must(client.ControllerFor("shop/edge"))(t), must(follower.ControllerFor("shop/edge"))(t)
		set := perHour(5)
		set.Namespace = "shop/edge"
		must(client.PushRules(patient(t), set))(t)
		eventually(t, "the rules arrive", func() bool { return limitOf(ofClient.Rules()) == 5 && limitOf(ofNode.Rules()) == 5 })
		if own, other := admitted(t, client.Controller(), 9), admitted(t, ofClient, 2)+admitted(t, ofNode, 9); own != 3 || other != 5 {
			t.Errorf("%d and %d admitted, want 3 and 5", own, other)
		}
		if must(client.ControllerFor("shop/edge"))(t) != ofClient || must(client.ControllerFor("api"))(t) != client.Controller() {
			t.Error("a namespace has two controllers")
		}
		_, err := client.ControllerFor("no good")
		errorSays(t, err, "must begin with a letter")
		_, err = follower.ControllerFor("no good")
		errorSays(t, err, "must begin with a letter")
	})

	t.Run("what is not covered is listed", func(t *testing.T) {
		client := must(tokenclient.New(tokenclient.Config{Servers: addresses(nodes...), Namespace: "apj", Rules: perHour(9), Logger: follower.log}))(t)
		defer client.Close()
		if err := client.WaitReady(patient(t)); !errors.Is(err, tokenclient.ErrNoRules) || !strings.Contains(err.Error(), `"apj"`) {
			t.Errorf("WaitReady: %v", err)
		}
		client.Controller().Try(t.Context(), flow.Request{Resource: "search"})
		follower.Controller().Try(t.Context(), flow.Request{Resource: "chekout"})
		if code, _ := fetch(t, follower, "POST /v1/acquire", `{"namespace": "llm", "resource": "chat"}`); code >= http.StatusInternalServerError {
			t.Errorf("status %d", code)
		}
		doors{follower}.Alert("api", "checkout", "no slots here")

		shows(t, "GET /v1/fleet?namespace=api", `"name":"chekout"`, `"name":"llm"`, `"name":"apj"`, `"kind":"unknown-namespace"`, `"kind":"not-enforced"`)
		shows(t, "GET /v1/fleet?namespace=apj", `"name":"search"`)
		if log := logs[follower.Addr()].String(); !strings.Contains(log, `nothing limits it" namespace=llm`) {
			t.Error("the namespace was not logged")
		}
		eventually(t, "the leader logs a client's namespace", func() bool {
			return strings.Contains(logs[nodes[0].Addr()].String(), `nothing limits it" namespace=apj`)
		})
	})

	t.Run("a voter that is down raises an alert", func(t *testing.T) {
		noError(t, nodes[2].Close())
		shows(t, "GET /v1/fleet?namespace=api", `"kind":"voter-down"`)
	})
}
