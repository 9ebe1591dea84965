package httpfield

import (
	"testing"
	"time"

	"github.com/sluice/sluice/rules"
)

func TestPolicyHasOnlyWholeNumbers(t *testing.T) {
	for want, limit := range map[string]rules.Limit{
		";q=100;w=60":                    {Count: 100, Window: time.Minute},
		";q=0;w=1":                       {Count: 0, Window: time.Second},
		";q=1;w=2":                       {Count: 0.5, Window: time.Second},
		";q=12;w=5":                      {Count: 2.4, Window: time.Second},
		";q=50;w=1":                      {Count: 5, Window: 100 * time.Millisecond},
		";q=4;w=6":                       {Count: 1, Window: 1500 * time.Millisecond},
		";q=123;w=1000":                  {Count: 0.12345, Window: time.Second},
		";q=999999999999999;w=1":         {Count: 1e18, Window: time.Second},
		`;q=10;qu="concurrent-requests"`: {Count: 10},
	} {
		if got := string(appendPolicy(nil, limit)); got != want {
			t.Errorf("%+v: got %s, want %s", limit, got, want)
		}
	}
}

func TestRuleNameStaysOneString(t *testing.T) {
	got := string(appendString(nil, "a\"b\\c\r\né"))
	if want := `"a\"b\\c%0D%0A%C3%A9"`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
