package layout

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

const module = "github.com/sluice/sluice"

// The rules hold for all that a package links, not only for what it imports itself.
// Packages of this module are written without its path.
func TestPackagesKeepToTheirSide(t *testing.T) {
	links := linkedPackages(t)
	for _, rule := range []struct{ packages, except, neverLink string }{
		{packages: `.*`, except: `internal/testrig/.*`, neverLink: `internal/testrig/.*`},
		{packages: `internal/server/.*`, neverLink: `internal/client/.*`},
		{packages: `internal/client/.*|tokenclient|admin`, neverLink: `internal/server/.*|github.com/hashicorp/raft`},
		{packages: `internal/wire.*`, neverLink: `internal/(client|server)/.*`},
		{packages: `flow.*|rules.*`, neverLink: `internal/(client|server)/.*|internal/wire.*`},
		{packages: `flow|flow/httpflow|rules`, neverLink: `google.golang.org/grpc`},
		{packages: `cluster.*`, neverLink: `flow|rules|internal/(client|server)/.*`},
	} {
		whole := func(pattern string) *regexp.Regexp { return regexp.MustCompile("^(" + pattern + ")$") }
		packages, except, neverLink := whole(rule.packages), whole(rule.except), whole(rule.neverLink)
		checked := false
		for pkg, linked := range links {
			if !packages.MatchString(pkg) || except.MatchString(pkg) {
				continue
			}
			checked = true
			for _, other := range linked {
				if neverLink.MatchString(other) {
					t.Errorf("%s links %s", pkg, other)
				}
			}
		}
		if !checked {
			t.Errorf("no package matches %s", rule.packages)
		}
	}
}

func linkedPackages(t *testing.T) map[string][]string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, module+"/...").Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	links := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module+"/", "")) {
		fields := strings.Fields(line)
		links[fields[0]] = fields[1:]
	}
	return links
}
