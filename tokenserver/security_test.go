package tokenserver_test

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	envoycommon "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	envoy "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/server/door/ticket"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/tokenserver"
)

// Who may make a call that concerns the namespace shop. Every other of
// everyCaller must be refused.
const (
	clusterAdmins  = "member admin"
	clusterViewers = clusterAdmins + " viewer"
	shopAdmins     = clusterAdmins + " admin:shop"
	shopViewers    = shopAdmins + " viewer viewer:shop"
	shopClients    = shopAdmins + " client client:shop"
	anyClient      = shopClients + " admin:other client:other"
	anyViewer      = shopViewers + " admin:other viewer:other"
	anyRole        = anyViewer + " client client:shop client:other"
	everyCaller    = anyRole + " nobody stranger"
)

// shopTicket is of a node that no cluster has, so a caller with the role is told just that.
func shopTicket() string {
	t := ticket.New("shop", "absent", time.Now())
	t.SelfSigned = true
	sealed, _ := t.Seal([]byte("its own secret")) // it is far below the size that fails
	return sealed
}

type route struct{ who, target, body string }

func routeTable() map[string]route {
	const change = "?namespace=shop&dry_run=true&allow_empty=true"
	const key = "?namespace=shop&rule=checkout"
	return map[string]route{
		"GET /{$}":                            {everyCaller, "/", ""},
		"GET /console/{file}":                 {everyCaller, "/console/page.html", ""},
		"GET /healthz":                        {everyCaller, "/healthz", ""},
		"GET /readyz":                         {everyCaller, "/readyz", ""},
		"POST /v1/acquire":                    {shopClients, "/v1/acquire", `{"namespace":"shop","resource":"checkout"}`},
		"GET /v1/forward-auth":                {shopClients, "/v1/forward-auth?namespace=shop&resource=checkout", ""},
		"GET /v1/auth-request":                {shopClients, "/v1/auth-request?namespace=shop&resource=free", ""}, // checkout is blocked at times, which is also a 403
		"GET /v1/wait/{ms}":                   {anyClient, "/v1/wait/0", ""},
		"GET /healthcheck":                    {everyCaller, "/healthcheck", ""},
		"POST /json":                          {shopClients, "/json", `{"domain":"shop"}`},
		"POST /v1/charge":                     {shopClients, "/v1/charge", `{"namespace":"shop","resource":"checkout"}`},
		"POST /v1/usage":                      {shopClients, "/v1/usage?namespace=shop", `{"resource":"checkout"}`},
		"POST /v1/done":                       {shopClients, "/v1/done", `{"ticket":"` + shopTicket() + `"}`}, // the ticket names the namespace
		"POST /v1/renew":                      {shopClients, "/v1/renew", `{"ticket":"` + shopTicket() + `"}`},
		"GET /v1/keys":                        {shopViewers, "/v1/keys" + key, ""},
		"GET /v1/keys/usage":                  {shopViewers, "/v1/keys/usage" + key, ""},
		"POST /v1/keys/reset":                 {shopAdmins, "/v1/keys/reset" + key, ""},
		"POST /v1/keys/grant":                 {shopAdmins, "/v1/keys/grant" + key + "&amount=1", ""},
		"POST /v1/keys/block":                 {shopAdmins, "/v1/keys/block" + key + "&for=1ms", ""},
		"POST /v1/keys/unblock":               {shopAdmins, "/v1/keys/unblock" + key, ""},
		"GET /v1/tokens":                      {anyClient, "/v1/tokens", ""}, // the stream's hello names the namespace
		"GET /v1/status":                      {anyViewer, "/v1/status", ""},
		"GET /v1/rules":                       {shopViewers, "/v1/rules?namespace=shop", ""},
		"GET /v1/history":                     {shopViewers, "/v1/history?namespace=shop", ""},
		"GET /v1/diff":                        {shopViewers, "/v1/diff?namespace=shop", ""},
		"GET /v1/fleet":                       {shopViewers, "/v1/fleet?namespace=shop", ""},
		"GET /v1/fleet/rule":                  {shopViewers, "/v1/fleet/rule?namespace=shop&rule=checkout", ""},
		"GET /metrics":                        {clusterViewers, "/metrics", ""},
		"GET /v1/cluster/members":             {clusterViewers, "/v1/cluster/members", ""},
		"PUT /v1/rules":                       {shopAdmins, "/v1/rules?dry_run=true", shopRules}, // the file names the namespace
		"PUT /v1/rules/{name...}":             {shopAdmins, "/v1/rules/checkout" + change, `{"resource":"checkout","limit":"1/s"}`},
		"PATCH /v1/rules/{name...}":           {shopAdmins, "/v1/rules/checkout" + change, `{"limit":"1/s"}`},
		"DELETE /v1/rules/{name...}":          {shopAdmins, "/v1/rules/checkout" + change, ""},
		"POST /v1/rollback":                   {shopAdmins, "/v1/rollback" + change, ""},
		"POST /v1/revert":                     {shopAdmins, "/v1/revert" + change, ""},
		"POST /v1/keep":                       {shopAdmins, "/v1/keep" + change, ""},
		"PUT /v1/override":                    {shopAdmins, "/v1/override?namespace=shop&ttl=1m", shopRules},
		"DELETE /v1/override":                 {shopAdmins, "/v1/override?namespace=shop", ""},
		"DELETE /v1/cluster/members/{member}": {clusterAdmins, "/v1/cluster/members/absent", ""},
		"POST /v1/cluster/transfer":           {clusterAdmins, "/v1/cluster/transfer?to=absent", ""},
		"GET /v1/cluster/backup":              {clusterAdmins, "/v1/cluster/backup", ""},
		"POST /v1/cluster/restore":            {clusterAdmins, "/v1/cluster/restore", "not a backup"},
	}
}

type rpc struct {
	who     string
	request proto.Message // nil: empty
}

func rpcTable() map[string]rpc {
	change := &api.ChangeOptions{Namespace: "shop", DryRun: true, AllowEmpty: true}
	descriptor := &envoycommon.RateLimitDescriptor{Entries: []*envoycommon.RateLimitDescriptor_Entry{{Key: "resource", Value: "checkout"}}}
	return map[string]rpc{
		"grpc.health.v1.Health/Check":                                   {everyCaller, nil},
		"grpc.health.v1.Health/List":                                    {everyCaller, nil},
		"grpc.health.v1.Health/Watch":                                   {everyCaller, nil},
		"grpc.reflection.v1.ServerReflection/ServerReflectionInfo":      {anyRole, nil},
		"grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo": {anyRole, nil},

		"envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit": {shopClients, &envoy.RateLimitRequest{Domain: "shop", Descriptors: []*envoycommon.RateLimitDescriptor{descriptor}}},

		"sluice.v1.Tokens/Exchange":          {shopClients, &wire.ClientMessage{Hello: &wire.Hello{Protocol: 1, ClientId: "table", Namespace: "shop"}}},
		"sluice.v1.Limiter/Acquire":          {shopClients, &api.AcquireRequest{Namespace: "shop", Resource: "checkout"}},
		"sluice.v1.Limiter/Charge":           {shopClients, &api.AcquireRequest{Namespace: "shop", Resource: "checkout"}},
		"sluice.v1.Limiter/Usage":            {shopClients, &api.AcquireRequest{Namespace: "shop", Resource: "checkout"}},
		"sluice.v1.Limiter/Done":             {shopClients, &api.DoneRequest{Ticket: shopTicket()}},
		"sluice.v1.Limiter/Renew":            {shopClients, &api.RenewRequest{Ticket: shopTicket()}},
		"sluice.v1.Keys/ListKeys":            {shopViewers, &api.ListKeysRequest{Namespace: "shop", Rule: "checkout"}},
		"sluice.v1.Keys/GetKey":              {shopViewers, &api.GetKeyRequest{Namespace: "shop", Rule: "checkout"}},
		"sluice.v1.Keys/ResetKey":            {shopAdmins, &api.ChangeKeyRequest{Namespace: "shop", Rule: "checkout"}},
		"sluice.v1.Keys/GrantKey":            {shopAdmins, &api.ChangeKeyRequest{Namespace: "shop", Rule: "checkout", Amount: 1}},
		"sluice.v1.Keys/BlockKey":            {shopAdmins, &api.ChangeKeyRequest{Namespace: "shop", Rule: "checkout", Duration: durationpb.New(time.Millisecond)}},
		"sluice.v1.Keys/UnblockKey":          {shopAdmins, &api.ChangeKeyRequest{Namespace: "shop", Rule: "checkout"}},
		"sluice.v1.Fleet/Overview":           {shopViewers, &api.FleetOverviewRequest{Namespace: "shop"}},
		"sluice.v1.Fleet/Detail":             {shopViewers, &api.FleetDetailRequest{Namespace: "shop", Rule: "checkout"}},
		"sluice.v1.Admin/GetStatus":          {anyViewer, nil},
		"sluice.v1.Admin/GetRules":           {shopViewers, &api.GetRulesRequest{Namespace: "shop"}},
		"sluice.v1.Admin/GetHistory":         {shopViewers, &api.GetHistoryRequest{Namespace: "shop"}},
		"sluice.v1.Admin/DiffRevisions":      {shopViewers, &api.DiffRevisionsRequest{Namespace: "shop"}},
		"sluice.v1.Admin/PushRules":          {shopAdmins, &api.PushRulesRequest{Options: &api.ChangeOptions{DryRun: true}, Rules: []byte(shopRules)}},
		"sluice.v1.Admin/SetRule":            {shopAdmins, &api.SetRuleRequest{Options: change, Rules: []byte(shopRules)}},
		"sluice.v1.Admin/DeleteRule":         {shopAdmins, &api.DeleteRuleRequest{Options: change, Name: "checkout"}},
		"sluice.v1.Admin/Rollback":           {shopAdmins, &api.RollbackRequest{Options: change}},
		"sluice.v1.Admin/Revert":             {shopAdmins, &api.RevertRequest{Options: change}},
		"sluice.v1.Admin/Keep":               {shopAdmins, &api.KeepRequest{Options: change}},
		"sluice.v1.Admin/SetOverride":        {shopAdmins, &api.SetOverrideRequest{Rules: []byte(shopRules), Ttl: durationpb.New(time.Minute)}},
		"sluice.v1.Admin/ListMembers":        {clusterViewers, nil},
		"sluice.v1.Admin/RemoveMember":       {clusterAdmins, &api.RemoveMemberRequest{Member: "absent"}},
		"sluice.v1.Admin/TransferLeadership": {clusterAdmins, &api.TransferLeadershipRequest{Member: "absent"}},
		"sluice.v1.Admin/Backup":             {clusterAdmins, nil},
		"sluice.v1.Admin/Restore":            {clusterAdmins, &api.BackupChunk{Data: []byte("not a backup")}},
	}
}

func TestEveryRouteAndRPCWithEveryRole(t *testing.T) {
	c := startSecured(t, 3, nil)
	for role, node := range map[string]*tokenserver.Node{"leader": c.leader, "follower": c.follower} {
		// Under an override, which some calls set, a node cannot look after keys.
		endOverride := func() error {
			_, err := node.Admin().Override(t.Context(), "shop", nil, 0)
			return err
		}
		for _, caller := range strings.Fields(everyCaller) {
			t.Run(role+"/"+caller, func(t *testing.T) {
				web := c.web(t, "")
				for pattern, r := range routeTable() {
					method, _, _ := strings.Cut(pattern, " ")
					got, body := fetch(t, web, method, "https://"+node.Addr()+r.target, r.body,
						http.Header{"Authorization": {"Bearer " + tokenOf(caller)}, "X-Forwarded-For": {"127.0.0.1"}})
					code := map[int]codes.Code{401: codes.Unauthenticated, 403: codes.PermissionDenied, 405: codes.Unimplemented, 500: codes.Internal, 503: codes.Unavailable}[got]
					if want := verdict(r.who, caller); code != want {
						t.Errorf("%s: got %d %s, want %v", pattern, got, body, want)
					}
					check(t, endOverride())
				}
				conn := connect(t, node.Addr(), auth.Client{Token: tokenOf(caller), CAFile: c.file(auth.CAName)})
				for method, r := range rpcTable() {
					if err, want := invoke(t.Context(), conn, method, r.request), verdict(r.who, caller); access(err) != want {
						t.Errorf("%s: got %v, want %v", method, err, want)
					}
					check(t, endOverride())
				}
			})
		}
	}

	t.Run("the table has every RPC that a node serves", func(t *testing.T) {
		conn := connect(t, c.leader.Addr(), auth.Client{Token: tokenOf("viewer"), CAFile: c.file(auth.CAName)})
		sameKeys(t, servedRPCs(t, conn), rpcTable())
	})
	t.Run("the table has every route in the source", func(t *testing.T) { sameKeys(t, declaredRoutes(t), routeTable()) })

	t.Run("lists hold only the caller's namespaces", func(t *testing.T) {
		for _, target := range []string{"/v1/status", "/v1/fleet?namespace=other"} {
			for caller, sees := range map[string]bool{"viewer": true, "viewer:other": false} {
				got, body := fetch(t, c.web(t, ""), "GET", "https://"+c.follower.Addr()+target, "", http.Header{"Authorization": {"Bearer " + tokenOf(caller)}})
				if got != 200 || strings.Contains(body, `"shop"`) != sees {
					t.Errorf("%s as %s: %d %s", target, caller, got, body)
				}
			}
		}
	})

	t.Run("a relayed stream keeps its caller's role", func(t *testing.T) {
		hello := &wire.ClientMessage{Hello: &wire.Hello{Protocol: 1, ClientId: "relayed", Namespace: "shop", RelayTo: []string{c.leader.Addr()}}}
		for _, caller := range strings.Fields(everyCaller) {
			conn := connect(t, c.follower.Addr(), auth.Client{Token: tokenOf(caller), CAFile: c.file(auth.CAName)})
			if err := invoke(t.Context(), conn, "sluice.v1.Tokens/Exchange", hello); access(err) != verdict(shopClients, caller) {
				t.Errorf("%s: %v", caller, err)
			}
		}
	})

	t.Run("an upgraded stream has the roles of gRPC's", func(t *testing.T) {
		for _, caller := range strings.Fields(everyCaller) {
			for _, node := range []*tokenserver.Node{c.leader, c.follower} {
				_, err := greetUpgraded(t, node.Addr(), auth.Client{Token: tokenOf(caller), CAFile: c.file(auth.CAName)}, c.leader.Addr())
				if status.Code(err) != verdict(shopClients, caller) {
					t.Errorf("%s: %v", caller, err)
				}
			}
		}
	})

	t.Run("no token is logged", func(t *testing.T) {
		if log := c.log.String(); log == "" || strings.Contains(log, tokenPrefix) {
			t.Errorf("the log:\n%s", log)
		}
	})
}

func TestPageOfAnotherOriginGetsNothingFromAnOpenNode(t *testing.T) {
	node := startNode(t, tokenserver.Config{Listen: "127.0.0.1:0", Rules: shopSet(t)})
	awaitReady(t, node)
	web := webClient(t, nil)
	for pattern, r := range routeTable() {
		method, _, _ := strings.Cut(pattern, " ")
		try := func(header http.Header) int {
			code, _ := fetch(t, web, method, "http://"+node.Addr()+r.target, r.body, header)
			return code
		}
		if code := try(http.Header{"Origin": {"http://" + node.Addr()}, "Sec-Fetch-Site": {"same-origin"}}); code == 401 || code == 403 {
			t.Errorf("%s from the console: %d", pattern, code)
		}
		if code := try(http.Header{"Host": {"rebound.example"}, "Sec-Fetch-Site": {"same-origin"}, "X-Forwarded-For": {"127.0.0.1"}}); code != 403 {
			t.Errorf("%s under a rebound name: %d", pattern, code)
		}
		if r.who == everyCaller {
			continue
		}
		// The routes for proxies refuse, as malformed, what no proxy sent.
		direct, proxied := 403, 403
		if strings.Contains(pattern, "auth") {
			direct, proxied = 400, 200
		}
		if pattern == "GET /v1/wait/{ms}" { // a proxy follows forward auth's redirect there
			proxied = 200
		}
		if pattern == "GET /v1/tokens" {
			proxied = http.StatusUpgradeRequired
		}
		for _, header := range []http.Header{{"Origin": {"http://page.example"}}, {"Sec-Fetch-Site": {"cross-site"}}, {"Sec-Fetch-Site": {"same-site"}}} {
			if code := try(header); code != direct {
				t.Errorf("%s with %v: %d", pattern, header, code)
			}
		}
		// A proxy copies the browser's headers into its own question.
		if code := try(http.Header{"Sec-Fetch-Site": {"cross-site"}, "X-Forwarded-For": {"127.0.0.1"}}); code != proxied {
			t.Errorf("%s from a proxy: %d, want %d", pattern, code, proxied)
		}
	}
}

func verdict(who, caller string) codes.Code {
	switch {
	case slices.Contains(strings.Fields(who), caller):
		return codes.OK
	case caller == "nobody" || caller == "stranger":
		return codes.Unauthenticated
	}
	return codes.PermissionDenied
}

// access counts as admitted a call that failed for what it asked.
func access(err error) codes.Code {
	switch code := status.Code(err); code {
	case codes.InvalidArgument, codes.NotFound, codes.FailedPrecondition:
		return codes.OK
	default:
		return code
	}
}

// invoke makes a call of any shape, and returns the outcome of its first answer.
func invoke(ctx context.Context, conn *grpc.ClientConn, method string, request proto.Message) error {
	ctx, cancel := context.WithTimeout(ctx, longWait)
	defer cancel()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/"+method)
	if err != nil {
		return err
	}
	if request == nil {
		request = new(emptypb.Empty)
	}
	if err := stream.SendMsg(request); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if !strings.HasSuffix(method, "/Exchange") {
		_ = stream.CloseSend() // documented never to fail
	}
	return stream.RecvMsg(new(emptypb.Empty))
}

func servedRPCs(t *testing.T, conn *grpc.ClientConn) []string {
	stream, err := reflection.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context())
	check(t, err)
	check(t, stream.Send(&reflection.ServerReflectionRequest{MessageRequest: &reflection.ServerReflectionRequest_ListServices{}}))
	answer, err := stream.Recv()
	check(t, err)
	var names []string
	for _, service := range answer.GetListServicesResponse().GetService() {
		descriptor, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(service.Name))
		check(t, err)
		methods := descriptor.(protoreflect.ServiceDescriptor).Methods()
		for i := range methods.Len() {
			names = append(names, service.Name+"/"+string(methods.Get(i).Name()))
		}
	}
	return names
}

// declaredRoutes reads the source, since a ServeMux does not list its patterns.
func declaredRoutes(t *testing.T) []string {
	pattern := regexp.MustCompile(`(?m)(?:Handle\(|HandleFunc\(|^\s*\{)"((?:[A-Z]+ )?/[^" ]*)"`)
	var sources string
	for _, dir := range []string{".", "../internal/server/adminserver", "../internal/server/console", "../internal/server/door", "../internal/server/fleet", "../internal/server/metrics"} {
		check(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			source, err := os.ReadFile(path)
			sources += string(source)
			return err
		}))
	}
	for _, constant := range regexp.MustCompile(`const (\w+) = "(/[^"]*)"`).FindAllStringSubmatch(sources, -1) {
		sources = strings.ReplaceAll(sources, `"+`+constant[1]+`+"`, constant[2])
	}
	var found []string
	for _, match := range pattern.FindAllStringSubmatch(sources, -1) {
		found = append(found, match[1])
	}
	return found
}

func sameKeys[V any](t *testing.T, actual []string, table map[string]V) {
	t.Helper()
	slices.Sort(actual)
	if listed := slices.Sorted(maps.Keys(table)); !slices.Equal(actual, listed) {
		t.Errorf("the node has\n%s\nand the table\n%s", strings.Join(actual, "\n"), strings.Join(listed, "\n"))
	}
}
