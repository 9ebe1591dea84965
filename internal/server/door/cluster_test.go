package door_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/server/door"
	"github.com/sluice/sluice/internal/server/door/doortest"
	"github.com/sluice/sluice/internal/server/door/ticket"
	"github.com/sluice/sluice/internal/testrig/trio"
	"github.com/sluice/sluice/rules"
)

const (
	quotaRules = `{namespace: llm, rules: [
  {name: tokens, resource: chat, per: tenant, unit: tokens, limit: 10000/h},
  {name: streams, resource: chat, per: tenant, limit: 5, mode: concurrency},
  {name: own, resource: chat, per: tenant, unit: tokens, limit: 100000/h, scope: local},
  {name: pool, resource: db, limit: 5, mode: concurrency},
  {name: shared, resource: batch, unit: tokens, limit: 100000/h}]}`

	clientToken   = "client-0123456789abcdef"
	viewerToken   = "viewer-0123456789abcdef"
	strangerToken = "stranger-0123456789abcdef"
	quotaTokens   = "member member-0123456789abcdef; client:llm " + clientToken + "; viewer " + viewerToken + "; client:shop " + strangerToken
)

// caller is a client of the namespace llm, for a tenant of its own.
type caller struct {
	*testing.T
	*trio.Cluster
}

func (c caller) post(node int, route, body string) trio.Reply {
	c.Helper()
	return trio.Send(c, "POST", "http://"+c.Addrs[node%3]+route+"?namespace=llm", body, "Authorization", "Bearer "+clientToken)
}

func (c caller) chat(fields ...string) string {
	return "{" + strings.Join(append(fields, fmt.Sprintf(`"resource": "chat", "labels": {"tenant": %q}`, c.Name())), ", ") + "}"
}

func (c caller) admitted(node int, body string) string {
	c.Helper()
	var answer door.Answer
	trio.Must(c, json.Unmarshal([]byte(c.post(node, "/v1/acquire", body).Is(c, 200).Body), &answer))
	return answer.Ticket
}

func (c caller) done(node int, ticket, fields string) trio.Reply {
	c.Helper()
	return c.post(node, "/v1/done", fmt.Sprintf(`{"ticket": %q, %s}`, ticket, fields))
}

func (c caller) usage(node int, body, rule string) int64 {
	c.Helper()
	var answer door.UsageAnswer
	trio.Must(c, json.Unmarshal([]byte(c.post(node, "/v1/usage", body).Is(c, 200).Body), &answer))
	for _, u := range answer.Rules {
		if u.Rule == rule {
			return u.Used
		}
	}
	c.Fatalf("no rule %s in %+v", rule, answer)
	return 0
}

func (c caller) used(node int, rule string, want int64) {
	c.Helper()
	if got := c.usage(node, c.chat(), rule); got != want {
		c.Errorf("node %d says that %s has used %d, want %d", node%3, rule, got, want)
	}
}

func (c caller) awaitFreeStreams(node int) {
	c.Helper()
	trio.Eventually(c, "no stream is held", func() bool { return c.usage(node, c.chat(), "streams") == 0 })
}

func TestQuotasOnThreeNodes(t *testing.T) {
	set, err := rules.Parse([]byte(quotaRules))
	trio.Must(t, err)
	cluster := trio.Start(t, set, quotaTokens)
	// The last two take nodes away.
	for _, test := range []struct {
		name string
		run  func(caller)
	}{
		{"any node settles a ticket, once", anyNodeSettlesOnce},
		{"a rule without per is settled too", sharedBudgetIsSettled},
		{"a charge with an id counts once", chargeCountsOnce},
		{"slots are held across nodes", slotsAreHeldAcrossNodes},
		{"a slot is free at every node once done has answered", slotIsFreeAfterDone},
		{"quick callers who only check are never refused", checksAreNeverRefused},
		{"a lapsed ticket is counted, and a late cost recorded", lapsedTicket},
		{"gRPC has the same", grpcHasTheSame},
		{"every route needs a client of the namespace", routesNeedAClient},
		{"a ticket's address is dialled only if it is a member's", onlyMembersAreDialled},
		{"a ticket outlives its node", ticketOutlivesItsNode},
		{"without a leader a cost is kept", costIsKeptWithoutALeader},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(caller{t, cluster}) })
	}
}

func anyNodeSettlesOnce(c caller) {
	for issuer := range 3 {
		ticket := c.admitted(issuer, c.chat(`"costs": {"tokens": 2000}`))
		c.post(issuer+1, "/v1/renew", fmt.Sprintf(`{"ticket": %q, "ttl": "1h"}`, ticket)).Is(c, 200, `"ttl_ms":3600000`)
		c.done(issuer+1, ticket, `"costs": {"tokens": 300}`).Is(c, 200, `"committed":true`, `"was_open":true`)
		for node := range 3 {
			c.done(node, ticket, `"costs": {"tokens": 5000}`).Is(c, 200, `"committed":true`, `"was_open":false`)
			c.used(node, "tokens", 300*int64(issuer+1))
		}
		c.used(issuer, "own", 300)
		c.awaitFreeStreams(issuer + 2)
	}

	exact := c.admitted(0, c.chat(`"costs": {"tokens": 100}`))
	c.done(1, exact, `"costs": {"tokens": 100}`).Is(c, 200)
	c.done(2, exact, `"cancel": true`).Is(c, 200)
	c.used(0, "tokens", 1000)

	raced := c.admitted(0, c.chat(`"costs": {"tokens": 100}`))
	var settling sync.WaitGroup
	for node := range 9 {
		settling.Go(func() { c.done(node, raced, `"costs": {"tokens": 700}`) })
	}
	settling.Wait()
	c.used(1, "tokens", 1700)
	c.used(0, "own", 1100)
}

func sharedBudgetIsSettled(c caller) {
	const batch = `{"resource": "batch", "costs": {"tokens": 1000}}`
	for i := range 30 {
		c.done(i%2, c.admitted(0, batch), `"costs": {"tokens": 10}`).Is(c, 200, `"committed":true`)
	}
	trio.Eventually(c, "the true costs are all that is used", func() bool { return c.usage(2, batch, "shared") == 300 })
}

func chargeCountsOnce(c caller) {
	for node := range 3 {
		c.post(node, "/v1/charge", c.chat(`"costs": {"tokens": 6000}, "id": "invoice 7"`)).Is(c, 200, `"committed":true`)
	}
	c.used(0, "tokens", 6000)
	c.post(1, "/v1/charge", c.chat(`"costs": {"tokens": 6000}`)).Is(c, 200, `"committed":true`)
	for node := range 3 {
		c.used(node, "tokens", 12_000)
		c.post(node, "/v1/acquire", c.chat()).Is(c, 429, `"rule":"tokens"`)
	}
}

func slotIsFreeAfterDone(c caller) {
	for node := range 100 {
		c.done(node, c.admitted(node, `{"resource": "db", "count": 5}`), `"failed": false`).Is(c, 200, `"was_open":true`)
	}
}

func slotsAreHeldAcrossNodes(c caller) {
	replies := make(chan trio.Reply, 20)
	for node := range cap(replies) {
		go func() { replies <- c.post(node, "/v1/acquire", c.chat()) }()
	}
	var tickets []string
	for range cap(replies) {
		var answer door.Answer
		trio.Must(c, json.Unmarshal([]byte((<-replies).Body), &answer))
		if answer.Allowed {
			tickets = append(tickets, answer.Ticket)
		}
	}
	if len(tickets) != 5 {
		c.Fatalf("%d of 20 long calls run at once", len(tickets))
	}
	for _, ticket := range tickets {
		c.done(0, ticket, `"failed": false`).Is(c, 200, `"was_open":true`)
	}
	c.awaitFreeStreams(1)
}

func checksAreNeverRefused(c caller) {
	var callers sync.WaitGroup
	for node := range 32 {
		callers.Go(func() {
			for range 5 {
				if reply := c.post(node, "/v1/acquire", `{"resource": "db", "ttl": "0s"}`); reply.Code != 200 {
					c.Errorf("got %d %s", reply.Code, reply.Body)
				}
			}
		})
	}
	callers.Wait()
}

func lapsedTicket(c caller) {
	ticket := c.admitted(0, c.chat(`"costs": {"tokens": 2000}, "ttl": "1ms"`))
	c.awaitFreeStreams(1)
	c.used(1, "tokens", 2000)
	trio.Send(c, "GET", "http://"+c.Addrs[0]+"/metrics", "", "Authorization", "Bearer "+viewerToken).
		Is(c, 200, `sluice_tickets_lapsed_total{sluice_namespace="llm"} 1`, `sluice_tickets_open{sluice_namespace="llm"} 0`)
	c.post(1, "/v1/renew", fmt.Sprintf(`{"ticket": %q}`, ticket)).Is(c, 410, "lapsed")
	c.done(2, ticket, `"costs": {"tokens": 2500}`).Is(c, 200, `"committed":true`, `"was_open":false`)
	c.used(1, "tokens", 2500)
	c.used(0, "own", 2500)
}

func grpcHasTheSame(c caller) {
	first, second := api.NewLimiterClient(doortest.DialGRPC(c, c.Addrs[0])), api.NewLimiterClient(doortest.DialGRPC(c, c.Addrs[1]))
	ctx := metadata.AppendToOutgoingContext(c.Context(), "authorization", "Bearer "+clientToken)
	chat := &api.AcquireRequest{
		Namespace: "llm", Resource: "chat", Labels: map[string]string{"tenant": c.Name()},
		Costs: map[string]int64{"tokens": 15_000}, Limits: map[string]int64{"tokens": 50_000},
	}
	admission, err := first.Acquire(ctx, chat)
	trio.Must(c, err)
	renewed, err := second.Renew(ctx, &api.RenewRequest{Ticket: admission.Ticket, Ttl: durationpb.New(time.Minute)})
	trio.Must(c, err)
	done, err := second.Done(ctx, &api.DoneRequest{Ticket: renewed.Ticket, Costs: map[string]int64{"tokens": 12_000}})
	trio.Must(c, err)
	charged, err := first.Charge(ctx, chat)
	trio.Must(c, err)
	usage, err := second.Usage(ctx, chat)
	trio.Must(c, err)
	for _, u := range usage.Rules {
		if u.Rule == "tokens" && (u.Limit != 50_000 || u.Used != 27_000 || u.Remaining != 23_000) {
			c.Errorf("got %v", u)
		}
	}
	if !done.Committed || !done.WasOpen || !charged.Committed || usage.Source != flow.SourceCluster.String() || len(usage.Rules) != 3 {
		c.Errorf("got %v, %v and %v", done, charged, usage)
	}
	ctx = metadata.AppendToOutgoingContext(c.Context(), "authorization", "Bearer "+strangerToken)
	if _, err := first.Acquire(ctx, &api.AcquireRequest{Namespace: "shop", Resource: "chat"}); status.Code(err) != codes.NotFound {
		c.Errorf("in a namespace that never had rules: %v", err)
	}
}

func routesNeedAClient(c caller) {
	chat := c.chat(`"costs": {"tokens": 500}`)
	sealed := c.admitted(0, chat)
	held := fmt.Sprintf(`{"ticket": %q}`, sealed)
	limiter := api.NewLimiterClient(doortest.DialGRPC(c, c.Addrs[1]))
	request := &api.AcquireRequest{Namespace: "llm", Resource: "chat", Labels: map[string]string{"tenant": c.Name()}}
	for token, want := range map[string]struct {
		http int
		grpc codes.Code
	}{"": {401, codes.Unauthenticated}, viewerToken: {403, codes.PermissionDenied}, strangerToken: {403, codes.PermissionDenied}} {
		for route, body := range map[string]string{"acquire?namespace=llm": chat, "charge?namespace=llm": chat, "usage?namespace=llm": chat, "done": held, "renew": held} {
			trio.Send(c, "POST", "http://"+c.Addrs[1]+"/v1/"+route, body, "Authorization", "Bearer "+token).Is(c, want.http)
		}
		ctx := metadata.AppendToOutgoingContext(c.Context(), "authorization", "Bearer "+token)
		_, charge := limiter.Charge(ctx, request)
		_, usage := limiter.Usage(ctx, request)
		_, done := limiter.Done(ctx, &api.DoneRequest{Ticket: sealed, Cancel: true})
		_, renew := limiter.Renew(ctx, &api.RenewRequest{Ticket: sealed})
		for _, err := range []error{charge, usage, done, renew} {
			if status.Code(err) != want.grpc {
				c.Errorf("with the token %q: %v", token, err)
			}
		}
	}
	c.used(2, "tokens", 500)
	c.done(1, sealed, `"failed": false`).Is(c, 200, `"was_open":true`)
}

// A node cannot check a ticket that says its issuer signed it alone, and passes it on.
func onlyMembersAreDialled(c caller) {
	sealed, err := ticket.Parse(c.admitted(0, c.chat(`"costs": {"tokens": 500}`)))
	trio.Must(c, err)
	outsider := doortest.Listen(c)
	dialled := make(chan struct{})
	go func() {
		if conn, err := outsider.Accept(); err == nil {
			close(dialled)
			_ = conn.Close()
		}
	}()
	for issuer, code := range map[string]int{c.Addrs[0]: 400, outsider.Addr().String(): 410} {
		sealed.Issuer, sealed.SelfSigned = issuer, true
		forged, err := sealed.Seal([]byte("a guess"))
		trio.Must(c, err)
		c.done(1, forged, `"cancel": true`).Is(c, code)
	}
	select {
	case <-dialled:
		c.Error("the node dialled an address that no member has")
	default:
	}
	c.used(2, "tokens", 500)
	c.used(2, "streams", 1)
}

func ticketOutlivesItsNode(c caller) {
	leader := c.Leader(c)
	settled, open := c.admitted(leader, c.chat(`"costs": {"tokens": 2000}`)), c.admitted(leader, c.chat(`"costs": {"tokens": 2000}`))
	c.done(leader, settled, `"costs": {"tokens": 300}`).Is(c, 200, `"committed":true`)
	trio.Must(c, c.Nodes[leader].Close())
	c.Leader(c)

	for _, ticket := range []string{settled, open} {
		for _, node := range []int{leader + 1, leader + 2} {
			trio.Eventually(c, "the settlement is committed", func() bool {
				return strings.Contains(c.done(node, ticket, `"costs": {"tokens": 400}`).Is(c, 200, `"was_open":false`).Body, `"committed":true`)
			})
		}
	}
	c.used(leader+1, "tokens", 700)
	c.awaitFreeStreams(leader + 2)
	if reply := c.post(leader+1, "/v1/renew", fmt.Sprintf(`{"ticket": %q}`, open)); reply.Code != 503 && reply.Code != 410 {
		c.Errorf("renewing got %d %s", reply.Code, reply.Body)
	}
}

func costIsKeptWithoutALeader(c caller) {
	leader := c.Leader(c)
	last := (leader + 1) % 3
	if c.Nodes[last].Err() != nil {
		last = (leader + 2) % 3
	}
	ticket := c.admitted(last, c.chat(`"costs": {"tokens": 2000}`))
	for i, node := range c.Nodes {
		if i != last {
			trio.Must(c, node.Close())
		}
	}
	trio.Eventually(c, "the last node has no leader", func() bool {
		return strings.Contains(c.post(last, "/v1/usage", c.chat()).Body, `"source":"fallback"`)
	})
	c.done(last, ticket, `"costs": {"tokens": 300}`).Is(c, 200, `"committed":false`, `"was_open":true`)
	c.post(last, "/v1/charge", c.chat(`"costs": {"tokens": 50}`)).Is(c, 200, `"committed":false`)
}
