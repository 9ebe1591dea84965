package rules_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sluice/sluice/rules"
)

func TestSentinelFiles(t *testing.T) {
	for _, name := range []string{"flow-plain", "flow-dashboard-export", "flow-nacos-cluster", "param-flow", "degrade"} {
		t.Run(name, func(t *testing.T) {
			text, want := read(t, "sentinel/"+name+".json"), parse(t, read(t, "sentinel/"+name+".yaml"))
			sameSet(t, parse(t, text), want)
			sameSet(t, parse(t, `{"success": true, "code": 0, "msg": "success", "data": `+text+`}`), want)
			survivesWriting(t, parse(t, text))
		})
	}
}

func TestSentinelGolangFile(t *testing.T) {
	text := read(t, "sentinel/flow-sentinel-golang.json")
	if e := refused(t, text, `rule for "resizePhoto": a memory-adaptive limit`); e.Line != 38 || e.Field != "[5].tokenCalculateStrategy" {
		t.Errorf("placed at %+v", e)
	}
	var records []json.RawMessage
	if err := json.Unmarshal([]byte(text), &records); err != nil {
		t.Fatal(err)
	}
	rest, err := json.Marshal(records[:5])
	if err != nil {
		t.Fatal(err)
	}
	sameSet(t, parse(t, string(rest)), parse(t, `
rules:
  - {resource: "GET:/tiles/:z/:x/:y", limit: 500/s, buckets: 2, scope: local}
  - {resource: uploadTrack, limit: 20/s, mode: throttling, max_wait: 600ms, scope: local}
  - {resource: planRoute, limit: 150/s, mode: warm-up, buckets: 2, warm_up: 12s, cold_factor: 4, scope: local}
  - {resource: exportGpx, limit: 30/10s, buckets: 20, scope: local}
  - {resource: readProfile, related: writeProfile, limit: 70/s, buckets: 2, scope: local}`))
}

// The inputs in this file are YAML's flow style, which is JSON without the quotes.
func TestSentinelRuleKeepsItsMeaning(t *testing.T) {
	const (
		local = "scope: local, "
		plain = local + "buckets: 2, "
		keyed = "per: arg0, if_missing: skip, "
	)
	for from, want := range map[string]string{
		"count: 2.5":                      plain + "limit: 2/s",
		"count: 53.5, controlBehavior: 1": plain + "limit: 53.5/s, mode: warm-up, warm_up: 10s, sentinel_window: true",
		"count: 0.5":                      plain + "limit: 0.5/s",
		"count: '7', limitApp: '', refResource: null, _why: x, id: 1": plain + "limit: 7/s",
		"count: 5, controlBehavior: 9":                                plain + "limit: 5/s",
		"count: 5, strategy: 1, refResource: a":                       plain + "limit: 5/s",
		"count: 5, limitApp: other":                                   plain + "limit: 5/s, per: origin, if_missing: skip",
		"count: 2.5, grade: 0, controlBehavior: 2":                    local + "limit: 2, mode: concurrency",
		"count: 2.4, controlBehavior: 2":                              local + "limit: 2.4/s, mode: throttling, max_wait: 500ms",
		"count: 5, controlBehavior: 2, maxQueueingTimeMs: 0":          local + "limit: 5/s, mode: throttling, max_wait: 0s",
		"count: 5, controlBehavior: 3":                                plain + "limit: 5/s, mode: warm-up-throttling, warm_up: 10s, max_wait: 500ms",
		"count: 5, limitApp: x, strategy: 1, refResource: b":          plain + "limit: 5/s, match: {origin: x}, related: b",

		"count: 12.5, clusterMode: true, clusterConfig: {flowId: 1}":                                    "limit: 12.5/s, buckets: 10, sentinel_window: true, per_node: true, flow_id: 1",
		"count: 5, limitApp: x, clusterMode: true, clusterConfig: {flowId: 1, thresholdType: 1}":        "limit: 5/s, buckets: 10, match: {origin: x}, flow_id: 1",
		"count: 3, controlBehavior: 2, clusterMode: true, clusterConfig: {flowId: 1, thresholdType: 1}": "limit: 3/s, mode: throttling, max_wait: 500ms, flow_id: 1",
		"count: 3, grade: 0, clusterMode: true, clusterConfig: {flowId: 1, thresholdType: 1}":           "limit: 3, mode: concurrency, flow_id: 1",

		"paramIdx: 0, count: 6.9, durationInSec: 2, burstCount: 4, controlBehavior: 1": local + keyed + "limit: 6/2s, mode: token-bucket, burst: 10",
		"paramIdx: 0, count: 8, controlBehavior: 2, burstCount: 4":                     local + keyed + "limit: 8/s, mode: throttling, max_wait: 0s",
		"paramIdx: 0, count: 2, grade: 0, clusterMode: true":                           local + keyed + "limit: 2, mode: concurrency",
		`paramIdx: 0, count: 1, paramFlowItemList: [{object: "007", classType: int, count: 2}, {object: "7", count: 2}, {object: "008", count: 3},
		  {object: "TRUE", classType: java.lang.Boolean, count: 4}, {object: "1.50", classType: double, count: 5}, {object: xy, classType: char, count: 6}]`: local + keyed +
			`limit: 1/s, mode: token-bucket, overrides: {7: 2/s, "008": 3/s, true: 4/s, 1.5: 5/s, x: 6/s}`,
		`paramIdx: 0, count: 4, durationInSec: 60, paramFlowItemList: [{object: k, count: 10}],
		  clusterMode: true, clusterConfig: {flowId: 1, windowIntervalMs: 2000}`: keyed +
			"limit: 8/2s, overrides: {k: 20/2s}, buckets: 10, sentinel_window: true, per_node: true, fallback: allow, flow_id: 1",

		"threshold: 5.5, statIntervalInMs: 60000":                                           local + "limit: 5/m, mode: fixed-window",
		"threshold: 5, statIntervalInMs: 700":                                               local + "limit: 5/700ms, mode: fixed-window",
		"threshold: 5, controlBehavior: 1":                                                  local + "limit: 5/s, mode: throttling, max_wait: 0s",
		"threshold: 5, controlBehavior: 1, tokenCalculateStrategy: 1, warmUpPeriodSec: 3":   plain + "limit: 5/s, mode: warm-up-throttling, warm_up: 3s, max_wait: 0s",
		"threshold: 5, metricType: 0":                                                       local + "limit: 5, mode: concurrency",
		"threshold: 5, metricType: 0, paramIndex: 0":                                        local + keyed + "limit: 5, mode: concurrency",
		"threshold: 5, metricType: 1, paramKey: user, durationInSec: 1, controlBehavior: 1": local + "per: user, if_missing: skip, limit: 5/s, mode: throttling, max_wait: 0s",
		"threshold: 5, metricType: 1, durationInSec: 2, burstCount: 1, paramsMaxCapacity: 100, specificItems: [{valKind: 0, valStr: '09', threshold: 1}]": local + keyed +
			"limit: 5/2s, mode: token-bucket, burst: 6, overrides: {9: 1/2s}",
	} {
		t.Run(from, func(t *testing.T) {
			sameSet(t, parse(t, "[{resource: a, "+from+"}]"), parse(t, "rules: [{resource: a, "+want+"}]"))
		})
	}
}

func TestSentinelListKeepsItsMeaning(t *testing.T) {
	const plain = "scope: local, buckets: 2, limit: 1/s"
	for from, want := range map[string]string{
		"[{resource: a, count: 1}, {resource: a, count: 1.0, id: 2}]": "rules: [{resource: a, " + plain + "}]",
		"[{resource: a, count: 1}, {resource: a, count: 2, clusterMode: true, clusterConfig: {flowId: 1, thresholdType: 1}}]": `
rules: [{name: "a:2", resource: a, ` + plain + `}, {resource: a, limit: 2/s, buckets: 10, flow_id: 1}]`,
		`[{resource: ab, limitApp: other, count: 1}, {resource: ab, limitApp: y, count: 1},
		  {resource: a., regex: true, limitApp: x, count: 1}, {resource: b, limitApp: z, count: 1}]`: `
rules:
  - {resource: ab, per: origin, if_missing: skip, except: {origin: [x, y]}, ` + plain + `}
  - {resource: ab, match: {origin: y}, ` + plain + `}
  - {pattern: a., per: resource, match: {origin: x}, ` + plain + `}
  - {resource: b, match: {origin: z}, ` + plain + `}`,
		"[{resource: a., regex: true, count: 1, strategy: 1, refResource: b}]":                                 "rules: [{pattern: a., related: b, " + plain + "}]",
		"[{id: 1, app: x, gmtCreate: '2026-01-02', rule: {resource: a., regex: true, paramIdx: 1, count: 1}}]": "rules: [{pattern: a., per: [resource, arg1], if_missing: skip, limit: 1/s, mode: token-bucket, scope: local}]",

		"[{resource: a, limitApp: 'x, y'}, {resource: b., regex: true, limitApp: 'z,', strategy: 1}]": "access: [{resource: a, allow: [x, ' y'], if_missing: skip}, {pattern: b., deny: z}]",
		"[{app: x, resource: a, rule: {resource: a, limitApp: x, strategy: 0}}]":                      "access: [{resource: a, allow: x, if_missing: skip}]",

		"[{qps: 90, avgRt: -1, highestCpuUsage: 0.8}, {qps: 70, maxThread: 9, avgRt: 30}, {qps: 80, highestSystemLoad: 4}, {qps: -1}]": `
system: {max_rate: 70, max_cpu: 0.8, max_concurrency: 9, max_response_time: 30ms, max_load: 4}`,
		`[{metricType: 0, triggerCount: 4, strategy: 1}, {metricType: 1, triggerCount: 30}, {metricType: 2, triggerCount: 9},
		  {metricType: 3, triggerCount: 70}, {metricType: 4, triggerCount: 0.8, strategy: -1}]`: `
system: {max_rate: 70, max_cpu: 0.8, max_concurrency: 9, max_response_time: 30ms, max_load: 4}`,

		"[{resource: '*', count: 0, timeWindow: 2}]": `
breakers: [{default: true, strategy: slow-ratio, threshold: 1, slow_call: 1ms, window: 1s, min_requests: 5, open_for: 2s}]`,
		`[{resource: a, strategy: 2, threshold: 5, retryTimeoutMs: 300, statIntervalMs: 1000, statSlidingWindowBucketCount: 3},
		  {resource: a, threshold: 0.5, maxAllowedRtMs: 40, retryTimeoutMs: 300, statIntervalMs: 1000, statSlidingWindowBucketCount: 4, minRequestAmount: 9, probeNum: 2}]`: `
breakers:
  - {resource: a, strategy: error-count, threshold: 4, window: 1s, min_requests: 1, open_for: 300ms}
  - {resource: a, strategy: slow-ratio, threshold: 0.49999999, slow_call: 40ms, window: 1s, buckets: 4, min_requests: 9, open_for: 300ms, probes: 2}`,
	} {
		t.Run(from, func(t *testing.T) { sameSet(t, parse(t, from), parse(t, want)) })
	}
}

func TestOtherSkipsOriginsNamedInAnotherFile(t *testing.T) {
	set, err := rules.Load(files(t, "[{resource: a, limitApp: other, count: 1}]", "[{resource: a, limitApp: x, count: 1}]")...)
	if err != nil || strings.Join(set.Rules[0].Except["origin"], " ") != "x" {
		t.Errorf("got %v:\n%s", err, set.YAML())
	}
}

func TestSentinelRulesRefusedByName(t *testing.T) {
	for fields, want := range map[string]string{
		"grade: 1":                    "count is missing",
		"grade: 1, cuont: 5":          `did you mean "count"?`,
		"count: 1, limitApp: DEFAULT": `did you mean "default"?`,
		"count: -1":                   "must be from 0",
		"count: NaN":                  "not a number",
		"count: 1, grade: 2":          "from 0 to 1, not 2",
		"count: 1, strategy: 3":       "from 0 to 2, not 3",
		"count: 1, strategy: 1":       "needs refResource",
		"count: 1, controlBehavior: 1, warmUpPeriodSec: 0":                                                         "must be from 1",
		"count: 1, controlBehavior: 2, maxQueueingTimeMs: 9223372036854775807":                                     "must be from 0",
		"count: 1, controlBehavior: 2, strategy: 1, refResource: b":                                                "which queues",
		"count: 1, limitApp: other, strategy: 1, refResource: b":                                                   "cannot be carried over",
		"count: 1, limitApp: x, strategy: 2, refResource: b":                                                       "cannot be carried over",
		"count: 1, strategy: 2, refResource: sentinel_default_context":                                             "no default entrance",
		"count: 1, regex: true, controlBehavior: 2":                                                                "Sentinel drops",
		"count: 1, clusterMode: true":                                                                              "clusterConfig is missing",
		"count: 1, clusterMode: true, clusterConfig: 5":                                                            "takes an object",
		"count: 1, clusterMode: true, clusterConfig: {}":                                                           "flowId is missing",
		"count: 1, clusterMode: true, clusterConfig: {flow_id: 1}":                                                 `did you mean "flowId"?`,
		"count: 1, clusterMode: true, clusterConfig: {flowId: 1, strategy: 1}":                                     "must be 0",
		"count: 1, clusterMode: true, clusterConfig: {flowId: 1, sampleCount: 3}":                                  "multiple of sampleCount",
		"count: 1, clusterMode: true, clusterConfig: {flowId: 1}, limitApp: other":                                 "meaning is unclear",
		"count: 1, durationInSec: 1":                                                                               "paramIdx is missing",
		"count: 1, paramIdx: 0, paramFlowItemList: [{object: x, classType: int, count: 1}]":                        "not a number",
		"count: 1, paramIdx: 0, paramFlowItemList: [{object: x}]":                                                  "count is missing",
		"count: 1, paramIdx: 0, paramFlowItemList: [{object: 7, count: 1}, {object: 7, classType: int, count: 2}]": "keys are text",
		"count: 1, paramIdx: 0, regex: true, paramFlowItemList: [{object: x, count: 1}]":                           "in a regex rule",
		"count: 1, timeWindow: 0":                                                                                  "must be from 1",
		"count: 2, timeWindow: 1, grade: 1":                                                                        "from 0 to 1",
		"highestCpuUsage: 80":                                                                                      "max_cpu",
		"limitApp: default, strategy: 0":                                                                           "must name the callers",
		"metricType: 0, threshold: 0":                                                                              "at least 1",
		"strategy: 2, threshold: 0, retryTimeoutMs: 1, statIntervalMs: 1":                                          "without one bad call",
	} {
		t.Run(fields, func(t *testing.T) {
			if e := refused(t, "[{resource: a, "+fields+"}]", want); !strings.Contains(e.Message, `rule for "a"`) || e.Line == 0 {
				t.Errorf("%v does not name and place the rule", e)
			}
		})
	}
}

func TestSentinelFilesRefused(t *testing.T) {
	for text, want := range map[string]string{
		"[{resource: a, limitApp: x}]":                   "could be authority or flow rules",
		"[{resource: a, threshold: 5}]":                  "could be sentinel-golang isolation or sentinel-golang flow rules",
		"[{resource: a, cuont: 5}]":                      `did you mean "count"?`,
		"{resource: a, count: 1}":                        "in an array",
		"[1]":                                            "not a rule",
		"{success: false, code: -1, data: null}":         "report of a failure",
		"{success: true, data: x}":                       "must be the array",
		"[{resource: b, rule: {resource: a, count: 1}}]": "does not agree",
		"[{resource: a, count: 1, strategy: 0}, {resource: b, count: 1, paramIdx: 0}]":                                                                     "belongs to parameter rules",
		"[{resource: a, count: 1}, {resource: b, limitApp: x, strategy: 0}]":                                                                               "count is missing",
		"[{resource: a, limitApp: x, strategy: 0}, {resource: a, limitApp: y, strategy: 1}]":                                                               "only the first authority rule",
		"[{resource: '(?=a)', regex: true, count: 1}]":                                                                                                     "not an RE2 expression",
		"[{resource: '[a-z&&b]', regex: true, count: 1}]":                                                                                                  "differently from Java",
		"[{resource: a., regex: true, limitApp: other, count: 1}, {resource: ab, limitApp: x, count: 1}]":                                                  "only where it overlaps",
		"[{metricType: 0, triggerCount: 4, strategy: -1}]":                                                                                                 "without the BBR test",
		"[{metricType: 4, triggerCount: 0.5, strategy: 1}]":                                                                                                "with the BBR test",
		"[{resource: a, count: 1, clusterMode: true, clusterConfig: {flowId: 1}}, {resource: b, count: 1, clusterMode: true, clusterConfig: {flowId: 1}}]": "also the flow_id of [0]",
	} {
		t.Run(text, func(t *testing.T) { refused(t, text, want) })
	}
}
