//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/testrig/faultrig"
	"github.com/sluice/sluice/internal/testrig/faultrig/calls"
)

// The loads of a soak's customers.
const (
	spentLoad = iota
	visitingLoad
	settledLoad
)

const (
	customerKeys = 20
	customerCap  = 20 // a month, so that no token comes back
	// A settled call estimates one token, and then costs this many more. So a key's
	// use shows apart how many settlements were counted, and how many grants.
	settlement = 1_000_000
)

// startCustomers starts clients whose keys must be kept exactly through a soak.
func (t *trial) startCustomers() *crowd {
	c := t.gather(20, fmt.Sprintf("{resource: login, per: user, limit: %d/30d}", customerCap),
		"{resource: visit, per: user, limit: 5/m}", "{resource: chat, per: user, limit: 1000000000000/30d}")
	spending := faultrig.Load{ID: spentLoad, Resource: "login", Keys: customerKeys, Rate: 2 * customerKeys * customerCap}
	c.offer(spending)
	t.Sleep(time.Second)
	spending.Rate = 100
	c.offer(spending,
		faultrig.Load{ID: visitingLoad, Resource: "visit", Rate: 100, FirstKey: firstVisitor, Keys: visitors, CallsPerKey: 3},
		faultrig.Load{ID: settledLoad, Resource: "chat", Rate: 100, Keys: customerKeys, Cost: 1 + settlement})
	return c
}

func (t *trial) judgeCustomers(c *crowd) {
	t.exactly(fmt.Sprintf("Admitted for %d keys that were used up before the first fault", customerKeys), len(c.admitted(spentLoad)), customerKeys*customerCap)
	t.seldomRefused("Refused calls of users within their limit", c.calls(visitingLoad), 1)
	t.answered("With keys: ", c.log, c.hung)

	t.Sleep(time.Second) // for the last settlements
	settled := c.admitted(settledLoad)
	var readings []reading
	for key := range uint32(customerKeys) {
		made := len(settled.Where(func(call calls.Call) bool { return call.Key == key }))
		counted := t.used(c.namespace, "chat", key) / settlement
		readings = append(readings, reading{faultrig.User(key), int(counted), max(made, 1), made})
	}
	t.requireEach(fmt.Sprintf("Settlements counted for each key, of %d in all", len(settled)), "each once", readings)
}

// used asks the leader what a key has spent.
func (t *trial) used(namespace, resource string, key uint32) int64 {
	body := fmt.Sprintf(`{"namespace": %q, "resource": %q, "labels": {"user": %q}}`, namespace, resource, faultrig.User(key))
	answer, err := t.nodes.Leader().Request(faultrig.Patience, "POST", "/v1/usage", body)
	t.Must(err)
	var usage struct{ Rules []struct{ Used int64 } }
	t.Must(json.Unmarshal(answer, &usage))
	if len(usage.Rules) != 1 {
		t.Fatalf("the usage of %s is not that of one rule: %s", resource, answer)
	}
	return usage.Rules[0].Used
}
