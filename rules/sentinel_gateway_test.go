package rules_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/sluice/sluice/rules"
)

func TestSentinelFilesAsPeopleWroteThem(t *testing.T) {
	const (
		breaker = "breakers: [{resource: stock, strategy: slow-ratio, threshold: 1, slow_call: 80ms, window: 1s, min_requests: 5, open_for: 7s}]"
		flow    = `rules: [{resource: "http://a/*b*/", limit: 5/s, buckets: 2, scope: local}]`
	)
	for from, want := range map[string]string{
		`[{"resource": "stock", "grade": 0, "count": 80, "timeWindow": 7, "passCount": 0}]`:                        breaker,
		`[{"resource": "stock", "count": 80, "timeWindow": 7, "cut": false, "rtSlowRequestAmount": 5}]`:            breaker,
		`[{"resource": "a", "paramIdx": 0, "count": 2, "blockGrade": 0}]`:                                          "rules: [{resource: a, per: arg0, if_missing: skip, limit: 2, mode: concurrency, scope: local}]",
		`[{"app": "shop", "avgLoad": 3, "qps": -1}]`:                                                               "system: {max_load: 3}",
		"// 限流\r\n[{/* why */\"resource\": \"http://a/*b*/\", // name\r\n\"count\": 5,}] // end":                   flow,
		`[{"Resource": "a", "MetricType": 0, "Threshold": 9}]`:                                                     "rules: [{resource: a, limit: 9, mode: concurrency, scope: local}]",
		`[{"metricType": 0, "count": 4, "adaptiveStrategy": 1}, {"metricType": 3, "adaptiveStrategy": 0}]`:         "system: {max_load: 4}",
		`[{"resource": "a", "count": 1, "clusterMode": true, "clusterConfig": {"flowID": 3, "thresholdtype": 1}}]`: "rules: [{resource: a, limit: 1/s, buckets: 10, flow_id: 3}]",

		`[{"resource": "a", "paramIdx": 0, "count": 1, "paramFlowItemList": [{"object": "2.0", "classType": "double", "count": 0}]}]`: `
rules: [{resource: a, per: arg0, if_missing: skip, limit: 1/s, overrides: {"2.0": 0/s, "2": 0/s}, mode: token-bucket, scope: local}]`,
	} {
		t.Run(from, func(t *testing.T) { sameSet(t, parse(t, from), parse(t, want)) })
	}
	if e := refused(t, "[ /* one\ntwo */\n{\"resource\": \"a\", \"count\": -1}]", "must be from 0"); e.Line != 3 {
		t.Errorf("after a comment, placed at %+v", e)
	}
	refused(t, `[{"resource": "a", "count": 1, "Count": 2}]`, `unknown field "Count"`)
}

func TestSentinelGatewayRuleKeepsItsMeaning(t *testing.T) {
	const (
		bucket = "limit: 5/s, mode: token-bucket, "
		keyed  = bucket + "if_missing: skip, "
	)
	for from, want := range map[string]string{
		"intervalSec: 60, burst: 3":                                                    "limit: 5/m, mode: token-bucket, burst: 8",
		"id: 4, interval: 2, intervalUnit: 2":                                          "limit: 5/2h, mode: token-bucket",
		"resourceMode: 0, grade: 0":                                                    "limit: 5, mode: concurrency",
		"intervalSec: 1, controlBehavior: 2":                                           "limit: 5/s, mode: throttling, max_wait: 499ms",
		"paramItem: {parseStrategy: 0}":                                                keyed + "per: ip",
		"paramItem: {parseStrategy: 1, pattern: 'Shop.example:8080'}":                  keyed + "per: host, match: {host: shop.example}",
		"paramItem: {parseStrategy: 2, fieldName: X-User, index: 0}":                   keyed + "per: header.X-User",
		"paramItem: {pattern: 10.0.0.0/8}":                                             keyed + `per: ip, match: {ip: {pattern: '10\.0\.0\.0/8'}}`,
		"paramItem: {parseStrategy: 3, fieldName: q, pattern: 'a+', matchStrategy: 2}": keyed + "per: query.q, match: {query.q: {pattern: a+}}",
		"paramItem: {parseStrategy: 4, fieldName: c, pattern: 'a+', matchStrategy: 3}": keyed + `per: cookie.c, match: {cookie.c: {pattern: '.*a\+.*'}}`,
		"paramItem: {parseStrategy: 4, fieldName: c, pattern: a, matchStrategy: 1}":    keyed + "per: cookie.c, description: 'Sentinel does not apply a prefix, and limits every value.'",
		"resourceMode: 1, paramItem: {parseStrategy: 3}":                               bucket + "disabled: true, description: 'Sentinel drops this rule, because its paramItem has no fieldName.'",
	} {
		t.Run(from, func(t *testing.T) {
			sameSet(t, parse(t, "[{resource: a, count: 5, "+from+"}]"), parse(t, "rules: [{resource: a, scope: local, "+want+"}]"))
		})
	}
	refused(t, "[{resource: a, count: 5, resourceMode: 1}]", `there is no API group "a"`)
	refused(t, "[{resource: a, count: 5, intervalSec: 0}]", "must be from 1")
	refused(t, "[{resource: a, count: 5, paramItem: {parseStrategy: 5}}]", "from 0 to 4")
}

func TestSentinelAPIGroups(t *testing.T) {
	const (
		groups = `[
  {apiName: cart, predicateItems: [{pattern: /cart}, {pattern: '/c[0-9]', matchStrategy: 2}]},
  {apiName: never, predicateItems: [{pattern: /old, matchStrategy: 1}, {items: [{pattern: /x}]}]}]`
		gateway = "[{resource: cart, count: 2}, {resource: never, count: 3}, {resource: route, count: 4}]"
	)
	want := parse(t, `
rules:
  - {name: cart, description: The API group "cart"., pattern: .*, match: {path: [/cart, {pattern: '/c[0-9]'}]}, limit: 2/s, mode: token-bucket}
  - resource: never
    description: The API group "never". Sentinel never matches its nested items, or a prefix with no wildcard, so those are left out.
    limit: 3/s
    mode: token-bucket
    disabled: true
  - {resource: route, limit: 4/s, mode: token-bucket}`)
	for _, texts := range [][]string{{groups, gateway}, {gateway, groups}} {
		sets, err := rules.Loader{Fleet: true}.Load(files(t, texts...)...)
		if err != nil {
			t.Fatal(err)
		}
		sameSet(t, sets[0], want)
	}
	_, err := rules.Load(files(t, groups, "[{resource: cart, count: 2, timeWindow: 1}]")...)
	says(t, err, "is an API group")
}

func TestAntPatternsMatchAsInSpring(t *testing.T) {
	for ant, paths := range map[string][2]string{
		"/shop/**":          {"/shop /shop/ /shop/a /shop/a/b", "/shopping /a/shop"},
		"/**/*.png":         {"/a.png /a/b/c.png", "/apng /a.png/b"},
		"/a/*/c?":           {"/a/b/cd /a/é/cé", "/a/b/b/cd /a/b/c /a/b/c/"},
		"/é/{id}/x":         {"/é/7/x", "/é/7/8/x"},
		"/u/{id:[0-9]{2}}*": {"/u/12 /u/12x", "/u/1 /u/ab"},
	} {
		set, err := rules.Load(files(t, "[{apiName: g, predicateItems: [{matchStrategy: 1, pattern: '"+ant+"'}]}]", "[{resource: g, count: 1}]")...)
		if err != nil {
			t.Fatal(err)
		}
		pattern := regexp.MustCompile("^(?:" + set.Rules[0].MatchPatterns["path"][0] + ")$")
		for i, want := range []bool{true, false} {
			for path := range strings.FieldsSeq(paths[i]) {
				if pattern.MatchString(path) != want {
					t.Errorf("%s became %s; on %s want %t", ant, pattern, path, want)
				}
			}
		}
	}
}
