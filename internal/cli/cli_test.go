package cli

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

func commands() []*kong.Node {
	return newParser(new(grammar), io.Discard, io.Discard).Model.Leaves(true)
}

// parses checks a line that a shell would run, up to any redirection.
func parses(t *testing.T, line string) {
	t.Helper()
	var args []string
	for _, word := range regexp.MustCompile(`"[^"]*"|\S+`).FindAllString(line, -1)[1:] {
		if strings.ContainsAny(word[:1], ">|&#") {
			break
		}
		args = append(args, strings.Trim(word, `"`))
	}
	if _, err := newParser(new(grammar), io.Discard, io.Discard).Parse(args); err != nil {
		t.Errorf("%s: %v", line, err)
	}
}

func TestEveryCommandHasExamplesThatParseAndAVariableForEachFlag(t *testing.T) {
	for _, command := range commands() {
		help := sluice(t, append(strings.Fields(command.FullPath())[1:], "--help")...).prints("Examples:")
		examples := regexp.MustCompile(`(?m)^ +sluice .*`).FindAllString(help, -1)
		if len(examples) == 0 {
			t.Errorf("%s has no example", command.FullPath())
		}
		for _, example := range examples {
			parses(t, example)
		}
		for _, group := range command.AllFlags(true) {
			for _, flag := range group {
				want := "SLUICE_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
				if flag.Name != "help" && strings.Join(flag.Envs, ",") != want {
					t.Errorf("--%s has the variables %v, want %s", flag.Name, flag.Envs, want)
				}
			}
		}
	}
}

func TestManualHasEveryCommandAndFlag(t *testing.T) {
	var manual string
	for _, name := range []string{"cli.md", "security.md"} {
		content, err := os.ReadFile(filepath.Join("../../docs", name))
		check(t, err)
		manual += string(content)
	}
	for _, line := range regexp.MustCompile(`(?m)^sluice .*`).FindAllString(strings.ReplaceAll(manual, "\\\n", ""), -1) {
		parses(t, line)
	}
	for _, command := range commands() {
		if !strings.Contains(manual, "`"+strings.TrimPrefix(command.FullPath(), "sluice ")) {
			t.Errorf("the manual lacks %s", command.FullPath())
		}
		for _, group := range command.AllFlags(true) {
			for _, flag := range group {
				if !regexp.MustCompile("--" + flag.Name + "[ `]").MatchString(manual) {
					t.Errorf("the manual lacks --%s of %s", flag.Name, command.FullPath())
				}
			}
		}
	}
}

func TestMistakesOnTheCommandLine(t *testing.T) {
	absent := newNodes(t, 1)[0]
	for line, want := range map[string]string{
		"stauts":                               `did you mean "status"`,
		"rules":                                "expected one of",
		"rules push":                           `See "sluice rules push --help"`,
		"rules rollback 0":                     "count from 1",
		"rules set a limit":                    "is not a field",
		"rules override":                       "either a rule file or --end",
		"rules diff a --to 1":                  "not both",
		"rules push - --watch":                 "needs files",
		"rules check - a":                      "cannot be combined",
		"acquire a user":                       "is not a label",
		"acquire a user=a user=b":              "given twice",
		"acquire a --count 0":                  "at least 1",
		"status --timeout 0s":                  "above zero",
		"top --interval 0s":                    "above zero",
		"serve --token x --listen 127.0.0.1:0": "--tokens-file",
		"replay --rules a --clients 0 b":       "at least 1",
		"credentials directory --days 0":       "--days",
		"rules push a --revert-after 30":       "--revert-after",
	} {
		args := strings.Fields(line)
		if args[0] != "serve" {
			args = append(args, "--server", absent.address)
		}
		sluice(t, args...).fails(exitUsage, want)
	}
	absent.call("status").fails(exitFailure, absent.address+": connection refused\n", "Is a node running there?")
	sluice(t, "status", "--server", "localhost").fails(exitFailure, "HOST:PORT")
	sluice(t).prints("Usage:", "serve")
	sluice(t, "help", "rules", "push").prints("--dry-run")
}

func TestCheckAndConvert(t *testing.T) {
	native := file(t, "a, b.yaml", shop)
	sentinel := file(t, "flow.json", `[{"resource":"search","grade":1,"count":40,"clusterMode":true,"clusterConfig":{"flowId":7,"thresholdType":1}}]`)
	sluice(t, "rules", "check", native, sentinel).prints("3 rules", "per user", "search")
	spawn(t, shop, "rules", "check", "-").wait().prints("2 rules")

	converted := file(t, "all.yaml", sluice(t, "rules", "convert", native, sentinel).prints("limit: 40/s"))
	sluice(t, "rules", "check", filepath.Dir(converted)).prints("3 rules")
	type exported struct {
		Resource string
		Count    float64
	}
	if got := decode[[]exported](sluice(t, "rules", "convert", converted, "--format", "sentinel-flow", "--processes", "4")); len(got) != 1 || got[0] != (exported{"search", 10}) {
		t.Errorf("for Sentinel: %+v", got)
	}

	sluice(t, "rules", "check", file(t, "bad.yaml", "rules:\n  - resource: a\n    limt: 1/s\n")).fails(exitFailure, "bad.yaml:3", "limt", "limit")
	sluice(t, "rules", "check", "absent.yaml").fails(exitFailure, "absent.yaml")
	sluice(t, "rules", "check", t.TempDir()).fails(exitFailure, "no .yaml")
	sluice(t, "rules", "check", "-n", "other", file(t, "shop.yaml", "namespace: shop\n"+shop)).fails(exitFailure, `"shop"`, `"other"`)
}

func TestReplay(t *testing.T) {
	const trace, want = "t_us\n0\n1\n1000000\n", "t_us,allowed,wait_us\n0,1,0\n1,0,0\n1000000,1,0\n"
	rules := file(t, "rules.yaml", "rules: [{resource: a, limit: 1/s, mode: fixed-window}]")
	fromFile := sluice(t, "replay", "--rules", rules, file(t, "trace.csv", trace))
	fromPipe := spawn(t, trace, "replay", "--rules", rules, "-", "--json").wait()
	if fromFile.prints() != want || fromPipe.prints() != want {
		t.Errorf("got\n%s\nand\n%s", &fromFile.stdout, &fromPipe.stdout)
	}
	fromFile.fails(0, "a:fixed-window")
	fromPipe.fails(0, `"admitted":2`)
	sluice(t, "replay", "--rules", rules, file(t, "trace.csv", "t_us\n0\nsoon\n")).fails(exitFailure, "trace.csv: line 3")
}

func TestInterruptEndsAWaitForInput(t *testing.T) {
	stdin, silent := io.Pipe()
	defer silent.Close()
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	var stderr buffer
	if status := Run(ctx, []string{"rules", "check", "-"}, stdin, io.Discard, &stderr); status != exitFailure || !strings.Contains(stderr.String(), "interrupted") {
		t.Errorf("status %d: %s", status, &stderr)
	}
}

func TestVersionAndCompletion(t *testing.T) {
	if got, want := sluice(t, "--version").prints(), sluice(t, "version").prints("sluice ", "go1."); got != want {
		t.Errorf("--version prints %q, and version %q", got, want)
	}
	sluice(t, "completion", "bash").prints("-C sluice")
	for line, want := range map[string]string{"sluice rules ro": "rollback\n", "sluice rules push --dr": "--dry-run\n", "sluice top --sort n": "name\n"} {
		t.Setenv("COMP_LINE", line)
		if got := sluice(t).prints(); got != want {
			t.Errorf("%q is completed by %q", line, got)
		}
	}
}
