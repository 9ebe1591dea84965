//go:build unix

// Faultrun builds the sluice binary, puts servers and clients through faults as
// real processes, and prints what it measured beside what is required, as a
// Markdown table. It exits with status 1 after any miss.
//
//	go run ./internal/testrig/faultrun                 every scenario
//	go run ./internal/testrig/faultrun -run 'quota.*'  some of them; -list has the names
//	go run ./internal/testrig/faultrun -clients 5      the scenarios with keys, with one small fleet
//	go run ./internal/testrig/faultrun -out docs/img   also draws NAME.svg for each
//	go run ./internal/testrig/faultrun -write PAGE.md  also fills the tables of a page of the manual
//	go run ./internal/testrig/faultrun -soak 10m       repeated faults, watching for growth
//
// The figures are times, so the machine should be otherwise idle. Partitions
// need Linux, root, ip, nft and nsenter, and are reported as not run without them.
// Upgrades build the last release from git.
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
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/sluice/sluice/internal/testrig/faultrig"
)

type options struct {
	pattern, out string
	pages        []string
	soak         time.Duration
	list, keep   bool
	sizes
}

// sizes say how large the scenarios with keys are.
type sizes struct {
	fleets   []int
	manyKeys uint
}

func (s *sizes) setFleets(list string) error {
	s.fleets = nil
	for text := range strings.SplitSeq(list, ",") {
		size, err := strconv.Atoi(strings.TrimSpace(text))
		if err != nil || size < 2 || size > 1000 || slices.Contains(s.fleets, size) {
			return errors.New("give different numbers from 2 to 1000, with commas between them")
		}
		s.fleets = append(s.fleets, size)
	}
	return nil
}

func main() {
	o := options{sizes: sizes{fleets: []int{5, 50, 200}}}
	flag.StringVar(&o.pattern, "run", ".*", "run the scenarios whose whole name matches this `regexp`")
	flag.StringVar(&o.out, "out", "", "write charts to this `folder`")
	flag.Func("write", "put each scenario's results into the tables of this Markdown `file` as it ends; may be repeated", func(file string) error {
		o.pages = append(o.pages, file)
		return nil
	})
	flag.DurationVar(&o.soak, "soak", 0, "repeat faults for this long, in place of the scenarios")
	flag.BoolVar(&o.list, "list", false, "list the scenarios")
	flag.BoolVar(&o.keep, "keep", false, "keep the processes' logs even if all is well")
	flag.Func("clients", "the sizes of the fleets that meet each fault of keys, as a `list`; no fleet of any scenario with keys is larger (default 5,50,200)", o.setFleets)
	flag.UintVar(&o.manyKeys, "keys", 1_000_000, "the keys of the scenarios with many")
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
	case o.manyKeys < 1000 || o.manyKeys > floodKeys:
		return nil, fmt.Errorf("-keys must be from 1000 to %d", floodKeys)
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
			fmt.Printf("%-24s %s\n", s.name, s.title)
		}
		return nil
	}
	if err := checkPages(o.pages, chosen); err != nil {
		return err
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
	if slices.ContainsFunc(chosen, func(s scenario) bool { return s.released }) {
		if err := faultrig.BuildRelease(ctx, bin); err != nil {
			return err
		}
	}

	var total tally
	began := time.Now()
	printHeader(os.Stdout)
	for _, s := range chosen {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		rows, err := perform(ctx, s, bin, o)
		if err != nil {
			return err
		}
		printRows(os.Stdout, s.name, rows)
		total.add(rows)
	}
	fmt.Printf("\n%d passed, %d failed, %d skipped, in %v\n", total.passed, total.failed, total.skipped, time.Since(began).Round(time.Second))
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
	began := time.Now()
	t := play(ctx, s, bin, dir, o.sizes)
	fmt.Fprintf(os.Stderr, "%s took %v\n", s.name, time.Since(began).Round(time.Second))
	if ctx.Err() == nil {
		if err := publish(o.pages, s.place, t); err != nil {
			return nil, err
		}
	}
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
