package envoydoor

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"
	"testing/synctest"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/server/door/doortest"
	"github.com/sluice/sluice/rules"
)

type answer = rlsv3.RateLimitResponse

// left changes one status of a recorded answer to OK with this much left.
func left(i int, n uint32) func(*answer) {
	return func(a *answer) { a.Statuses[i].Code, a.Statuses[i].LimitRemaining = ok, n }
}

// deliberate turns the recorded answer of a step into ours, where the two differ on purpose.
func deliberate() map[string]func(*answer) {
	admitted := func(n uint32) func(*answer) {
		return func(a *answer) { left(0, n)(a); a.OverallCode = ok }
	}
	unlimited := func(a *answer) {
		a.OverallCode, a.Statuses[0] = ok, &rlsv3.RateLimitResponse_DescriptorStatus{Code: ok}
	}
	return map[string]func(*answer){
		// A refused call spends nothing.
		"refused-hits-count/2": admitted(2),
		"two-descriptors/1":    left(1, 4),
		"two-descriptors/2":    left(1, 4),
		"two-descriptors/3":    left(0, 3),
		// A budget with nothing left is closed.
		"zero-hits-at-limit/2": func(a *answer) { a.OverallCode, a.Statuses[0].Code = over, over },
		// Negative hits are refunded.
		"negative-hits/1": admitted(4),
		"negative-hits/2": admitted(3),
		// The key a_b is not the key a with the value b.
		"underscore-collision/1": unlimited,
		"underscore-collision/2": unlimited,
		// Envoy would admit on an error, and count it as an outage.
		"malformed/0": func(a *answer) { a.Statuses = make([]*rlsv3.RateLimitResponse_DescriptorStatus, 1); unlimited(a) },
		"malformed/1": func(a *answer) { a.OverallCode = ok },
	}
}

// testdata/cases.json has configurations and requests with the answers that
// envoyproxy/ratelimit f2fb1577 gave to them.
func TestAnswersOfTheReferenceService(t *testing.T) { synctest.Test(t, replayReference) }

func replayReference(t *testing.T) {
	var cases []struct {
		Name   string
		Config json.RawMessage
		Steps  []struct {
			UnixTime        int64 `json:"unix_time"`
			Request, Answer json.RawMessage
		}
	}
	data, err := os.ReadFile("testdata/cases.json")
	if err == nil {
		err = json.Unmarshal(data, &cases)
	}
	if err != nil {
		t.Fatal(err)
	}
	differences := deliberate()
	for _, c := range cases {
		set, err := rules.Parse(c.Config)
		if err != nil {
			t.Fatal(err)
		}
		service := New(doortest.NewOnTheClock(t, string(set.YAML())), false) // as converted
		for i, step := range c.Steps {
			time.Sleep(time.Until(time.Unix(step.UnixTime, 0)))
			in, want := new(rlsv3.RateLimitRequest), new(answer)
			if err := protojson.Unmarshal(step.Request, in); err != nil {
				t.Fatal(err)
			}
			if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(step.Answer, want); err != nil {
				t.Fatal(err)
			}
			name := fmt.Sprintf("%s/%d", c.Name, i)
			if differ := differences[name]; differ != nil {
				differ(want)
			}
			got, err := service.ShouldRateLimit(auth.Trusted(t.Context()), in)
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			got.ResponseHeadersToAdd = nil // only ours has retry-after
			if !proto.Equal(got, want) {
				t.Errorf("%s: %v\n got %v\nwant %v", name, in, got, want)
			}
		}
	}
}
