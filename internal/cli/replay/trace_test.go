package replay_test

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/sluice/sluice/internal/cli/replay"
)

const (
	keyedRules = `rules: [{resource: a, limit: 2/s, per: user, buckets: 2, overrides: {zoë: 1/s}}]`
	cleanTrace = "t_us,count,prioritized,key\n0,2,0,ann\n1000,1,0,zoë\n2000,1,0,zoë\n600000,1,1,ann\n"
	cleanOut   = "t_us,allowed,wait_us\n0,1,0\n1000,1,0\n2000,0,0\n600000,1,400000\n"
)

func savedForms(t testing.TB) map[string]string {
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(cleanTrace) }
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(with(",", "\t", "\n", "\r\n"))
	check(t, err)
	return map[string]string{
		"clean":              cleanTrace,
		"BOM and CRLF":       "\ufeff" + with("\n", "\r\n"),
		"UTF-16 with tabs":   utf16,
		"no final newline":   strings.TrimSpace(cleanTrace),
		"semicolons":         "sep=;\n" + with(",", ";"),
		"bars":               with(",", " | "),
		"spaces":             with(",", " , "),
		"quotes":             `"` + strings.TrimSuffix(with(",", `","`, "\n", "\"\n\""), `"`),
		"header case":        with("t_us", "T US", "key", "Key"),
		"title":              "Checkout, \"Friday\"\n\n" + cleanTrace,
		"blank rows":         with("\n", "\n\n,,,\n  \n"),
		"comments":           with("\n", "\n# later, at noon\n#\n"),
		"trailing separator": with("\n", ",\n"),
		"header separator":   with("key", "key,"),
		"floats":             with("1000,1,0", "1e3,1.0,0.0", "2000,", "2000.25,"),
		"words and blanks":   with("1,1,ann", ",TRUE,ann", "1,0,zoë", "1,no,zoë", "2,0,", "2,,"),
		"other columns":      ",key,note,prioritized,t_us,count\n#1,ann,\"a,\nb\",0,0,2\n#2,zoë,\xff,0,1000,1\n#3,zoë,,0,2000,1\n#4,ann,,1,600000,1\n",
	}
}

func TestTracesAsPeopleSaveThem(t *testing.T) {
	for name, trace := range savedForms(t) {
		var out strings.Builder
		if _, err := replay.Run(t.Context(), parse(t, keyedRules), strings.NewReader(trace), &out, replay.Options{}); err != nil || out.String() != cleanOut {
			t.Errorf("%s: error %v, output\n%s", name, err, &out)
		}
	}
}

func TestBadTracesNameTheCause(t *testing.T) {
	const twoResources = `rules: [{resource: a, limit: 1/s}, {resource: b, limit: 1/s}]`
	for _, tc := range []struct{ trace, want, rules string }{
		{trace: "\n\n", want: "the trace is empty"},
		{trace: "time,key\n1,a\n", want: `no header with the column t_us (arrival time in microseconds); it begins "time,key"`},
		{trace: "t_us\r1\r2\r", want: "line 1: lines end in a bare carriage return"},
		{trace: "t_us,Key,key\n", want: `line 1: the column "key" appears twice`},
		{trace: "title\n\nt_us\n5\n\n4\n", want: "line 6: t_us 4 is before the previous row's 5"},
		{trace: "t_us\n-1\n", want: `line 2: t_us "-1" is negative`},
		{trace: "t_us\n#N/A\n", want: `t_us "#N/A" is not a plain number`},
		{trace: "t_us\nNaN\n", want: "is not a plain number"},
		{trace: "t_us\n\"1,000\"\n", want: "no separators"},
		{trace: "t_us\n1,000\n", want: "line 2: 2 cells, but the header has 1 columns"},
		{trace: "t_us\n1.000\n", want: "thousands separator"},
		{trace: "t_us\n1.7E+15\n", want: "rounded by a spreadsheet"},
		{trace: "t_us\n1700000000000000000\n", want: "the unit is microseconds"},
		{trace: "t_us,key\n,a\n", want: `line 2: t_us "" is empty`},
		{trace: "t_us,key\n1,a\n2", want: "line 3: 1 cells"},
		{trace: "t_us,count\n1,1.5\n", want: `count "1.5" is not a whole number`},
		{trace: "t_us,prioritized\n1,\x1b[2J\n", want: `prioritized "\x1b[2J" is not 1, 0`},
		{trace: "t_us,key\n1,zo\xeb\n", want: "save the trace as UTF-8"},
		{trace: "t_us,key\n1,\"a\n2,b\n", want: `line 2: extraneous or missing "`},
		{trace: "t_us,key\n1,\"a\n" + strings.Repeat("2,b\n", 1<<19), want: "after line 1: the row is longer than 1 MiB"},
		{trace: strings.Repeat("x", 2<<20), want: "line 1: the row is longer than 1 MiB"},
		{trace: "t_us\n1\n", rules: twoResources, want: `pass --resource with one of them, such as ["a" "b"]`},
		{trace: "t_us,resource\n1,\n", rules: twoResources, want: "line 2: the resource is empty"},
		{trace: "t_us\n1\n", rules: `rules: [{pattern: a.*, limit: 1/s}]`, want: "add a resource column or pass --resource"},
	} {
		if tc.rules == "" {
			tc.rules = keyedRules
		}
		_, err := replay.Run(t.Context(), parse(t, tc.rules), strings.NewReader(tc.trace), io.Discard, replay.Options{})
		if err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%.40q: error %v, want %q", tc.trace, err, tc.want)
		}
	}
}

func FuzzTrace(f *testing.F) {
	for _, trace := range savedForms(f) {
		f.Add([]byte(trace))
	}
	f.Add([]byte("t_us,resource,duration_us,failed\n0,b,4000000000000000,1\n4000000000000000,b,4000000000000000,y\n"))
	set := parse(f, `
rules:
  - {resource: a, limit: 2/s, per: user}
  - {pattern: ".*", limit: 3/s, mode: warm-up-throttling}
  - {resource: b, limit: 2, mode: concurrency}
breakers: [{resource: b, strategy: error-ratio, threshold: 0.5}]
`)
	f.Fuzz(func(t *testing.T, trace []byte) {
		var out, again bytes.Buffer
		opts := replay.Options{Resource: "a"}
		summary, err := replay.Run(t.Context(), set, bytes.NewReader(trace), &out, opts)
		if err != nil {
			if strings.ContainsAny(err.Error(), "\x1b\n\r") {
				t.Fatalf("the error is not plain text: %q", err)
			}
			return
		}
		if rows := int64(bytes.Count(out.Bytes(), []byte("\n"))) - 1; rows != summary.Requests || rows != summary.Admitted+summary.Refused {
			t.Fatalf("%d rows for the summary %+v", rows, summary)
		}
		// The output is itself a trace, with the same times.
		second, err := replay.Run(t.Context(), set, &out, &again, opts)
		if err != nil || second.Requests != summary.Requests {
			t.Fatalf("the output does not replay: %v", err)
		}
	})
}
