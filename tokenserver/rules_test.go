package tokenserver

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/internal/wire/dial"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/tokenclient"
)

func wantRules(t *testing.T, client *admin.Client, revision uint64, limit int) {
	t.Helper()
	if got := must(client.Rules(patient(t), "", 0))(t); got.Number != revision || limitOf(got.Set) != limit {
		t.Fatalf("revision %d has limit %d, want revision %d with %d", got.Number, limitOf(got.Set), revision, limit)
	}
}

func TestHistoryDiffAndRollback(t *testing.T) {
	ctx, client := patient(t), remote(t, single(t, Config{}))
	wantRules(t, client, 0, 0)
	must(client.Push(ctx, perHour(10), admin.Change{}))(t)
	if _, err := client.Rollback(ctx, 0, admin.Change{}); !errors.Is(err, admin.ErrNotFound) {
		t.Fatalf("undoing the first revision: %v", err)
	}
	if r := must(client.Push(ctx, perHour(20), admin.Change{DryRun: true}))(t); !r.DryRun || r.Revision != 1 || len(r.Differences) != 1 {
		t.Fatalf("dry run: %+v", r)
	}
	if r := must(client.Push(ctx, perHour(10), admin.Change{}))(t); !r.Unchanged {
		t.Fatalf("same rules: %+v", r)
	}
	wantRules(t, client, 1, 10)

	must(client.Push(ctx, perHour(20), admin.Change{Author: "oncall", Reason: "sale"}))(t)
	if d := must(client.Diff(ctx, "", 0, 0))(t); d.From != 1 || d.To != 2 ||
		d.Differences[0].Fields[0] != (rules.FieldDifference{Field: "limit", Old: "10/h", New: "20/h"}) {
		t.Fatalf("diff: %+v", d)
	}
	must(client.Rollback(ctx, 0, admin.Change{}))(t)
	wantRules(t, client, 3, 10)
	must(client.Rollback(ctx, 2, admin.Change{}))(t)
	wantRules(t, client, 4, 20)
	_, err := client.Rollback(ctx, 9, admin.Change{})
	errorSays(t, err, "no revision 9")

	history := must(client.History(ctx, ""))(t).Revisions
	if len(history) != 4 || history[0].Action != "rollback to 2" || history[2].Author != "oncall" || history[2].Reason != "sale" || history[2].Time.IsZero() {
		t.Fatalf("history: %+v", history)
	}
}

func TestOneRuleAtATime(t *testing.T) {
	ctx, client := patient(t), remote(t, single(t, Config{}))
	var writers sync.WaitGroup
	for i := range 10 {
		writers.Go(func() {
			rule := rules.Rule{Resource: fmt.Sprint("r", i), Limit: rules.Limit{Count: 1, Window: time.Second}}
			if _, err := client.SetRule(ctx, rule, admin.Change{}); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	if got := must(client.Rules(ctx, "", 0))(t); len(got.Set.Rules) != 10 {
		t.Fatalf("%d of 10 concurrent edits are there", len(got.Set.Rules))
	}
	for i := range 9 {
		must(client.DeleteRule(ctx, fmt.Sprint("r", i), admin.Change{}))(t)
	}
	if _, err := client.DeleteRule(ctx, "r0", admin.Change{}); !errors.Is(err, admin.ErrNotFound) {
		t.Errorf("deleting twice: %v", err)
	}
	_, err := client.DeleteRule(ctx, "r9", admin.Change{})
	errorSays(t, err, "allow-empty")
	must(client.DeleteRule(ctx, "r9", admin.Change{AllowEmpty: true}))(t)
	wantRules(t, client, 20, 0)
}

func TestRefusedChangesLeaveTheRules(t *testing.T) {
	numbered := perHour(10)
	numbered.Rules[0].FlowID = 7
	node := single(t, Config{Rules: numbered})
	client := remote(t, node)
	for words, change := range map[string]admin.Change{
		`7 belongs to a rule in namespace "default"`: {Namespace: "other"},
		"at revision 1, not 0":                       {IfRevision: new(uint64)},
		"reason is 5000 bytes long":                  {Reason: strings.Repeat("x", 5000)},
		"revert_after":                               {RevertAfter: -time.Second},
		"namespace":                                  {Namespace: "a\nb"},
	} {
		_, err := client.Push(patient(t), numbered, change)
		errorSays(t, err, words)
	}
	_, err := node.PushRules(patient(t), nil)
	errorSays(t, err, "empty")
	wantRules(t, client, 1, 10)
	if namespace, rule, ok := (doors{node}).FlowRule(7, false); !ok || namespace != "default" || rule != "checkout" {
		t.Errorf("flow_id 7 is %q in %q", rule, namespace)
	}
}

func TestTimedChanges(t *testing.T) {
	ctx, client := patient(t), remote(t, single(t, Config{Rules: perHour(10)}))
	must(client.Push(ctx, perHour(20), admin.Change{RevertAfter: time.Hour}))(t)
	must(client.Push(ctx, perHour(30), admin.Change{RevertAfter: time.Millisecond}))(t)
	eventually(t, "the revert", func() bool { return must(client.Rules(ctx, "", 0))(t).Number == 4 })
	wantRules(t, client, 4, 20)
	must(client.Revert(ctx, 2, admin.Change{}))(t)
	wantRules(t, client, 5, 10)

	if r := must(client.Push(ctx, perHour(40), admin.Change{RevertAfter: time.Hour}))(t); r.RevertAt.IsZero() {
		t.Fatalf("timed change: %+v", r)
	}
	if r := must(client.Push(ctx, perHour(40), admin.Change{}))(t); !r.RevertCancelled || r.Revision != 7 {
		t.Fatalf("confirming it: %+v", r)
	}
	must(client.Rollback(ctx, 0, admin.Change{}))(t)
	wantRules(t, client, 8, 10)
}

func TestPushNamesAClientThatLags(t *testing.T) {
	node := single(t, Config{Rules: perHour(10), Hold: patience})
	conn := must(dial.Conn(node.Addr(), grpc.WithTransportCredentials(insecure.NewCredentials())))(t)
	defer conn.Close()
	stream := must(wire.NewTokensClient(conn).Exchange(patient(t)))(t)
	noError(t, stream.Send(&wire.ClientMessage{Hello: &wire.Hello{Protocol: wire.LeaderProtocol, ClientId: "1", Name: "frozen", Namespace: "default"}}))
	must(stream.Recv())(t)

	result := must(node.Admin().Push(patient(t), perHour(20), admin.Change{}))(t)
	if result.Revision != 2 || len(result.Lagging) != 1 || !strings.Contains(result.Lagging[0], "frozen") {
		t.Fatalf("push: %+v", result)
	}
}

func TestThousandPushesUnderLoadAdmitNoMore(t *testing.T) {
	const limit = 50
	node := single(t, Config{Rules: perHour(limit)})
	client := connect(t, tokenclient.Config{Servers: addresses(node)})
	var total, unruled atomic.Int64
	var done atomic.Bool
	var load sync.WaitGroup
	defer load.Wait()
	defer done.Store(true)
	for _, ctl := range []*flow.Controller{node.Controller(), client.Controller()} {
		load.Go(func() {
			for !done.Load() {
				d := ctl.Try(t.Context(), flow.Request{Resource: "checkout"})
				if d.Allowed {
					total.Add(1)
				} else if d.Rule != "checkout" {
					unruled.Add(1)
				}
				time.Sleep(100 * time.Microsecond)
			}
		})
	}
	for i := range 1000 {
		set := perHour(limit - i%2)
		set.Rules = append(set.Rules, rules.Rule{Resource: fmt.Sprint("r", i), Limit: rules.Limit{Count: 1, Window: time.Second}})
		must(node.PushRules(t.Context(), set))(t)
	}
	if total.Load() > limit || total.Load() < limit-1 || unruled.Load() > 0 {
		t.Fatalf("admitted %d of %d, and refused %d by no rule", total.Load(), limit, unruled.Load())
	}
}

func TestLoweredLimitHoldsOnceThePushReturns(t *testing.T) {
	perSecond := func(count float64) *rules.Set {
		return &rules.Set{Rules: []rules.Rule{{Resource: "checkout", Limit: rules.Limit{Count: count, Window: time.Second}}}}
	}
	node := single(t, Config{Rules: perSecond(1e7)})
	client := connect(t, tokenclient.Config{Servers: addresses(node)})
	eventually(t, "decisions from a lease", func() bool {
		before := client.Controller().Stats().Cluster.Messages
		return admitted(t, client.Controller(), 1000) == 1000 && client.Controller().Stats().Cluster.Messages-before < 500
	})
	must(client.PushRules(patient(t), perSecond(0)))(t)
	if got := admitted(t, client.Controller(), 1000); got != 0 {
		t.Fatalf("admitted %d after the limit went to 0", got)
	}
}
