package tokenserver

import (
	"bytes"
	"net/http"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/wire/dial"
)

const adminToken = "a-token-of-the-admin"

func connWith(t *testing.T, node *Node, token string) *grpc.ClientConn {
	conn := must(dial.Conn(node.Addr(), must(auth.Client{Token: token}.DialOptions())(t)...))(t)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestStrangersAreCutOffAndCallersWithATokenAreNot(t *testing.T) {
	logger, log := newLog(t)
	node := single(t, Config{Tokens: "admin " + adminToken, Logger: logger})
	huge := &grpc_health_v1.HealthCheckRequest{Service: strings.Repeat("x", 8<<20)}
	var calls sync.WaitGroup
	for range 3 {
		health := grpc_health_v1.NewHealthClient(connWith(t, node, ""))
		calls.Go(func() {
			// A node that read it all would answer that it has no such service.
			if _, err := health.Check(patient(t), huge); status.Code(err) != codes.Unavailable {
				t.Errorf("a huge health check gave %v", err)
			}
		})
	}
	calls.Wait()
	if !strings.Contains(log.String(), "bytes from callers with no credential") {
		t.Error("the node did not say why it closed connections")
	}
	must(grpc_health_v1.NewHealthClient(connWith(t, node, "")).Check(patient(t), &grpc_health_v1.HealthCheckRequest{}))(t)

	if _, err := grpc_health_v1.NewHealthClient(connWith(t, node, adminToken)).Check(patient(t), huge); status.Code(err) != codes.NotFound {
		t.Errorf("with a token, a huge health check gave %v", err)
	}
	file := []byte("rules: [{resource: a, limit: 1/s}]\n#" + strings.Repeat("x", 6<<20))
	_, err := api.NewAdminClient(connWith(t, node, "a-token-that-is-wrong")).PushRules(patient(t), &api.PushRulesRequest{Rules: file})
	if status.Code(err) != codes.Unauthenticated {
		t.Errorf("a large push with a wrong token gave %v", err)
	}
	request := must(http.NewRequestWithContext(patient(t), http.MethodPut, "http://"+node.Addr()+"/v1/rules", bytes.NewReader(file)))(t)
	request.Header.Set("Authorization", "Bearer "+adminToken)
	request.Close = true
	response, err := new(http.Transport).RoundTrip(request)
	noError(t, err)
	noError(t, response.Body.Close())
	if response.StatusCode != http.StatusOK {
		t.Errorf("a large push with a token gave %s", response.Status)
	}
}

// Importing gzip, as OpenTelemetry's exporter does, makes every server of the program unpack it.
func TestAStrangersCompressedHealthCheckIsNotUnpacked(t *testing.T) {
	node := single(t, Config{Tokens: "admin " + adminToken})
	request, packed := &grpc_health_v1.HealthCheckRequest{Service: strings.Repeat("x", 1<<20)}, grpc.UseCompressor(gzip.Name)
	for token, want := range map[string][2]codes.Code{"": {codes.Unimplemented, codes.Unimplemented}, adminToken: {codes.NotFound, codes.OK}} {
		health := grpc_health_v1.NewHealthClient(connWith(t, node, token))
		_, checked := health.Check(patient(t), request, packed)
		_, watched := must(health.Watch(patient(t), request, packed))(t).Recv()
		if status.Code(checked) != want[0] || status.Code(watched) != want[1] {
			t.Errorf("with the token %q, a check gave %v and a watch %v", token, checked, watched)
		}
	}
}

func TestAProbeWithNoTokenKeepsItsConnectionThroughManyChecks(t *testing.T) {
	logger, log := newLog(t)
	node := single(t, Config{Tokens: "admin " + adminToken, Logger: logger})
	health := grpc_health_v1.NewHealthClient(connWith(t, node, ""))
	for range 1200 { // if they stayed charged as calls in progress, these would be over the limit
		must(health.Check(patient(t), &grpc_health_v1.HealthCheckRequest{}))(t)
	}
	if strings.Contains(log.String(), "at a limit") {
		t.Error("the node closed the probe's connection")
	}
}
