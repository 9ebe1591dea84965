package envoydoor

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/server/door/doortest"
	"github.com/sluice/sluice/rules"
)

const (
	ok   = rlsv3.RateLimitResponse_OK
	over = rlsv3.RateLimitResponse_OVER_LIMIT
)

const file = `
namespace: shop
rules:
  - {name: api, resource: api, per: user, limit: 5/m, mode: fixed-window}
  - {name: joined, resource: method.path, match: {method: POST}, limit: 1/m, mode: fixed-window}
  - {name: paced, resource: sms, limit: 10/s, mode: throttling}
  - {name: shut, pattern: '/shut/.*', limit: 0/s}
  - {name: usage, resource: usage, per: user, limit: 1000/h}
  - {name: tokens, resource: chat, per: user, unit: tokens, limit: 1000/h}
  - {name: repeated, resource: generic_key.generic_key, per: generic_key, limit: 1/h}
  - {name: address, resource: remote_address, per: remote_address, limit: 1/h}
  - {name: slots, resource: db, limit: 1, mode: concurrency}
access:
  - {resource: api, label: user, deny: [mallory]}
`

type envoy struct {
	*testing.T
	node   *doortest.Node
	client rlsv3.RateLimitServiceClient
}

func start(t *testing.T, guard *auth.Guard) envoy { return startWith(t, guard, file) }

func startWith(t *testing.T, guard *auth.Guard, file string) envoy {
	s, node := grpc.NewServer(guard.ServerOptions()...), doortest.New(t, file)
	New(node, false).Register(s)
	return envoy{t, node, rlsv3.NewRateLimitServiceClient(doortest.ServeGRPC(t, s))}
}

// entries takes keys and values in turn.
func entries(pairs ...string) *commonv3.RateLimitDescriptor {
	d := &commonv3.RateLimitDescriptor{}
	for pair := range slices.Chunk(pairs, 2) {
		d.Entries = append(d.Entries, &commonv3.RateLimitDescriptor_Entry{Key: pair[0], Value: pair[1]})
	}
	return d
}

func user(name string) *commonv3.RateLimitDescriptor {
	return entries("resource", "api", "user", name)
}

func hits(n uint64, d *commonv3.RateLimitDescriptor) *commonv3.RateLimitDescriptor {
	d.HitsAddend = wrapperspb.UInt64(n)
	return d
}

func shop(descriptors ...*commonv3.RateLimitDescriptor) *rlsv3.RateLimitRequest {
	return &rlsv3.RateLimitRequest{Domain: "shop", Descriptors: descriptors}
}

// expect checks each descriptor's code, and that the overall code follows.
func (e envoy) expect(in *rlsv3.RateLimitRequest, want ...rlsv3.RateLimitResponse_Code) *rlsv3.RateLimitResponse {
	e.Helper()
	out, err := e.client.ShouldRateLimit(e.Context(), in)
	if err != nil {
		e.Fatal(err)
	}
	var got []rlsv3.RateLimitResponse_Code
	for _, s := range out.Statuses {
		got = append(got, s.Code)
	}
	if !slices.Equal(got, want) || (out.OverallCode == over) != slices.Contains(want, over) {
		e.Fatalf("got %v, want codes %v", out, want)
	}
	return out
}

func (e envoy) expectError(in *rlsv3.RateLimitRequest, code codes.Code, text string) {
	e.Helper()
	if _, err := e.client.ShouldRateLimit(e.Context(), in); status.Code(err) != code || !strings.Contains(err.Error(), text) {
		e.Errorf("got %v, want %v with %q", err, code, text)
	}
}

func TestLimitRemainingAndReset(t *testing.T) {
	e := start(t, doortest.Open(t))
	s := e.expect(shop(user("a")), ok).Statuses[0]
	if limit := s.CurrentLimit; limit.GetName() != "api" || limit.RequestsPerUnit != 5 || limit.Unit != rlsv3.RateLimitResponse_RateLimit_MINUTE ||
		s.LimitRemaining != 4 || s.DurationUntilReset.AsDuration() != time.Minute {
		t.Errorf("admitted: %v", s)
	}
	four := shop(user("a"))
	four.HitsAddend = 4
	e.expect(four, ok)
	out := e.expect(shop(user("a")), over)
	if h := out.ResponseHeadersToAdd; len(h) != 1 || h[0].Key != "retry-after" || h[0].Value != "60" || out.Statuses[0].CurrentLimit == nil {
		t.Errorf("refused: %v", out)
	}
}

func TestDescriptorsAreChargedAllOrNone(t *testing.T) {
	e := start(t, doortest.Open(t))
	post := entries("method", "POST", "path", "/a")
	out := e.expect(shop(entries("no", "rule"), post, user("a")), ok, ok, ok)
	if out.Statuses[0].CurrentLimit != nil {
		t.Errorf("a descriptor with no rule has a limit: %v", out)
	}
	e.expect(shop(user("a"), post), ok, over)
	e.expect(shop(user("a"), hits(0, entries("method", "POST", "path", "/b"))), ok, over)
	e.expect(shop(hits(4, user("a"))), ok)
	e.expect(shop(user("a")), over)
}

func TestOwnHitsOverrideTheRequests(t *testing.T) {
	e := start(t, doortest.Open(t))
	in := shop(hits(5, user("a")))
	in.HitsAddend = 100
	e.expect(in, ok)
	e.expect(shop(hits(0, user("a"))), over)
	e.expect(shop(hits(math.MaxUint64, user("b"))), over)
	e.expect(shop(user("b")), over)
}

func TestACostAfterTheResponseClosesTheBudget(t *testing.T) {
	for _, resource := range []string{"usage", "chat"} {
		e := start(t, doortest.Open(t))
		call := func(n uint64) *rlsv3.RateLimitRequest {
			return shop(hits(n, entries("resource", resource, "user", "a")))
		}
		for _, left := range []uint32{1000, 400} {
			if s := e.expect(call(0), ok).Statuses[0]; s.LimitRemaining != left {
				t.Errorf("%s: got %v, want %d left", resource, s, left)
			}
			e.expect(call(600), map[bool]rlsv3.RateLimitResponse_Code{true: ok, false: over}[left >= 600])
		}
		e.expect(call(0), over)
	}
}

func TestACostIsRecordedThoughTheCallIsRefused(t *testing.T) {
	e := start(t, doortest.Open(t))
	if s := e.expect(shop(entries("resource", "/shut/a"), hits(3, user("a")), user("b")), over, ok, ok).Statuses; s[1].LimitRemaining != 2 || s[2].LimitRemaining != 5 {
		t.Errorf("got %v, want 2 and 5 left", s)
	}
}

func TestARefundGivesBackNoMoreThanWasSpent(t *testing.T) {
	e := start(t, doortest.Open(t))
	e.expect(shop(hits(5, user("a"))), ok)
	for _, left := range []uint32{3, 5} {
		refund := hits(3, user("a"))
		refund.IsNegativeHits = true
		if s := e.expect(shop(refund), ok).Statuses[0]; s.LimitRemaining != left {
			t.Errorf("got %v, want %d left", s, left)
		}
	}
}

func limited(n uint32, unit typev3.RateLimitUnit, d *commonv3.RateLimitDescriptor) *commonv3.RateLimitDescriptor {
	d.Limit = &commonv3.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: n, Unit: unit}
	return d
}

func TestADescriptorsOwnLimitUnderNativeRules(t *testing.T) {
	const minute, hour = typev3.RateLimitUnit_MINUTE, typev3.RateLimitUnit_HOUR
	e := start(t, doortest.Open(t))
	e.expect(shop(hits(5, user("a"))), ok)
	e.expect(shop(limited(6, minute, user("a"))), ok) // one count with the rule
	e.expect(shop(limited(6, minute, user("a"))), over)
	e.expect(shop(limited(9, typev3.RateLimitUnit_UNKNOWN, user("a"))), over)
	e.expect(shop(limited(9, hour, user("mallory"))), over)
	if alert := e.node.Alerted("descriptor(*)/hour"); alert != "" {
		t.Errorf("alerted: %s", alert)
	}

	// No rule has this window, or names this descriptor.
	e.expect(shop(limited(1, hour, user("a")), entries("resource", "/shut/a")), ok, over)
	e.expect(shop(limited(1, hour, user("a")), limited(1, hour, entries("ip", "2001:db8::1"))), ok, ok)
	e.expect(shop(user("b"), limited(1, hour, entries("ip", "2001:db8::2"))), ok, over)
	e.expect(shop(hits(5, user("b"))), ok)
	if e.node.Alerted("descriptor(*)/hour") == "" {
		t.Error("the node counts by itself, and raised no alert")
	}
}

func TestAnOwnLimitLeavesNothingOfTheTree(t *testing.T) {
	e := startWith(t, doortest.Open(t), `
domain: shop
descriptors:
  - {key: a, rate_limit: {unit: hour, requests_per_unit: 0, name: base}}
  - {key: b, rate_limit: {unit: hour, requests_per_unit: 5, replaces: [{name: base}]}, quota_mode: true}
  - {key: c, rate_limit: {unit: hour, requests_per_unit: 5}, quota_mode: true}`)
	const hour = typev3.RateLimitUnit_HOUR
	e.expect(shop(entries("a", "1"), entries("b", "1")), ok, ok)
	e.expect(shop(entries("a", "1"), limited(9, hour, entries("b", "1"))), over, ok)
	e.expect(shop(limited(0, hour, entries("a", "1")), entries("b", "1")), over, ok)
	e.expect(shop(limited(0, hour, entries("b", "1")), entries("c", "1")), over, ok)
}

func TestAnOwnLimitSharesOnlyTheCountOfItsDescriptor(t *testing.T) {
	const hour = typev3.RateLimitUnit_HOUR
	e := startWith(t, doortest.Open(t), `
domain: shop
descriptors: [{key: masked, value: 10.0.0.0/8, rate_limit: {unit: hour, requests_per_unit: 1}}]`)
	e.expect(shop(entries("masked", "10.0.0.0/8")), ok)
	e.expect(shop(limited(1, hour, entries("masked", "10.0.0.0/8"))), over)

	e = startWith(t, doortest.Open(t), "{namespace: shop, rules: [{resource: ip, match: {ip: 10.0.0.0/8}, limit: 5/h}]}")
	e.expect(shop(limited(1, hour, entries("ip", "10.0.0.1"))), ok)
	e.expect(shop(limited(1, hour, entries("ip", "10.0.0.2"))), ok)
}

func TestATreeThatNamesPortsTellsThemApart(t *testing.T) {
	e := startWith(t, doortest.Open(t), `
domain: shop
descriptors:
  - {key: authority, value: 10.0.0.1, rate_limit: {unit: hour, requests_per_unit: 0}}
  - {key: authority, value: "10.0.0.1:8080", rate_limit: {unit: hour, requests_per_unit: 5}}
  - {key: authority, value: "*:9090", rate_limit: {unit: hour, requests_per_unit: 6}}
  - {key: authority, rate_limit: {unit: day, requests_per_unit: 7}}`)
	e.expect(shop(entries("authority", "10.0.0.1")), over)
	for port, want := range map[string]uint32{"8080": 5, "9090": 6, "80": 7} {
		if s := e.expect(shop(entries("authority", "10.0.0.1:"+port)), ok).Statuses[0]; s.CurrentLimit.GetRequestsPerUnit() != want {
			t.Errorf("port %s: got %v, want a limit of %d", port, s, want)
		}
	}
}

func TestLimitsOfOneNameAndShadowsInTheAnswer(t *testing.T) {
	e := startWith(t, doortest.Open(t), `
domain: shop
descriptors:
  - {key: a, rate_limit: {unit: hour, requests_per_unit: 5, name: "port:80"}}
  - {key: b, rate_limit: {unit: hour, requests_per_unit: 5, name: "port:80"}, shadow_mode: true}`)
	b := func() *commonv3.RateLimitDescriptor { return entries("b", "1") }
	var left []uint32
	for _, s := range e.expect(shop(entries("a", "1"), b(), b(), hits(4, b()), hits(0, b())), ok, ok, ok, ok, ok).Statuses {
		if left = append(left, s.LimitRemaining); s.CurrentLimit.GetName() != "port:80" {
			t.Errorf("got %v", s)
		}
	}
	if want := []uint32{4, 4, 3, 0, 0}; !slices.Equal(left, want) {
		t.Errorf("%v left, want %v", left, want)
	}
}

func TestRepeatedKeysAreToldApart(t *testing.T) {
	e := start(t, doortest.Open(t))
	pair := func(a, b string) *commonv3.RateLimitDescriptor { return entries("generic_key", a, "generic_key", b) }
	e.expect(shop(pair("shop", "pay"), pair("blog", "pay"), pair("a,b", "c"), pair("a", "b,c")), ok, ok, ok, ok)
	e.expect(shop(pair("shop", "pay")), over)
}

func TestAddressesOfOneSubnetShareABudget(t *testing.T) {
	imported := "{domain: shop, descriptors: [{key: remote_address, rate_limit: {unit: hour, requests_per_unit: 1}}]}"
	for _, file := range []string{file, imported} {
		e := startWith(t, doortest.Open(t), file)
		e.expect(shop(entries("remote_address", "2001:db8::"), entries("remote_address", "2001:db8:0:1::")), ok, ok)
		for i := range 19 {
			e.expect(shop(entries("remote_address", fmt.Sprintf("2001:db8::%d", i+1))), over)
		}
	}
}

func TestNoEntryOfATreeIsSpecial(t *testing.T) {
	e := startWith(t, doortest.Open(t), `
domain: shop
descriptors:
  - {key: resource, rate_limit: {unit: hour, requests_per_unit: 1}}
  - {key: a.b, rate_limit: {unit: hour, requests_per_unit: 0}}
  - {key: "a,b", value: "*", rate_limit: {unit: hour, requests_per_unit: 1}}`)
	e.expect(shop(entries("resource", "x"), entries("resource", "y"), entries("resource", ""), entries("a,b", "")), ok, ok, ok, ok)
	e.expect(shop(entries("resource", "x"), entries("resource", ""), entries("a,b", "")), over, over, over)
	e.expect(shop(entries("a", "1", "b", "2"), entries("resource", "descriptor(a.b)", "a.b", "1")), ok, ok)
}

func TestNothingQueuesAndNoSlotIsHeld(t *testing.T) {
	e := start(t, doortest.Open(t))
	both := shop(entries("resource", "sms"), entries("resource", "db"))
	e.expect(both, ok, ok)
	e.expect(both, over, ok)
	for range 2 {
		e.expect(shop(entries("resource", "db")), ok)
	}
	if e.node.Alerted("slots") == "" {
		t.Error("no alert says that the concurrency rule is not enforced")
	}
}

func TestALongValueHasItsOwnBudget(t *testing.T) {
	e := start(t, doortest.Open(t))
	long := strings.Repeat("j", 5000)
	e.expect(shop(hits(5, user(long))), ok)
	e.expect(shop(user(long), user(long+"2")), over, ok)
	e.expect(shop(entries("resource", "/shut/"+strings.Repeat("€", 2000))), over)
}

// Go refuses to encode such a request, so it is sent as the unknown fields of an empty one.
func TestAValueThatIsNotUTF8OpensNoWayPastARule(t *testing.T) {
	e := start(t, doortest.Open(t))
	garbled := func(in *rlsv3.RateLimitRequest) *rlsv3.RateLimitRequest {
		wire, err := proto.Marshal(in)
		if err != nil {
			t.Fatal(err)
		}
		out := new(rlsv3.RateLimitRequest)
		out.ProtoReflect().SetUnknown(bytes.ReplaceAll(wire, []byte("~~"), []byte("\xff\xc3")))
		return out
	}
	e.expect(garbled(shop(user("b"), hits(5, user("é~~")))), ok, ok)
	e.expect(garbled(shop(user("é~~"), user("è~~"))), over, ok)
	e.expect(garbled(shop(entries("resource", "/shut/~~"))), over)
	e.expectError(garbled(shop(entries("~~", "a"))), codes.InvalidArgument, "UTF-8")

	cut := new(rlsv3.RateLimitRequest)
	cut.ProtoReflect().SetUnknown([]byte{0x12, 2, 0x0a, 9}) // an entry longer than its descriptor
	e.expectError(cut, codes.InvalidArgument, "cannot parse")
}

func TestNoWellFormedCallGetsAnError(t *testing.T) {
	e := start(t, doortest.Open(t))
	e.expect(shop())
	e.expect(shop(entries(), entries("", ""), entries(strings.Repeat("k", 5000), "v"), hits(5, user("a"))), ok, ok, ok, ok)
	e.expect(shop(entries(), user("a")), ok, over)
	e.expect(&rlsv3.RateLimitRequest{Domain: strings.Repeat("../", 500), Descriptors: shop(user("a")).Descriptors}, ok)

	var many []*commonv3.RateLimitDescriptor
	for i := range maxDescriptors {
		many = append(many, entries("remote_address", fmt.Sprint(i)))
	}
	all := func(code rlsv3.RateLimitResponse_Code, n int) []rlsv3.RateLimitResponse_Code {
		return slices.Repeat([]rlsv3.RateLimitResponse_Code{code}, n)
	}
	e.expect(shop(append(many, user("b"))...), all(over, maxDescriptors+1)...)
	e.expect(shop(entries(slices.Repeat([]string{"k", "v"}, maxEntries+1)...)), over)
	e.expect(shop(append(slices.Clone(many[1:]), user("a"))...), append(all(ok, maxDescriptors-1), over)...)
	e.expect(shop(many...), all(ok, maxDescriptors)...)
}

func TestJSONAndResponseHeaders(t *testing.T) {
	mux := http.NewServeMux()
	New(doortest.New(t, file), true).Mount(mux)
	h := doortest.Guarded(t).Middleware(mux)
	const call = `{"domain": "shop", "hits_addend": 3, "descriptors": [{"entries": [{"key": "resource", "value": "api"}]}]}`
	for _, step := range []struct {
		method, path, token, body string
		code                      int
		want                      string
	}{
		{"GET", "/healthcheck", "", "", 200, "OK"},
		{"POST", "/json", "", call, 401, "error"},
		{"POST", "/json", doortest.Token, `{"domain": "other"}`, 403, "error"},
		{"POST", "/json", doortest.Token, `{"domian": "shop"}`, 400, "domian"},
		{"POST", "/json", doortest.Token, call, 200, `{"key":"RateLimit-Limit","value":"5"},{"key":"RateLimit-Remaining","value":"2"},{"key":"RateLimit-Reset","value":"60"}]`},
		{"POST", "/json", doortest.Token, call, 429, `"overallCode":"OVER_LIMIT"`},
	} {
		r, w := httptest.NewRequest(step.method, step.path, strings.NewReader(step.body)), httptest.NewRecorder()
		r.Header.Set(auth.TokenHeader, step.token)
		h.ServeHTTP(w, r)
		if body := strings.ReplaceAll(w.Body.String(), " ", ""); w.Code != step.code || !strings.Contains(body, step.want) {
			t.Errorf("%+v: got %d %s", step, w.Code, body)
		}
	}
}

func TestNeedsAClientOfTheDomain(t *testing.T) {
	e := start(t, doortest.Guarded(t))
	in := shop(user("a"))
	e.expectError(in, codes.Unauthenticated, "")
	ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+doortest.Token)
	if _, err := e.client.ShouldRateLimit(ctx, in); err != nil {
		t.Error(err)
	}
	in.Domain = "other"
	if _, err := e.client.ShouldRateLimit(ctx, in); status.Code(err) != codes.PermissionDenied {
		t.Errorf("in another domain: %v", err)
	}
}

func TestTheWaitForTheLeaderFollowsEnvoysTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ms = time.Millisecond
		for timeout, want := range map[time.Duration]time.Duration{5 * ms: 3 * ms, 20 * ms: 12 * ms, 250 * ms: 150 * ms, time.Hour: time.Second} {
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			if got := patience(ctx); got != want {
				t.Errorf("with a timeout of %v: got %v, want %v", timeout, got, want)
			}
			cancel()
		}
		if got := patience(t.Context()); got != time.Second {
			t.Errorf("with no timeout: got %v", got)
		}
	})
}

func TestPerUnit(t *testing.T) {
	const day = 24 * time.Hour
	for _, c := range []struct {
		limit rules.Limit
		count uint32
		unit  string
	}{
		{rules.Limit{Count: 300, Window: time.Second}, 300, "SECOND"},
		{rules.Limit{Count: 5, Window: 100 * time.Millisecond}, 50, "SECOND"},
		{rules.Limit{Count: 0.5, Window: time.Second}, 30, "MINUTE"},
		{rules.Limit{Count: 17, Window: 30 * time.Second}, 34, "MINUTE"},
		{rules.Limit{Count: 1, Window: 7 * time.Second}, 8, "MINUTE"},
		{rules.Limit{Count: 1000, Window: day}, 1000, "DAY"},
		{rules.Limit{Count: 9, Window: 30 * day}, 9, "MONTH"},
		{rules.Limit{Count: 10, Window: 730 * day}, 5, "YEAR"},
		{rules.Limit{Count: 1e10, Window: time.Second}, math.MaxUint32, "SECOND"},
	} {
		if got := perUnit(c.limit); got.RequestsPerUnit != c.count || got.Unit.String() != c.unit {
			t.Errorf("%+v: got %v, want %d per %s", c.limit, got, c.count, c.unit)
		}
	}
}

func TestEveryEntryOnADescriptorsResourceApplies(t *testing.T) {
	e := startWith(t, doortest.Open(t), `
namespace: shop
rules:
  - {pattern: 'descriptor\(plan[,)].*', limit: 0/s}
  - {resource: remote_address, limit: 1/h}
  - {resource: user, limit: 1/h}
  - {resource: descriptor(user), limit: 9/h, shadow: true}
access:
  - {resource: descriptor(remote_address), label: remote_address, deny: [203.0.113.0/24]}
  - {pattern: '.*secret.*', allow: [nobody]}
`)
	e.expect(shop(entries("plan", "free")), over)
	e.expect(shop(entries("remote_address", "203.0.113.4")), over)
	e.expect(shop(entries("resource", "open", "secret", "1")), ok)
	// Neither a list that admits nor a shadow takes a descriptor from a rule in force.
	for _, d := range []*commonv3.RateLimitDescriptor{entries("remote_address", "192.0.2.1"), entries("user", "alice")} {
		e.expect(shop(d), ok)
		e.expect(shop(d), over)
	}
}
