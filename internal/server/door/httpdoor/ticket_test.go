package httpdoor_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/server/door"
	"github.com/sluice/sluice/internal/server/door/doortest"
	"github.com/sluice/sluice/internal/server/door/httpdoor"
)

const quotaRules = `rules:
  - {name: calls, resource: chat, per: tenant, limit: 100/d, mode: fixed-window}
  - {name: tokens, resource: chat, per: tenant, unit: tokens, limit: 10000/d, mode: fixed-window}
  - {name: slots, resource: db, limit: 5, mode: concurrency}
  - {name: queries, resource: db, limit: 100000/d}
  - {name: minute, resource: stream, unit: tokens, limit: 10000/m}`

// client calls the doors of one node.
type client struct {
	*testing.T
	*doortest.Member
	doors http.Handler
}

func newClient(t *testing.T, file string) client {
	member := &doortest.Member{Node: doortest.New(t, file), ClusterSecret: []byte(t.Name())}
	mux := http.NewServeMux()
	httpdoor.Mount(mux, member.Limiter(t))
	return client{t, member, doortest.Open(t).Middleware(mux)}
}

func (c client) post(route, body string, code int, text string) *httptest.ResponseRecorder {
	c.Helper()
	w := send(c.doors, http.MethodPost, route, body)
	expect(c.T, w, code, text)
	return w
}

// admitted returns the ticket of a request that must be admitted, or "".
func (c client) admitted(body string) string {
	c.Helper()
	var answer door.Answer
	if err := json.Unmarshal(c.post("/v1/acquire", body, 200, `"allowed":true`).Body.Bytes(), &answer); err != nil {
		c.Fatal(err)
	}
	return answer.Ticket
}

// with returns a body of a ticket and further fields.
func with(ticket string, fields ...string) string {
	return "{" + strings.Join(append(fields, fmt.Sprintf(`"ticket": %q`, ticket)), ", ") + "}"
}

// chat returns a request of the tenant acme with further fields.
func chat(fields ...string) string {
	return "{" + strings.Join(append(fields, `"resource": "chat", "labels": {"tenant": "acme"}`), ", ") + "}"
}

func (c client) used(body string, want ...int64) {
	c.Helper()
	var answer door.UsageAnswer
	err := json.Unmarshal(c.post("/v1/usage", body, 200, "").Body.Bytes(), &answer)
	var got []int64
	for _, u := range answer.Rules {
		got = append(got, u.Used)
	}
	if err != nil || fmt.Sprint(got) != fmt.Sprint(want) {
		c.Errorf("used %v, %v; want %v", got, err, want)
	}
}

func TestWhoGetsATicket(t *testing.T) {
	c := newClient(t, quotaRules)
	for body, want := range map[string]bool{
		chat():                                         false,
		chat(`"ttl": "0s"`):                            false,
		chat(`"ttl": "30s"`):                           true,
		chat(`"costs": {}`):                            true,
		chat(`"costs": null`):                          false,
		chat(`"costs": {"tokens": null}`):              true,
		chat(`"costs": {"tokens": 1}`):                 true,
		chat(`"costs": {"tokens": 1}`, `"ttl": "0s"`):  true,
		chat(`"costs": {"tokens": 1}`, `"peek": true`): false,
		`{"resource": "db"}`:                           true,
		`{"resource": "db", "ttl": "0s"}`:              false,
		`{"resource": "none", "costs": {"tokens": 1}}`: true,
	} {
		ticket := c.admitted(body)
		if (ticket != "") != want {
			t.Errorf("%s: the ticket is %q", body, ticket)
		} else if want {
			c.post("/v1/done", with(ticket), 200, `"committed":true`)
		}
	}
}

func TestTheFirstSettlementCounts(t *testing.T) {
	for _, ttl := range []string{`"ttl": "5m"`, `"ttl": "0s"`} {
		for settlement, want := range map[string][]int64{
			`"failed": false`:                       {2, 500},
			`"costs": {"tokens": 120}`:              {2, 120},
			`"costs": {"tokens": 25000}`:            {2, 25000},
			`"costs": {"tokens": null}, "count": 0`: {0, 500},
			`"costs": {"cents": 4}, "count": 7`:     {7, 500},
			`"cancel": true`:                        {0, 0},
		} {
			c := newClient(t, quotaRules)
			ticket := c.admitted(chat(`"count": 2, "costs": {"tokens": 500}`, ttl))
			c.used(chat(), 2, 500)
			c.post("/v1/done", with(ticket, settlement), 200, `"committed":true`)
			for _, again := range []string{settlement, `"cancel": true`, `"costs": {"tokens": 9}`} {
				c.post("/v1/done", with(ticket, again), 200, `"was_open":false`)
			}
			c.used(chat(), want...)
		}
	}
}

func TestARefundDoesNotReachTheNextWindow(t *testing.T) {
	c := newClient(t, quotaRules)
	c.Advance(24*time.Hour - time.Minute)
	ticket := c.admitted(chat(`"costs": {"tokens": 9000}`))
	c.Advance(2 * time.Minute)
	c.admitted(chat(`"costs": {"tokens": 8000}`))
	c.post("/v1/done", with(ticket, `"cancel": true`), 200, "")
	c.used(chat(), 1, 8000)
}

func TestLookingThenChargingRecordsAllThatWasServed(t *testing.T) {
	c := newClient(t, quotaRules)
	served := 0
	for range 10 {
		if acquire(c.doors, `{"resource": "stream"}`).Code == 200 {
			served += 6000
			c.post("/v1/charge", `{"resource": "stream", "costs": {"tokens": 6000}}`, 200, `"committed":true`)
		}
	}
	if c.used(`{"resource": "stream"}`, 12_000); served != 12_000 {
		t.Errorf("%d were served", served)
	}
}

func TestLongCallsHoldTheirSlots(t *testing.T) {
	c := newClient(t, quotaRules)
	var tickets []string
	for range 5 {
		tickets = append(tickets, c.admitted(`{"resource": "db"}`))
	}
	for range 15 {
		c.post("/v1/acquire", `{"resource": "db"}`, 429, `"rule":"slots"`)
	}
	c.post("/v1/acquire", `{"resource": "db", "ttl": "0s"}`, 429, `"rule":"slots"`)
	c.post("/v1/done", with(tickets[0]), 200, `"was_open":true`)
	c.post("/v1/done", with(tickets[0]), 200, `"was_open":false`)
	c.used(`{"resource": "db"}`, 4, 5)
}

func TestCallersWhoOnlyCheckNeverRefuseEachOther(t *testing.T) {
	c := newClient(t, quotaRules)
	for range 4 {
		c.admitted(`{"resource": "db"}`)
	}
	var callers sync.WaitGroup
	for range 32 {
		callers.Go(func() {
			for range 50 {
				c.post("/v1/acquire", `{"resource": "db", "ttl": "0s"}`, 200, "")
			}
		})
	}
	callers.Wait()
	c.used(`{"resource": "db"}`, 4, 4+32*50)
}

func TestALapsedTicketKeepsItsEstimateUntilALateCost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClient(t, quotaRules)
		both := `{"requests": [{"resource": "db"}, ` + chat(`"costs": {"tokens": 500}`) + `]}`
		ticket := c.admitted(both)
		time.Sleep(4 * time.Minute)
		c.post("/v1/renew", with(ticket, `"ttl": "10m"`), 200, `"ttl_ms":600000`)
		time.Sleep(9 * time.Minute)
		c.used(both, 1, 1, 1, 500)
		time.Sleep(2 * time.Minute)
		c.used(both, 0, 1, 1, 500)
		c.post("/v1/renew", with(ticket), 410, "lapsed")
		for range 2 {
			c.post("/v1/done", with(ticket, `"costs": {"tokens": 700}`), 200, `"was_open":false`)
		}
		c.used(both, 0, 1, 1, 700)
	})
}

func TestRenewingDoesNotKeepATicketFitToSettle(t *testing.T) {
	c := newClient(t, quotaRules)
	both := `{"requests": [{"resource": "db"}, ` + chat(`"costs": {"tokens": 500}`) + `]}`
	young, old, plain := c.admitted(both), c.admitted(both), c.admitted(both)
	c.Advance(89 * time.Minute)
	c.post("/v1/done", with(young, `"costs": {"tokens": 100}`), 200, "")
	c.post("/v1/renew", with(old, `"ttl": "1h"`), 200, old)
	c.Advance(time.Minute)
	c.post("/v1/done", with(old, `"costs": {"tokens": 100}`), 410, "over 90 minutes old")
	c.post("/v1/done", with(plain), 200, `"was_open":true`)
	c.used(both, 0, 3, 3, 1100)
}

func TestAForgedOrForeignTicketChangesNothing(t *testing.T) {
	c, other := newClient(t, quotaRules), newClient(t, quotaRules)
	other.ClusterSecret = []byte("another cluster")
	const db = `{"resource": "db"}`
	ticket := c.admitted(db)
	for _, bad := range []string{other.admitted(db), ticket[:len(ticket)-4], strings.ToLower(ticket), "x", strings.Repeat("A", 50_000)} {
		c.post("/v1/done", with(bad, `"cancel": true`), 400, "not issued by this cluster")
		c.post("/v1/renew", with(bad), 400, "not issued by this cluster")
	}
	c.post("/v1/done?namespace=shop", with(ticket), 400, `for namespace \"default\"`)
	c.used(db, 1, 1)
}

func TestANodeThatNeverMetALeaderTakesItsOwnTickets(t *testing.T) {
	c := newClient(t, quotaRules)
	c.ClusterSecret = nil
	before, after := c.admitted(`{"resource": "db"}`), c.admitted(`{"resource": "db"}`)
	c.post("/v1/done", with(before), 200, `"was_open":true`)
	c.ClusterSecret = []byte("learnt")
	c.post("/v1/done", with(after), 200, `"was_open":true`)
}

func TestACallerThatHasGoneHoldsNoSlot(t *testing.T) {
	c := newClient(t, quotaRules)
	ctx, cancel := context.WithDeadline(t.Context(), time.Now().Add(-time.Second))
	defer cancel()
	c.doors.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, "POST", "http://localhost/v1/acquire", strings.NewReader(`{"resource": "db"}`)))
	c.used(`{"resource": "db"}`, 0, 0)
}

func TestFailuresOpenABreaker(t *testing.T) {
	c := newClient(t, "breakers: [{resource: db, strategy: error-count, threshold: 1, min_requests: 1, open_for: 5s}]")
	const db = `{"resource": "db", "ttl": "1m"}`
	for _, outcome := range []string{`"failed": false`, `"cancel": true`, `"failed": true`, `"failed": true`} {
		c.post("/v1/done", with(c.admitted(db), outcome), 200, "")
	}
	c.post("/v1/acquire", db, 429, `"reason":"breaker"`)
	c.Advance(6 * time.Second)
	c.post("/v1/done", with(c.admitted(db)), 200, "")
	if state := c.Ctl.Stats().Breakers[0].State; state != "closed" {
		t.Errorf("after a good probe the breaker is %s", state)
	}
}

func TestTicketRoutesNameWhatIsWrong(t *testing.T) {
	c := newClient(t, quotaRules)
	ticket := c.admitted(chat(`"costs": {"tokens": 500}`))
	for body, cause := range map[string]string{
		`{}`:                                              "ticket is required",
		with(ticket, `"cost": {"tokens": 1}`):             `unknown field \"cost\"`,
		with(ticket, `"costs": {"tokens": -1}`):           `costs: \"tokens\" is -1`,
		with(ticket, `"costs": {"tokens": 1.5}`):          "whole number from 0 to 17592186044416, not 1.5",
		with(ticket, `"count": -1`):                       `\"count\" is -1`,
		with(ticket, `"count": 1, "costs": {"count": 2}`): "given twice",
		with(ticket, `"cancel": true, "count": 1`):        "takes no costs",
	} {
		c.post("/v1/done", body, 400, cause)
	}
	c.post("/v1/renew", with(ticket, `"ttl": "0s"`), 400, "end the ticket")
	c.post("/v1/renew", with(ticket, `"ttl": "61m"`), 400, "0s to 1h")
	c.post("/v1/done", with(ticket, `"costs": {"tokens": 1}`), 200, `"was_open":true`)
}

func TestAWholeCostMayBeSpeltAsAFloat(t *testing.T) {
	c := newClient(t, quotaRules)
	ticket := c.admitted(chat(`"costs": {"tokens": 5e2}`))
	c.post("/v1/usage", chat(), 200, `"used":500,`)
	c.post("/v1/done", with(ticket, `"costs": {"tokens": 120.0}`), 200, `"committed":true`)
	c.post("/v1/usage", chat(), 200, `"used":120,`)
}
