//go:build unix

// Faultrun builds the sluice binary, puts servers and clients through faults as
// real processes, and prints what it measured beside what is required, as a
// Markdown table. It exits with status 1 after any miss.
//
//	go run ./internal/testrig/faultrun                 every scenario
//	go run ./internal/testrig/faultrun -run 'quota.*'  some of them; -list has the names
//	go run ./internal/testrig/faultrun -out docs/img   also draws NAME.svg for each
//	go run ./internal/testrig/faultrun -soak 10m       repeated faults, watching for growth
//
// The figures are times, so the machine should be otherwise idle. Partitions
// need Linux, root, ip, nft and nsenter, and are reported as not run without them.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/sluice/sluice/internal/testrig/faultrig"
)

type options struct {
	pattern, out string
	soak         time.Duration
	list, keep   bool
}

func main() {
	var o options
	flag.StringVar(&o.pattern, "run", ".*", "run the scenarios whose whole name matches this `regexp`")
	flag.StringVar(&o.out, "out", "", "write charts to this `folder`")
	flag.DurationVar(&o.soak, "soak", 0, "repeat faults for this long, in place of the scenarios")
	flag.BoolVar(&o.list, "list", false, "list the scenarios")
	flag.BoolVar(&o.keep, "keep", false, "keep the processes' logs even if all is well")
	flag.Parse()
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "faultrun:", err)
		os.Exit(1)
	}
}

func choose(o options) ([]scenario, error) {
	switch {
	case flag.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q: choose scenarios with -run", flag.Arg(0))
	case o.soak != 0 && (o.soak < shortestSoak || o.soak > longestSoak):
		return nil, fmt.Errorf("-soak must be from %v to %v", shortestSoak, longestSoak)
	case o.soak != 0:
		return []scenario{soakScenario(o.soak)}, nil
	}
	pattern, err := regexp.Compile("^(?:" + o.pattern + ")$")
	if err != nil {
		return nil, fmt.Errorf("-run: %w", err)
	}
	chosen := slices.DeleteFunc(scenarios(), func(s scenario) bool { return !pattern.MatchString(s.name) })
	if len(chosen) == 0 {
		return nil, fmt.Errorf("no scenario matches %q: -list has the names", o.pattern)
	}
	return chosen, nil
}

func run(o options) error {
	chosen, err := choose(o)
	if err != nil {
		return err
	}
	if o.list {
		for _, s := range chosen {
			fmt.Printf("%-20s %s\n", s.name, s.title)
		}
		return nil
	}
	if o.out != "" {
		if err := os.MkdirAll(o.out, 0o755); err != nil {
			return err
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	bin, err := os.MkdirTemp("", "sluice-bin-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(bin)
	if err := faultrig.Build(ctx, bin); err != nil {
		return err
	}

	var total tally
	printHeader(os.Stdout)
	for _, s := range chosen {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		rows, err := perform(ctx, s, bin, o)
		if err != nil {
			return err
		}
		printRows(os.Stdout, s.title, rows)
		total.add(rows)
	}
	fmt.Printf("\n%d passed, %d failed, %d skipped\n", total.passed, total.failed, total.skipped)
	if total.failed > 0 {
		return errors.New("a requirement was missed")
	}
	return nil
}

// perform plays one scenario, and writes its charts.
func perform(ctx context.Context, s scenario, bin string, o options) ([]row, error) {
	if s.partitions {
		if err := faultrig.CanIsolate(); err != nil {
			return []row{{measure: "Not run", measured: err.Error(), verdict: skipped}}, nil //nolint:nilerr // the row says it
		}
	}
	dir, err := os.MkdirTemp("", "sluice-"+s.name+"-")
	if err != nil {
		return nil, err
	}
	t := play(ctx, s, bin, dir)
	if o.keep || slices.ContainsFunc(t.rows, func(r row) bool { return r.verdict == failed }) {
		fmt.Fprintf(os.Stderr, "the logs of %s are in %s\n", s.name, dir)
	} else if err := os.RemoveAll(dir); err != nil {
		return nil, err
	}
	if o.out == "" {
		return t.rows, nil
	}
	for suffix, chart := range t.charts {
		if err := os.WriteFile(filepath.Join(o.out, s.name+suffix+".svg"), chart.SVG(), 0o644); err != nil {
			return nil, err
		}
	}
	return t.rows, nil
}
