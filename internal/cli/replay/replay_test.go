package replay_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/sluice/sluice/internal/cli/replay"
	"github.com/sluice/sluice/rules"
)

func parse(t testing.TB, yaml string) *rules.Set {
	t.Helper()
	set, err := rules.Parse([]byte(yaml))
	check(t, err)
	return set
}

// lines turns a trace written on one line into one with a row a line.
func lines(s string) string { return strings.ReplaceAll(s, " ", "\n") + "\n" }

func TestDecisions(t *testing.T) {
	const header = "t_us,allowed,wait_us "
	for _, tc := range []struct {
		name, rules, trace, want string
		opts                     replay.Options
	}{
		{
			name: "waits", rules: `rules: [{resource: a, limit: 10/s, mode: throttling, max_wait: 150ms}]`,
			trace: "t_us 0 0 0 50000", want: header + "0,1,0 0,1,100000 0,0,0 50000,1,150000",
		},
		{
			name: "zero is midnight", rules: `rules: [{resource: a, limit: 1/d, mode: fixed-window}]`,
			trace: "t_us 0 86399999999 86400000000", want: header + "0,1,0 86399999999,0,0 86400000000,1,0",
		},
		{
			name: "Unix timestamps", rules: `rules: [{resource: a, limit: 1/m, mode: fixed-window}]`,
			trace: "t_us 1700000039999998 1700000039999999 1700000040000000",
			want:  header + "1700000039999998,1,0 1700000039999999,0,0 1700000040000000,1,0",
		},
		{
			name: "resources", rules: `rules: [{resource: a, limit: 1/s}, {resource: b, limit: 1/s}]`, opts: replay.Options{Resource: "b"},
			trace: "t_us,resource 0,a 1,b 2,a 3, 4,other", want: header + "0,1,0 1,1,0 2,0,0 3,0,0 4,1,0",
		},
		{
			name: "clients", rules: `rules: [{resource: a, limit: 2/s, per_node: true}]`, opts: replay.Options{Clients: 3},
			trace: "t_us,count 0,5 0, 0,0", want: header + "0,1,0 0,1,0 0,0,0",
		},
		{
			name: "a rule for the whole site needs no resource", rules: `rules: [{pattern: ".*", limit: 1/s, per: ip}]`,
			trace: "t_us,key 0,x 1,y 2,x", want: header + "0,1,0 1,1,0 2,0,0",
		},
		{
			name: "key of a pattern rule", rules: `rules: [{pattern: "/.*", limit: 1/s, per: [resource, ip]}]`,
			trace: "t_us,resource,key 0,/a,x 1,/a,y 2,/b,x 3,/a,x", want: header + "0,1,0 1,1,0 2,1,0 3,0,0",
		},
		{
			name:  "key stays with its resource's rules",
			rules: "rules: [{resource: a, limit: 9/s, per: user}, {resource: b, limit: 9/s, per: origin}]\naccess: [{resource: a, deny: [ann]}]",
			trace: "t_us,resource,key 0,a,ann", want: header + "0,1,0",
		},
		{
			name: "costs", rules: `rules: [{resource: a, limit: 100/m, unit: tokens}]`,
			trace: "t_us,Cost.Tokens 0,60 1,60 2, 3,40 4,", want: header + "0,1,0 1,0,0 2,1,0 3,1,0 4,0,0",
		},
		{
			name: "true costs count when a call ends", rules: `rules: [{resource: a, limit: 100/m, unit: tokens}]`,
			trace: "t_us,cost.tokens,settled.tokens,duration_us 0,90,10,5 4,50,, 5,50,500,1 5,1,, 6,1,,", want: header + "0,1,0 4,0,0 5,1,0 5,1,0 6,0,0",
		},
		{
			name: "a refund stays in its window", rules: `rules: [{resource: a, limit: 2/s, mode: fixed-window}]`,
			trace: "t_us,count,settled.count,duration_us 0,2,0,1500000 1000000,2,, 1600000,1,,", want: header + "0,1,0 1000000,1,0 1600000,0,0",
		},
		{
			name: "tiers and own limits", rules: `rules: [{name: day, resource: a, per: user, limit: 1/d, tiers: {label: plan, limits: {pro: 2/d}}}]`,
			trace: "t_us,key,plan,limit.day 0,ann,, 1,ann,, 2,ann,pro, 3,ann,pro, 4,ann,pro,3", want: header + "0,1,0 1,0,0 2,1,0 3,0,0 4,1,0",
		},
		{
			name: "time zones", rules: `rules: [{resource: a, per: user, limit: 1/d, mode: fixed-window, timezone_label: tz}]`,
			trace: "t_us,key,tz 0,ann,Asia/Tokyo 0,bob, 54000000000,ann,Asia/Tokyo 54000000000,bob,", want: header + "0,1,0 0,1,0 54000000000,1,0 54000000000,0,0",
		},
		{
			name: "lists and patterns", rules: `rules: [{resource: a, limit: 0/s, match: {method: [PUT, POST]}, except: {path: {pattern: /v.*}}}]`,
			trace: "t_us,method,path 0,PUT,/x 1,GET,/x 2,PUT,/v1", want: header + "0,0,0 1,1,0 2,1,0",
		},
		{
			name: "label columns", rules: `rules: [{resource: a, limit: 1/s, per: userId, match: {plan: free}}]`,
			trace: "t_us,USERID,plan 0,ann,free 1,bob,free 2,ann,paid 3,ann, 4,ann,free", want: header + "0,1,0 1,1,0 2,1,0 3,1,0 4,0,0",
		},
		{
			name: "calls hold slots", rules: `rules: [{resource: a, limit: 2, mode: concurrency}]`,
			trace: "t_us,duration_us 0,1000 1,99 99,5 100,5 104,5", want: header + "0,1,0 1,1,0 99,0,0 100,1,0 104,0,0",
		},
		{
			name:  "a call starts after its wait",
			rules: `rules: [{resource: a, limit: 2, mode: concurrency}, {resource: a, limit: 1000/s, mode: throttling}]`,
			trace: "t_us,duration_us 0,9000 0,500 1499,0 1500,0", want: header + "0,1,0 0,1,1000 1499,0,0 1500,1,500",
		},
		{
			name: "failures open a breaker", opts: replay.Options{Explain: true},
			rules: `breakers: [{name: "b,1", resource: a, strategy: error-count, threshold: 1, min_requests: 1, open_for: 1s}]`,
			trace: "t_us,failed,duration_us 0,1,10 1,1,10 10,0,10 11,0,10 1000011,0,10 1000012,0,0 1000021,0,0",
			want:  `t_us,allowed,wait_us,reason,rule 0,1,0,, 1,1,0,, 10,1,0,, 11,0,0,breaker,"b,1" 1000011,1,0,, 1000012,0,0,breaker,"b,1" 1000021,1,0,,`,
		},
		{
			name:  "slow calls open a breaker",
			rules: `breakers: [{resource: a, strategy: slow-ratio, threshold: 0.4, slow_call: 1ms, min_requests: 1}]`,
			trace: "t_us,duration_us 0,1000 5000,1001 9000,0", want: header + "0,1,0 5000,1,0 9000,0,0",
		},
		{name: "system alone", rules: `system: {max_rate: 1, max_cpu: 0}`, trace: "t_us 0 1", want: header + "0,1,0 1,0,0"},
		{name: "no rows", rules: `rules: [{resource: a, limit: 1/s}]`, trace: "t_us", want: "t_us,allowed,wait_us"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var out strings.Builder
			_, err := replay.Run(t.Context(), parse(t, tc.rules), strings.NewReader(lines(tc.trace)), &out, tc.opts)
			check(t, err)
			if out.String() != lines(tc.want) {
				t.Errorf("got\n%swant\n%s", &out, lines(tc.want))
			}
		})
	}
}

func TestSummary(t *testing.T) {
	set := parse(t, `
rules:
  - {name: pace, resource: a, limit: 10/s, mode: throttling, max_wait: 200ms}
  - {name: trial, resource: a, limit: 1/s, shadow: true, per: user}
breakers:
  - {name: errors, pattern: "b.*", strategy: error-count, threshold: 0, min_requests: 1}
`)
	trace := lines("t_us,resource,count,failed,priority 0,a,1,, 0,a,2,, 0,a,3,, 0,b\x1b[2J,,1, 1,b\x1b[2J,,, 2,c,,,")
	summary, err := replay.Run(t.Context(), set, strings.NewReader(trace), io.Discard, replay.Options{})
	check(t, err)
	const want = `6 requests: 4 admitted, 2 refused; 1 queued, for at most 200ms

RULE (tokens)  ADMITTED  REFUSED  QUEUED  SHADOW-REFUSED
pace           3         3        2       0
trial          1         0        0       2

BREAKER  RESOURCE    REFUSED  LAST STATE
errors   "b\x1b[2J"  1        open
note: ignored columns: ["priority"]
note: the rules read labels that the trace has no column for: ["user"]
note: the trace has no duration_us column, so every call ends at once
note: no rule selects the resource of 1 of the requests, such as "c"
`
	if got := summary.String(); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestAUnitWithoutItsColumnIsNoted(t *testing.T) {
	set := parse(t, `rules: [{resource: a, limit: 9/s, unit: tokens}]`)
	summary, err := replay.Run(t.Context(), set, strings.NewReader(lines("t_us,tokens 0,5")), io.Discard, replay.Options{})
	check(t, err)
	if notes := summary.String(); !strings.Contains(notes, `ignored columns: ["tokens"]`) || !strings.Contains(notes, `"cost.tokens"`) {
		t.Error(notes)
	}
}

// endless is a trace that never ends.
type endless struct{ pending []byte }

func (e *endless) Read(p []byte) (int, error) {
	if len(e.pending) == 0 {
		e.pending = []byte(strings.Repeat("7\n", 1000))
	}
	n := copy(p, e.pending)
	e.pending = e.pending[n:]
	return n, nil
}

func TestStreamsReportsProgressAndStops(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var out strings.Builder
	var lastRows int64
	opts := replay.Options{Progress: func(rows, bytes int64) {
		if rows <= lastRows || bytes < 2*rows || bytes > 2*rows+10_000 {
			t.Errorf("progress of %d rows and %d bytes after %d rows", rows, bytes, lastRows)
		}
		if lastRows = rows; rows > 30_000 {
			cancel()
		}
	}}
	_, err := replay.Run(ctx, parse(t, `rules: [{resource: a, limit: 1/s}]`), &endless{pending: []byte("t_us\n")}, &out, opts)
	if written := int64(strings.Count(out.String(), "\n")); !errors.Is(err, context.Canceled) || written != lastRows+1 {
		t.Errorf("%d lines for %d rows, and error %v", written, lastRows, err)
	}
}

func TestInputAndOutputErrorsAreReturned(t *testing.T) {
	set, broken := parse(t, `rules: [{resource: a, limit: 1/s}]`), errors.New("broken")
	var out strings.Builder
	_, err := replay.Run(t.Context(), set, io.MultiReader(strings.NewReader("t_us\n1\n"), iotest.ErrReader(broken)), &out, replay.Options{})
	if !errors.Is(err, broken) || out.String() != lines("t_us,allowed,wait_us 1,1,0") {
		t.Errorf("after a read error: %q, %v", &out, err)
	}
	r, w := io.Pipe()
	r.CloseWithError(broken)
	if _, err := replay.Run(t.Context(), set, strings.NewReader("t_us\n1\n"), w, replay.Options{}); !errors.Is(err, broken) {
		t.Errorf("after a write error: %v", err)
	}
}

func BenchmarkRun(b *testing.B) {
	const rows = 100_000
	set, trace := parse(b, `rules: [{resource: a, limit: 5/s, per: user}]`), []byte("t_us,key\n")
	for i := range rows {
		trace = fmt.Appendf(trace, "%d,user%d\n", i*100, i%1000)
	}
	text := string(trace)
	for b.Loop() {
		_, err := replay.Run(b.Context(), set, strings.NewReader(text), io.Discard, replay.Options{})
		check(b, err)
	}
	b.ReportMetric(rows*float64(b.N)/b.Elapsed().Seconds(), "rows/s")
}
