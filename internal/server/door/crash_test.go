package door_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/server/door"
	"github.com/sluice/sluice/internal/testrig/trio"
)

// The nodes are processes, since a node that is closed commits all that it has first.
func TestATrueCostOutlivesTheLeaderThatTookItsEstimate(t *testing.T) {
	addrs, processes := startNodes(t, build(t), "rules: [{resource: chat, per: tenant, unit: tokens, limit: 1000/h}]")
	leader := findLeader(t, addrs)
	post := func(node int, route, body string) string {
		return trio.Send(t, "POST", "http://"+addrs[node%3]+route, body).Is(t, 200).Body
	}

	// A busy machine may leave a decision to fallback, so each try has a tenant of its own.
	var answer door.Answer
	var request string
	tries := 0
	trio.Eventually(t, "the leader admits", func() bool {
		tries++
		request = fmt.Sprintf(`{"resource": "chat", "labels": {"tenant": "t%d"}, "costs": {"tokens": 100}}`, tries)
		trio.Must(t, json.Unmarshal([]byte(post(leader, "/v1/acquire", request)), &answer))
		return answer.Source == "cluster"
	})
	trio.Must(t, processes[leader].Kill())

	trio.Eventually(t, "the true cost is committed", func() bool {
		return strings.Contains(post(leader+1, "/v1/done", fmt.Sprintf(`{"ticket": %q, "costs": {"tokens": 40}}`, answer.Ticket)), `"committed":true`)
	})
	var usage door.UsageAnswer
	trio.Eventually(t, "the next leader answers", func() bool {
		trio.Must(t, json.Unmarshal([]byte(post(leader+2, "/v1/usage", request)), &usage))
		return usage.Source == "cluster"
	})
	if used := usage.Rules[0].Used; used != 40 {
		t.Errorf("%d tokens are used, want the true cost of 40", used)
	}
}
