// Package cli is the sluice command: its grammar, and one file for each group
// of commands. They are thin shells around the public packages.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"time"

	"github.com/alecthomas/kong"

	"github.com/sluice/sluice/rules"
)

// Exit statuses.
const (
	exitFailure = 1
	exitUsage   = 2
	exitNo      = 3 // the command worked and its answer is no
)

// no is a negative answer, such as a refused request.
type no struct{ error }

// misuse is a mistake in the command line that the grammar cannot see.
type misuse struct{ error }

func misusef(format string, args ...any) error { return misuse{fmt.Errorf(format, args...)} }

// grammar is the whole command line. A command marked offline calls no cluster.
type grammar struct {
	Globals
	ShowVersion kong.VersionFlag `name:"version" env:"-" hidden:""`

	Serve       serveCommand       `cmd:"" help:"Run a node."`
	Status      statusCommand      `cmd:"" help:"Show the nodes, the revisions and the clients."`
	Top         topCommand         `cmd:"" help:"Watch the fleet's traffic, rule by rule."`
	Acquire     acquireCommand     `cmd:"" help:"Ask for one decision."`
	Usage       usageCommand       `cmd:"" help:"Show what a request has left under each rule."`
	Explain     explainCommand     `cmd:"" help:"Say which rules apply to a request, and why others do not."`
	Rules       rulesCommand       `cmd:"" help:"Check, change and take back rules."`
	Keys        keysCommand        `cmd:"" help:"List, clear, credit and block the keys of a rule."`
	Replay      replayCommand      `cmd:"" offline:"" help:"Try rules on recorded traffic."`
	Load        loadCommand        `cmd:"" help:"Offer traffic to a cluster and measure the decisions."`
	Cluster     clusterCommand     `cmd:"" help:"Look after the nodes and their data."`
	Credentials credentialsCommand `cmd:"" offline:"" help:"Make the tokens and certificates of a new cluster."`
	Completion  completionCommand  `cmd:"" offline:"" help:"Print a script that completes commands in a shell."`
	Version     versionCommand     `cmd:"" offline:"" help:"Print the version."`
}

// BeforeReset runs before kong reads the variables. An empty one counts as
// unset, and those of other commands cannot make this one fail.
func (*grammar) BeforeReset(parsed *kong.Context) error {
	own := parsed.Flags()
	return kong.Visit(parsed.Model, func(node kong.Visitable, next kong.Next) error {
		if flag, ok := node.(*kong.Flag); ok && len(flag.Envs) > 0 {
			if value, set := os.LookupEnv(flag.Envs[0]); set && (value == "" || !slices.Contains(own, flag)) {
				flag.Tag.Envs = nil
			}
		}
		return next(nil)
	})
}

// Globals are the flags that may stand anywhere on the command line.
type Globals struct {
	Namespace string `short:"n" placeholder:"NAME" help:"The namespace. Default: the rule file's, or \"default\"."`
	JSON      bool   `help:"Write JSON, for scripts."`
	connection
}

// session is what a command runs with.
type session struct {
	*Globals
	ctx    context.Context // ends on an interrupt
	stdin  io.Reader
	stdout io.Writer
	stderr io.Writer
}

// sleep reports whether d passed without an interrupt.
func (s *session) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-s.ctx.Done():
		return false
	}
}

// exited carries the status out of kong, which exits after printing help.
type exited int

// Run runs the command line args, less the program's name, until it is done or
// ctx ends, and returns the exit status.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) (status int) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case exited:
			status = int(r)
		default:
			panic(r)
		}
	}()
	var g grammar
	s := &session{Globals: &g.Globals, ctx: ctx, stdin: stdin, stdout: stdout, stderr: stderr}
	parser := newParser(&g, stdout, stderr)
	answerCompletion(parser)
	parsed, err := parser.Parse(helpArguments(args))
	if err != nil {
		s.warn("%v", err)
		var parseErr *kong.ParseError
		if errors.As(err, &parseErr) && parseErr.Context != nil && parseErr.Context.Selected() != nil {
			fmt.Fprintf(stderr, "See \"%s --help\".\n", parseErr.Context.Selected().FullPath())
		} else {
			fmt.Fprintln(stderr, `See "sluice --help".`)
		}
		return exitUsage
	}
	return s.finish(parsed.Run(s))
}

func newParser(g *grammar, stdout, stderr io.Writer) *kong.Kong {
	return kong.Must(g, kong.Name("sluice"), kong.Description(description), kong.DefaultEnvars("SLUICE"),
		kong.Writers(stdout, stderr), kong.Exit(func(status int) { panic(exited(status)) }),
		kong.Help(printHelp), kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true, FlagsLast: true, WrapUpperBound: 120}),
		kong.ExplicitGroups([]kong.Group{{Key: groupCall, Title: "Reaching the cluster:"}, {Key: groupTLS, Title: "Credentials and TLS:"}}),
		kong.TypeMapper(reflect.TypeFor[time.Duration](), kong.MapperFunc(decodeDuration)),
		kong.Vars{"version": currentVersion().String()})
}

// decodeDuration reads a flag as a rule file would, so that "7d" works in both.
func decodeDuration(ctx *kong.DecodeContext, target reflect.Value) error {
	var text string
	if err := ctx.Scan.PopValueInto("duration", &text); err != nil {
		return err
	}
	d, err := rules.ParseDuration(text)
	target.SetInt(int64(d))
	return err
}

func (s *session) finish(err error) int {
	if err == nil {
		return 0
	}
	s.warn("%s", s.explain(err))
	switch {
	case errors.As(err, new(no)):
		return exitNo
	case errors.As(err, new(misuse)):
		return exitUsage
	}
	return exitFailure
}
