package lint

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/rules"
)

func warnings(t *testing.T, file string) string {
	t.Helper()
	set, err := rules.Parse([]byte(file))
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(Warnings(set), "\n")
}

func rule(fields string) string { return "rules: [{name: n, limit: 1/s, " + fields + "}]" }

func TestWarningsSayWhatWasProbablyMeant(t *testing.T) {
	for file, want := range map[string]string{
		rule(`resource: "PUT /api/*"`):          `did you mean pattern: "PUT /api/.*"?`,
		rule(`resource: "a.b.*"`):               `did you mean pattern: "a\\.b.*"?`,
		rule(`resource: "^api$"`):               `write pattern:`,
		rule(`resource: "GET\u00a0/items"`):     `holds a no-break space (U+00A0); did you mean "GET /items"?`,
		rule(`resource: "log\u200bin"`):         `did you mean "login"?`,
		rule(`resource: "get  /items"`):         `did you mean "GET /items"?`,
		rule(`pattern: "/api/*"`):               `did you mean "/api/.*"?`,
		rule(`pattern: "api-*"`):                `did you mean "api-.*"?`,
		rule(`resource: a, per: headers.x-key`): `did you mean "header.x-key"?`,

		rule(`resource: a, per: [tenant, user], overrides: {"acme,*": 2/s}`):            `names one key`,
		rule(`resource: a, per: [tenant, user], overrides: {"acme, bob": 2/s}`):         `did you mean "bob"?`,
		rule(`resource: a, per: u, ignore_case: true, overrides: {Bob: 2/s, bob: 3/s}`): `"Bob" is the same key as "bob"`,
		rule(`resource: a, match: {method: get}`):                                       `did you mean "GET"?`,
		rule(`resource: a, match: {host: "Example.com:443"}`):                           `did you mean "example.com"?`,
		rule(`resource: a, match: {path: "/login?x=1"}`):                                `query.NAME`,
		rule(`resource: a, except: {origin: "test-*"}`):                                 `{pattern: "test-.*"}`,

		rule(`resource: "GET|POST /a.b"`):        `pattern: "(GET|POST) /a\\.b"`,
		rule(`resource: "GET /a?x=1"`):           `query.NAME`,
		rule(`pattern: "GET|POST /a"`):           `did you mean "(GET|POST) /a"?`,
		rule(`pattern: "/^api.*/"`):              `can never match`,
		rule(`pattern: "GET /{$}"`):              `can never match`,
		rule(`pattern: "^GET /api"`):             `did you mean "^GET /api.*"?`,
		rule(`resource: a, per: IP`):             `did you mean "ip"?`,
		rule(`resource: a, per: "header:X-Key"`): `did you mean "header.X-Key"?`,

		rule(`resource: a, match: {method: "GET,POST"}`):                      `as a list`,
		rule(`resource: a, match: {host: "https://a.example/"}`):              `did you mean "a.example"?`,
		rule(`resource: a, match: {path: "api//a%20b"}`):                      `did you mean "/api/a b"?`,
		rule(`resource: a, match: {path: "/items/{id}"}`):                     `{pattern: ...}`,
		rule(`resource: a, match: {path: {pattern: /api/}}`):                  `did you mean "/api/.*"?`,
		rule(`resource: a, match: {ip: {pattern: 10.0.0.0/8}}`):               `without pattern`,
		rule(`resource: a, except: {ip: 10.0.0.256}`):                         `compared as text`,
		rule(`resource: a, per: ip, overrides: {010.0.0.1: 2/s}`):             `compared as text`,
		rule(`resource: a, per: [a, b], overrides: {"x,": 2/s}`):              `an empty value`,
		rule(`resource: a, per: u, tiers: {label: p, limits: {"pro*": 2/s}}`): `compared as text`,

		rule(`resource: “login”`):                                        `did you mean "login"?`,
		rule(`resource: a, match: {plan: ‘free’}`):                       `did you mean "free"?`,
		rule(`resource: "${ROUTE}"`):                                     `no variable`,
		rule(`resource: "GET,POST /a"`):                                  `pattern: "(GET|POST) /a"`,
		rule(`resource: a, per: "header.X-Key:"`):                        `name of a header`,
		rule(`resource: a, per: header.`):                                `header.NAME`,
		rule(`resource: a, per: user ip`):                                `as a list`,
		rule(`resource: a, match: {plan: "free, trial"}`):                `as a list`,
		rule(`resource: a, match: {user: {pattern: ^$}}`):                `{pattern: .+}`,
		rule(`resource: a, match: {path: /users/:id}`):                   `{pattern: ...}`,
		rule(`resource: a, match: {host: .example.com}`):                 `{pattern: ...}`,
		rule(`resource: a, match: {path: {pattern: '\.php$'}}`):          `begins with "/"`,
		rule(`resource: a, except: {path: {pattern: ^api/.*}}`):          `begins with "/"`,
		rule(`resource: a, match: {path: {pattern: '/s\?q=.*'}}`):        `query.NAME`,
		rule(`resource: a, match: {path: {pattern: "/a/{id}"}}`):         `[^/]+`,
		rule(`resource: a, match: {path: {pattern: "^/v[12]/"}}`):        `did you mean "^/v[12]/.*"?`,
		rule(`resource: a, match: {host: {pattern: '.*\.example:\d+'}}`): `header.Host`,
		rule(`resource: a, match: {host: {pattern: 'API\.example'}}`):    `header.Host`,
		rule(`resource: a, match: {method: {pattern: post|put}}`):        `capitals`,

		rule(`resource: a, match: {ip: 10.1.0.0/16}, except: {ip: 10.0.0.0/8}`):               `never applies`,
		rule(`resource: a, per: ip, except: {ip: 10.0.0.0/8}, overrides: {10.1.0.0/16: 2/s}`): `never applies`,
		rule(`resource: a, per: u, match: {u: bob}, overrides: {alice: 2/s}`):                 `never applies`,
		rule(`pattern: GET /.*, per: [resource, u], overrides: {"/a,bob": 2/s}`):              `never applies`,

		"access:\n- resource: a\n  deny:\n  - web\n    - cron":                  `as a list`,
		`access: [{resource: a, deny: [203.0.113.7]}]`:                          `add label: ip`,
		`access: [{resource: a, allow: "web,cron"}]`:                            `as a list`,
		`access: [{resource: a, label: ip, deny: [10.0.0.0/33]}]`:               `compared as text`,
		`access: [{resource: a, label: ip, deny: ["10.0.0.*"]}]`:                `compared as text`,
		`access: [{resource: a, label: ip, deny: [10.0.0.1-10.0.0.9]}]`:         `compared as text`,
		`access: [{resource: a, label: ip, deny: "10.0.0.1, 10.0.0.9"}]`:        `compared as text`,
		`access: [{resource: a, label: ip, deny: [10.1.2.3/8]}]`:                `all of 10.0.0.0/8`,
		`access: [{resource: a, deny: [10.0.0.0/8]}]`:                           `add label: ip`,
		`breakers: [{resource: "pay-*", strategy: error-count, threshold: 10}]`: `pattern: "pay-.*"`,
	} {
		if got := warnings(t, file); !strings.Contains(got, want) || strings.Contains(got, "\n") {
			t.Errorf("%s:\n%s\nwant one warning with %s", file, got, want)
		}
	}
}

func TestOrdinaryRulesRaiseNoDoubt(t *testing.T) {
	for _, fields := range []string{
		`resource: "GET *"`, `resource: "GET /items/{id}"`, `resource: "GET /{$}"`, `resource: 预约确认`, `resource: "descriptor(*)"`,
		`resource: "GET /files/*path"`, `pattern: "^(GET|PUT) /a$"`, `pattern: "^a$|^b$"`, `pattern: 'GET /\{\$\}'`,
		`resource: a, per: ip, overrides: {"[::1]:80": 2/s}, match: {path: ["/", "/a b/", "/100%"], host: a.example, method: PROPFIND}`,
		`resource: get the report`, `pattern: ".*"`, `pattern: "GET /api/.*"`, `pattern: 'v[0-9]*'`,
		`resource: a, match: {path: {pattern: '(?i)^/a/\d{2}/?'}, method: {pattern: P.*}, header.Accept: "a/b, c/d"}`,
		`resource: a, match: {path: [{pattern: '.*\.php'}, {pattern: "a|/b"}, "/v1/a:run"], u: {pattern: "^$|x"}}`,
		`resource: a, match: {host: [{pattern: '(?i)API\.example'}, {pattern: '\S+\.example(:80)?'}, {pattern: "2001:db8::.*"}]}`,
		`resource: descriptor(host), match: {host: "a.example:8080"}`,
		`resource: descriptor(path), match: {path: ["/a?b=1", {pattern: '/s\?q=.*'}]}`,
		`resource: a, per: ip, match: {ip: 10.0.0.0/8}, except: {ip: 10.1.0.0/16}, overrides: {10.0.0.0/7: 2/s, 10.2.0.1: 2/s}`,
		`pattern: GET /.*, per: [resource, u], ignore_case: true, match: {u: Bob}, overrides: {"get /a,bob": 2/s}`,
		`resource: a, per: [resource, ip], overrides: {"GET *,10.0.0.0/8": 2/s, "a,2001:db8::7": 2/s}`,
		`resource: a, per: header.X-Key, match: {version: 1.2.3, ip: ["::1", 10.0.0.0/8], resource: "GET *"}`,
	} {
		if got := warnings(t, rule(fields)); got != "" {
			t.Errorf("%s:\n%s", fields, got)
		}
	}
}

func TestAnOriginMayBeAnAddress(t *testing.T) {
	if got := warnings(t, "access: [{resource: a, label: origin, deny: [203.0.113.7]}]"); got != "" {
		t.Error(got)
	}
}

func TestWarningsAreBounded(t *testing.T) {
	got := warnings(t, "access: [{resource: a, deny: ["+strings.Repeat(`"x*",`, 50)+"]}]")
	if lines := strings.Split(got, "\n"); len(lines) != maxWarnings+1 || lines[maxWarnings] != "and 30 more" {
		t.Error(got)
	}
}
