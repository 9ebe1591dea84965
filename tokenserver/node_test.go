package tokenserver

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/server/state"
	"github.com/sluice/sluice/internal/wire/dial"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/tokenclient"
)

func TestNodeClientAndDoorShareOneBudget(t *testing.T) {
	node := single(t, Config{Rules: perHour(10)})
	client := connect(t, tokenclient.Config{Servers: addresses(node)})
	if d := node.Controller().Try(t.Context(), flow.Request{Resource: "checkout"}); !d.Allowed || d.Source != flow.SourceCluster {
		t.Fatalf("first decision: %+v", d)
	}
	expect(t, node, "POST /v1/acquire", `{"resource":"checkout","count":3}`, 200, `"cluster"`)
	if got := admitted(t, client.Controller(), 20); got != 6 {
		t.Fatalf("the client got %d of the 6 that were left", got)
	}
	expect(t, node, "POST /v1/acquire", `{"resource":"checkout"}`, 429)
}

func TestCloseLeavesNoGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	node := single(t, Config{Rules: perHour(10), Sentinel: true, DataDir: t.TempDir()})
	client := connect(t, tokenclient.Config{Servers: addresses(node)})
	must(client.PushRules(patient(t), perHour(20)))(t)
	noError(t, errors.Join(node.Close(), client.Close(), node.Close()))

	<-node.Done()
	if err := node.WaitReady(t.Context()); !errors.Is(err, ErrClosed) {
		t.Errorf("WaitReady after Close: %v", err)
	}
	if _, err := node.PushRules(t.Context(), perHour(1)); !errors.Is(err, admin.ErrUnavailable) {
		t.Errorf("PushRules after Close: %v", err)
	}
}

func TestStartNamesWhatIsWrong(t *testing.T) {
	dir := t.TempDir()
	running := launch(t, Config{DataDir: dir})
	for words, config := range map[string]Config{
		"in use":                        {Listen: running.Addr()},
		dir:                             {DataDir: dir},
		auth.ErrNoCredentials.Error():   {Listen: "0.0.0.0:0"},
		`for namespace "shop", not "a"`: {Namespace: "a", Rules: &rules.Set{Namespace: "shop"}},
		"rules[0]":                      {Rules: &rules.Set{Rules: []rules.Rule{{}}}},
		"negative":                      {Hold: -1},
	} {
		if config.Listen == "" {
			config.Listen = "127.0.0.1:0"
		}
		config.Logger, _ = newLog(t)
		_, err := Start(config)
		errorSays(t, err, words)
	}
}

func TestConfiguredRulesOnlyFillAnEmptyNamespace(t *testing.T) {
	dir := t.TempDir()
	first := single(t, Config{DataDir: dir, Rules: perHour(10)})
	if got := admitted(t, first.Controller(), 4); got != 4 {
		t.Fatalf("admitted %d", got)
	}
	noError(t, first.Close())

	logger, log := newLog(t)
	second := single(t, Config{DataDir: dir, Rules: perHour(99), Logger: logger})
	if got := must(second.Admin().Rules(patient(t), "", 0))(t); got.Number != 1 || limitOf(got.Set) != 10 {
		t.Fatalf("revision %d with limit %d", got.Number, limitOf(got.Set))
	}
	if !strings.Contains(log.String(), "stored rules differ") {
		t.Error("the log does not say that the rules differ")
	}
	if got := admitted(t, second.Controller(), 20); got != 6 {
		t.Errorf("admitted %d after the restart, of the 6 that were left", got)
	}
}

func TestHealthFollowsReadiness(t *testing.T) {
	health := func(node *Node) grpc_health_v1.HealthCheckResponse_ServingStatus {
		conn := must(dial.Conn(node.Addr(), grpc.WithTransportCredentials(insecure.NewCredentials())))(t)
		defer conn.Close()
		return must(grpc_health_v1.NewHealthClient(conn).Check(patient(t), &grpc_health_v1.HealthCheckRequest{}))(t).Status
	}
	ready := single(t, Config{})
	expect(t, ready, "GET /readyz", "", 200)
	eventually(t, "gRPC health is SERVING", func() bool { return health(ready) == grpc_health_v1.HealthCheckResponse_SERVING })

	address := ready.Addr()
	noError(t, ready.Close())
	waiting := launch(t, Config{Listen: address, Peers: []string{address}, Expect: 3, Rules: perHour(100), ExpectedNodes: 4})
	expect(t, waiting, "GET /healthz", "", 200)
	expect(t, waiting, "GET /readyz", "", 503)
	expect(t, waiting, "GET /v1/status", "", 200, `"role":"joining"`, `"stale":true`)
	if got := health(waiting); got != grpc_health_v1.HealthCheckResponse_NOT_SERVING {
		t.Errorf("gRPC health is %v", got)
	}
}

func TestNewerLogEntryStopsTheNode(t *testing.T) {
	node := single(t, Config{Rules: perHour(10)})
	_, _ = node.cluster.Apply(patient(t), []byte{99, 0}) // the node may stop before it answers
	select {
	case <-node.Done():
	case <-time.After(patience):
		t.Fatal("the node goes on")
	}
	if err := node.Err(); !errors.Is(err, state.ErrUnreadable) || !strings.Contains(err.Error(), "version 99") {
		t.Fatalf("stopped with %v", err)
	}
	if limitOf(node.Controller().Rules()) != 10 {
		t.Error("the controller lost its rules")
	}
}

func TestClientWritesOnlyItsCacheFile(t *testing.T) {
	node := single(t, Config{Rules: perHour(100)})
	dir := t.TempDir()
	for _, variable := range []string{"HOME", "TMPDIR", "XDG_CACHE_HOME"} {
		t.Setenv(variable, dir)
	}
	t.Chdir(dir)
	plain := connect(t, tokenclient.Config{Servers: addresses(node)})
	admitted(t, plain.Controller(), 1)
	noError(t, plain.Close())
	if files := must(os.ReadDir(dir))(t); len(files) > 0 {
		t.Fatalf("the client wrote %v", files)
	}

	unwritable := connect(t, tokenclient.Config{Servers: addresses(node), CacheFile: filepath.Join(os.DevNull, "rules")})
	if admitted(t, unwritable.Controller(), 1) != 1 {
		t.Error("a client that cannot write its cache does not work")
	}

	config := tokenclient.Config{Servers: addresses(node), CacheFile: filepath.Join(dir, "rules"), ExpectedNodes: 4}
	noError(t, errors.Join(connect(t, config).Close(), node.Close()))
	config.Logger, _ = newLog(t)
	orphan := must(tokenclient.New(config))(t)
	defer orphan.Close()
	if got := admitted(t, orphan.Controller(), 100); got != 25 {
		t.Errorf("with no server and a cache, admitted %d of a quarter of 100", got)
	}
}
