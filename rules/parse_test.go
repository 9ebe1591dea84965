package rules_test

import (
	"encoding/json"
	"errors"
	"io/fs"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/sluice/sluice/rules"
)

func everything() *rules.Set {
	per := func(count float64, window time.Duration) rules.Limit {
		return rules.Limit{Count: count, Window: window}
	}
	monthly := func(count float64) rules.Limit {
		return rules.Limit{Count: count, Window: 30 * day, Period: rules.PeriodMonth}
	}
	return &rules.Set{
		Namespace: "shop",
		Rules: []rules.Rule{
			{Resource: "checkout", Limit: per(1000, time.Second)},
			{
				Name: "login-per-user", Resource: "login", Match: map[string]string{"plan": "free"},
				Except: map[string][]string{"origin": {"monitor", "backup"}}, Per: []string{"user"},
				IfMissing: rules.IfMissingSkip, MaxKeys: 5000, Limit: per(5, time.Minute), Mode: rules.ModeSlidingLog,
				Overrides: map[string]rules.Limit{"007": per(0, time.Minute), "alice": per(50, time.Minute)},
				Fallback:  rules.Fallback{Kind: rules.FallbackLimit, Limit: per(1, time.Minute)},
			},
			{
				Resource: "sms", Limit: per(0.5, time.Second), Mode: rules.ModeWarmUpThrottling, Buckets: 4,
				MaxWait: new(time.Duration), WarmUp: 90 * time.Second, ColdFactor: 2.5, Scope: rules.ScopeLocal, Shadow: true,
			},
			{
				Pattern: "GET /api/.*", Per: []string{"resource", "ip"}, Limit: per(17, 30*time.Second),
				Mode: rules.ModeLeakyBucket, Burst: 12, Delay: 8, Disabled: true,
			},
			{Resource: "预约确认", Limit: per(1000, day), Mode: rules.ModeLeakyBucket, Burst: 3, NoDelay: true, Strict: true},
			{
				Resource: "seats", Limit: per(25, 2*time.Second), SentinelWindow: true, PerNode: true,
				Fallback: rules.Fallback{Kind: rules.FallbackAllow}, FlowID: 1<<53 + 1,
			},
			{Resource: "read", Related: "write", Limit: per(10, 0), Mode: rules.ModeConcurrency},
			{
				Description: "In every plan", Resource: "chat", Per: []string{"tenant"}, IgnoreCase: true, IPv6Prefix: 48,
				MatchAny: map[string][]string{"method": {"PUT", "POST"}}, MatchPatterns: map[string][]string{"path": {"/v1/.*"}},
				ExceptPatterns: map[string][]string{"origin": {"test-.*"}}, Unit: "tokens", Limit: monthly(500),
				Tiers:    &rules.Tiers{Label: "plan", Limits: map[string]rules.Limit{"pro": monthly(5000)}},
				Timezone: "Europe/Berlin", TimezoneLabel: "tz", Ban: 15 * time.Minute,
			},
			{Resource: "descriptor(tier)", Limit: rules.Limit{Count: 9, Window: time.Hour}, Replaces: []string{"login-per-user"}, QuotaMode: true},
		},
		Breakers: []rules.Breaker{
			{
				Name: "slow-search", Resource: "search", Strategy: rules.BreakerSlowRatio, Threshold: 0.5,
				SlowCall: 250 * time.Millisecond, Window: 5 * time.Second, Buckets: 5, MinRequests: 20,
				OpenFor: 30 * time.Second, Probes: 3, ProbeTimeout: 2 * time.Second,
			},
			{Pattern: "partner-.*", Strategy: rules.BreakerErrorRatio, Threshold: 0.25},
			{Default: true, Strategy: rules.BreakerErrorCount},
		},
		System: &rules.System{
			MaxRate: new(5000.0), MaxConcurrency: new(int64), MaxResponseTime: new(200 * time.Millisecond),
			MaxLoad: new(7.5), MaxCPU: new(0.9),
		},
		Access: []rules.Access{
			{Name: "staff-only", Resource: "admin", Allow: []string{"console", "cron"}},
			{Pattern: ".*", Label: "ip", Deny: []string{"192.0.2.7"}, DenyPatterns: []string{".*:bad"}},
			{Resource: "ops", AllowPatterns: []string{"ops-.*"}, IfMissing: rules.IfMissingSkip},
		},
	}
}

func TestEveryFieldIsReadAndWritten(t *testing.T) {
	text, want := read(t, "everything.yaml"), everything()
	if got := parse(t, text); !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v\nwant %+v", got, want)
	}
	if got := string(want.YAML()); got != text {
		t.Errorf("wrote:\n%s", got)
	}
	survivesWriting(t, want)
	survivesWriting(t, resolve(t, want))
}

// A Go field that the sample never sets could be missing from the file format unnoticed.
func TestTheSampleSetsEveryField(t *testing.T) {
	set := everything()
	for _, list := range []any{set.Rules, set.Breakers, set.Access, []rules.System{*set.System}} {
		entries := reflect.ValueOf(list)
		for field := range entries.Type().Elem().Fields() {
			used := false
			for i := range entries.Len() {
				used = used || !entries.Index(i).FieldByIndex(field.Index).IsZero()
			}
			if !used {
				t.Errorf("no entry of %T sets %s", list, field.Name)
			}
		}
	}
}

func survivesWriting(t testing.TB, set *rules.Set) {
	t.Helper()
	data, err := json.Marshal(set)
	if err != nil {
		t.Fatal(err)
	}
	stored := new(rules.Set)
	if err := json.Unmarshal(data, stored); err != nil {
		t.Fatal(err)
	}
	for form, got := range map[string]*rules.Set{"stored": stored, "JSON": parse(t, string(data)), "YAML": parse(t, string(set.YAML()))} {
		if !reflect.DeepEqual(got, set) {
			t.Errorf("as %s:\n%+v\nwant\n%+v", form, got, set)
		}
	}
}

func TestTextStaysText(t *testing.T) {
	for _, text := range []string{
		"007", "1e3", "true", "null", "~", "no", "2026-01-02", "<<", "<script>", "a: b", "a #b", "*", "&a", "!a", "- a",
		"[a]", "{a}", "a,b", `"a"`, "'a'", `a\b`, "%a", "@a", "|", ">", "---", "a\u2028b", "a\ufeffb", "\ufffd", "😀",
		strings.TrimSpace(strings.Repeat("long text ", 12)),
	} {
		limit := rules.Limit{Count: 1, Window: time.Second}
		survivesWriting(t, &rules.Set{Rules: []rules.Rule{{
			Resource: text, Limit: limit, Per: []string{"user"}, Match: map[string]string{text: text},
			Except: map[string][]string{"origin": {text, " " + text}}, Overrides: map[string]rules.Limit{text: limit},
		}}})
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "rules:\n  - resource: \"007\"\n    per: [user]\n    limit: 5/m\n    mode: throttling\n    max_wait: 1500ms\n    shadow: true\n"
	const asJSON = `{"rules": [{"resource": "007", "per": ["user"], "limit": "5\/m", "mode": "throttling", "max_wait": "1.5s", "shadow": true}]}`
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"BOM":              "\ufeff" + clean,
		"UTF-16":           utf16,
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"blank lines":      strings.ReplaceAll(clean, "\n", "  \n\n"),
		"no final newline": strings.TrimSpace(clean),
		"markers":          "# ours\n---\n" + clean + "---\n# nothing more\n",
		"empty sections":   clean + "breakers:\nsystem:\naccess: []\n",
		"by hand":          "rules:\n- {resource: 007, per: user, limit: 5 / min, mode: Throttling, max_wait: 1s 500 ms, shadow: Yes}",
		"JSON":             asJSON,
		"JSON with BOM":    "\ufeff" + asJSON,
		"JSON with tabs":   strings.ReplaceAll(asJSON, ", ", ",\r\n\t"),
		"trailing comma":   strings.NewReplacer(`\/`, "/", "true}", "true,},").Replace(asJSON),
	} {
		t.Run(name, func(t *testing.T) { sameSet(t, parse(t, text), parse(t, clean)) })
	}
}

func TestAnchorsAndMerges(t *testing.T) {
	sameSet(t, parse(t, `
rules:
  - &paced {resource: a, limit: &slow 5/s, mode: throttling}
  - {resource: b, <<: [*paced, {mode: smooth, shadow: true}]}
  - {resource: c, limit: *slow}`), parse(t, `
rules:
  - {resource: a, limit: 5/s, mode: throttling}
  - {resource: b, limit: 5/s, mode: throttling, shadow: true}
  - {resource: c, limit: 5/s}`))
}

func TestOnlyAnExplicitSetIsEmpty(t *testing.T) {
	for _, text := range []string{"", "\ufeff", " \n", "# later\n", "---\n", "null", "{}", "rules:\n", "namespace: shop\n", `{"rules": null}`} {
		refused(t, text, `write "rules: []"`)
	}
	for _, text := range []string{"rules: []", "[]", "system: {}", string((*rules.Set)(nil).YAML())} {
		if !parse(t, text).Empty() {
			t.Errorf("%q is not empty", text)
		}
	}
	for _, text := range []string{"system: {max_rate: 0}", "access: [{resource: a, deny: b}]", "rules: [{resource: a, limit: 0/s}]"} {
		if parse(t, text).Empty() {
			t.Errorf("%q is empty", text)
		}
	}
}

func TestSeveralFilesMakeOneSet(t *testing.T) {
	set, err := rules.Load(files(t,
		"rules: [{resource: a, limit: 1/s}]",
		"namespace: shop\nsystem: {max_cpu: 0.5}",
		`[{"resource": "a", "count": 3}]`)...)
	if err != nil {
		t.Fatal(err)
	}
	sameSet(t, set, parse(t, `
namespace: shop
rules: [{resource: a, limit: 1/s}, {name: "a:2", resource: a, limit: 3/s, buckets: 2, scope: local}]
system: {max_cpu: 0.5}`))

	for _, c := range [][3]string{
		{"{namespace: a, rules: []}", "{namespace: b, rules: []}", "a set has one namespace"},
		{"system: {max_cpu: 0.5}", "system: {max_rate: 5}", "a set has one"},
		{"system: {max_cpu: 0.5}", `[{"qps": 5}]`, "a set has one"},
		{"rules: [{resource: a, limit: 1/s}]", "rules: [{resource: a, limit: 2/s}]", "a.txt:1:9"},
		{"rules: []", "", "the file is empty"},
	} {
		paths := files(t, c[0], c[1])
		_, err := rules.Load(paths...)
		if e := says(t, err, c[2]); e.File != paths[1] {
			t.Errorf("%+v is not placed in the second file", err)
		}
	}
	if _, err := rules.Load(filepath.Join(t.TempDir(), "absent")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
	if _, err := rules.Load(); err == nil {
		t.Error("no files made a set")
	}
}

func TestEntriesAloneInJSON(t *testing.T) {
	type entries struct {
		Rule    rules.Rule
		Breaker rules.Breaker
		System  rules.System
		Access  rules.Access
	}
	set := everything()
	want := entries{set.Rules[0], set.Breakers[2], rules.System{MaxCPU: new(0.5)}, set.Access[0]}
	const text = `{"Rule":{"resource":"checkout","limit":"1000/s"},"Breaker":{"default":true,"strategy":"error-count","threshold":0},` +
		`"System":{"max_cpu":0.5},"Access":{"name":"staff-only","resource":"admin","allow":["console","cron"]}}`
	if data, err := json.Marshal(want); err != nil || string(data) != text {
		t.Errorf("wrote %s, %v", data, err)
	}
	var got entries
	if err := json.Unmarshal([]byte(text), &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v, %v", got, err)
	}
	says(t, json.Unmarshal([]byte(`{"resource": "other", "limt": "1/s"}`), &got.Rule), `did you mean "limit"`)
	says(t, json.Unmarshal([]byte(`{"rules": [{"resource": "other"}]}`), set), "limit: is missing")
	if !reflect.DeepEqual(got, want) || !reflect.DeepEqual(set, everything()) {
		t.Error("a failed read changed its target")
	}
}
