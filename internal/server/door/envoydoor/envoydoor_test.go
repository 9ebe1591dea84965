package envoydoor

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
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
  - {name: slots, resource: db, limit: 1, mode: concurrency}
`

type envoy struct {
	*testing.T
	client rlsv3.RateLimitServiceClient
}

func start(t *testing.T, guard *auth.Guard) envoy {
	s := grpc.NewServer(guard.ServerOptions()...)
	Register(s, doortest.New(t, file))
	return envoy{t, rlsv3.NewRateLimitServiceClient(doortest.ServeGRPC(t, s))}
}

// descriptor takes keys and values in turn.
func descriptor(entries ...string) *commonv3.RateLimitDescriptor {
	d := &commonv3.RateLimitDescriptor{}
	for pair := range slices.Chunk(entries, 2) {
		d.Entries = append(d.Entries, &commonv3.RateLimitDescriptor_Entry{Key: pair[0], Value: pair[1]})
	}
	return d
}

func user(name string) *commonv3.RateLimitDescriptor {
	return descriptor("resource", "api", "user", name)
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
	post := descriptor("method", "POST", "path", "/a")
	out := e.expect(shop(descriptor("no", "rule"), post, user("a")), ok, ok, ok)
	if out.Statuses[0].CurrentLimit != nil {
		t.Errorf("a descriptor with no rule has a limit: %v", out)
	}
	e.expect(shop(user("a"), post), ok, over)
	e.expect(shop(user("a"), hits(0, descriptor("method", "POST", "path", "/b"))), ok, over)
	e.expect(shop(hits(4, user("a"))), ok)
	e.expect(shop(user("a")), over)
}

func TestOwnHitsOverrideTheRequests(t *testing.T) {
	e := start(t, doortest.Open(t))
	for range 6 {
		e.expect(shop(hits(0, user("a"))), ok)
	}
	e.expect(shop(hits(math.MaxUint64, user("a"))), over)
	in := shop(hits(5, user("a")))
	in.HitsAddend = 100
	e.expect(in, ok)
	e.expect(shop(hits(0, user("a"))), over)
}

func TestRefundsAndOverridesAreNamedAndOpenNoWayPastARule(t *testing.T) {
	e := start(t, doortest.Open(t))
	refund := hits(3, user("a"))
	refund.IsNegativeHits = true
	e.expectError(shop(refund), codes.Unimplemented, "is_negative_hits")

	override := hits(5, user("a"))
	override.Limit = &commonv3.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: 1000}
	e.expectError(shop(override), codes.Unimplemented, "limit override")
	e.expect(shop(refund, override), ok, over)
}

func TestNothingQueuesAndNoSlotIsHeld(t *testing.T) {
	e := start(t, doortest.Open(t))
	both := shop(descriptor("resource", "sms"), descriptor("resource", "db"))
	e.expect(both, ok, ok)
	e.expect(both, over, ok)
	for range 2 {
		e.expect(shop(descriptor("resource", "db")), ok)
	}
}

func TestALongValueHasItsOwnBudget(t *testing.T) {
	e := start(t, doortest.Open(t))
	long := strings.Repeat("j", 5000)
	e.expect(shop(hits(5, user(long))), ok)
	e.expect(shop(user(long), user(long+"2")), over, ok)
	e.expect(shop(descriptor("resource", "/shut/"+strings.Repeat("€", 2000))), over)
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
	e.expect(garbled(shop(descriptor("resource", "/shut/~~"))), over)
	e.expectError(garbled(shop(descriptor("~~", "a"))), codes.InvalidArgument, "UTF-8")

	cut := new(rlsv3.RateLimitRequest)
	cut.ProtoReflect().SetUnknown([]byte{0x12, 2, 0x0a, 9}) // an entry longer than its descriptor
	e.expectError(cut, codes.InvalidArgument, "cannot parse")
}

func TestBadRequests(t *testing.T) {
	e := start(t, doortest.Open(t))
	e.expectError(shop(), codes.InvalidArgument, "0 descriptors")
	e.expectError(shop(slices.Repeat(shop(user("a")).Descriptors, 65)...), codes.InvalidArgument, "65 descriptors")
	e.expectError(shop(user("a"), descriptor()), codes.InvalidArgument, "descriptors[1]: 0 entries")
	e.expectError(shop(descriptor(slices.Repeat([]string{"k", "v"}, 33)...)), codes.InvalidArgument, "33 entries")
	e.expect(shop(hits(5, user("a"))), ok)
	e.expect(&rlsv3.RateLimitRequest{Domain: "empty", Descriptors: shop(user("a")).Descriptors}, ok)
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
