package tokenserver

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/internal/wire/dial"
	"github.com/sluice/sluice/rules"
)

func formatOf(t *testing.T, node *Node) string {
	var backup bytes.Buffer
	noError(t, node.cluster.Backup(patient(t), &backup))
	line, _, _ := strings.Cut(backup.String(), "\n")
	return strings.TrimPrefix(line, "sluice backup ")
}

func TestOnlyStoringANewFieldRaisesTheFormat(t *testing.T) {
	node := single(t, Config{})
	described := must(rules.Parse([]byte("rules: [{resource: a, limit: 5/s, description: new}]")))(t)
	must(node.PushRules(patient(t), perHour(5)))(t)
	must(node.Admin().Push(patient(t), described, admin.Change{DryRun: true}))(t)
	if got := formatOf(t, node); got != "1" {
		t.Fatalf("the format is %s after a plain push and a dry run", got)
	}
	must(node.PushRules(patient(t), described))(t)
	if got := formatOf(t, node); got != "2" {
		t.Fatalf("the format is %s with a new field stored", got)
	}
}

func TestOwnLimitsCreditsAndBlocksRaiseTheFormat(t *testing.T) {
	own := flow.Request{Resource: "a", Labels: map[string]string{"user": "alice"}, Limits: map[string]int64{"a": 9}}
	for name, use := range map[string]func(*flow.Controller) error{
		"own limit": func(ctl *flow.Controller) error { return ctl.Try(t.Context(), own).Err() },
		"credit":    func(ctl *flow.Controller) error { return ctl.Grant(patient(t), "a", "alice", 1) },
		"block":     func(ctl *flow.Controller) error { return ctl.Block(patient(t), "a", "alice", time.Minute) },
	} {
		node := single(t, Config{Rules: must(rules.Parse([]byte("rules: [{name: a, resource: a, per: user, limit: 5/h}]")))(t)})
		noError(t, node.Controller().Try(t.Context(), flow.Request{Resource: "a", Labels: own.Labels}).Err())
		before := formatOf(t, node)
		noError(t, use(node.Controller()))
		if after := formatOf(t, node); before != "1" || after != "2" {
			t.Errorf("%s: the format went from %s to %s", name, before, after)
		}
	}
}

func TestAClientOfTheFirstReleaseIsNamedWithWhatItLacks(t *testing.T) {
	node := single(t, Config{Rules: perHour(10), Hold: patience})
	conn := must(dial.Conn(node.Addr(), grpc.WithTransportCredentials(insecure.NewCredentials())))(t)
	defer conn.Close()
	stream := must(wire.NewTokensClient(conn).Exchange(patient(t)))(t)
	noError(t, stream.Send(&wire.ClientMessage{Hello: &wire.Hello{Protocol: wire.LeaderProtocol, ClientId: "1", Name: "old", Namespace: "default"}}))
	// The leader knows of the client only once it has welcomed it.
	if first := must(stream.Recv())(t); first.GetWelcome() == nil {
		t.Fatalf("the first message is %v", first)
	}
	go func() { // it confirms every revision, as the release does when it misreads one
		for seq := uint64(1); stream.Send(&wire.ClientMessage{Seq: seq, Revision: 99}) == nil; seq++ {
			if _, err := stream.Recv(); err != nil {
				return
			}
		}
	}()

	for fields, lacks := range map[string]string{
		"description: new":         "description",
		"except: {ip: 10.0.0.0/8}": "an address range in except",
		"except: {ip: 10.0.0.1}":   "",
	} {
		set := must(rules.Parse([]byte("rules: [{resource: a, limit: 5/s, " + fields + "}]")))(t)
		lagging := must(node.Admin().Push(patient(t), set, admin.Change{}))(t).Lagging
		if want := "old (too old for " + lacks + ")"; slices.Contains(lagging, want) != (lacks != "") || len(lagging) > 1 {
			t.Errorf("%s: the push names %q", fields, lagging)
		}
		for _, client := range must(node.Admin().Status(patient(t)))(t).Namespaces[0].Clients {
			if got := client.TooOldFor; client.Name == "old" && got != lacks || client.Name != "old" && got != "" {
				t.Errorf("%s: the status has %+v", fields, client)
			}
		}
		if _, answer := fetch(t, node, "GET /v1/fleet", ""); strings.Contains(answer, "Upgrade old: the rules use "+lacks) != (lacks != "") {
			t.Errorf("%s: the fleet is %s", fields, answer)
		}
	}
}
