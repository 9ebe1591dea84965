// Command bench runs Sluice beside its peers and prints the results as Markdown.
// Every server is a separate process on loopback. See docs/performance.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// bench is one run. Its methods panic with a failure on any error, which ends
// the present part.
type bench struct {
	ctx    context.Context
	rounds int
	slice  time.Duration // how long one contender runs in one round
	shrink int           // divides the numbers of keys and clients
	dir    string        // for binaries and data
	built  struct{ current, released version }

	callers  int    // if not zero, the only number of callers in a race
	profiles string // if not empty, the folder for CPU profiles
	profiled int    // nodes so far

	cleanups []func()
	results  strings.Builder // of the present part
}

// part is a measurement with a place of its own in docs/performance.md.
type part struct {
	name     string
	run      func(*bench)
	optional bool
}

func allParts() []part {
	return []part{
		{name: "keys", run: (*bench).keys},
		{name: "replicated", run: (*bench).replicated},
		{name: "memory", run: (*bench).memory},
		{name: "owner", run: (*bench).ownerKilled},
		{name: "local", run: (*bench).local},
		{name: "busy", run: (*bench).busy},
		{name: "local-keys", run: (*bench).localKeys},
		{name: "usual", run: (*bench).usual},
		{name: "rules", run: (*bench).manyRules},
		{name: "middleware", run: (*bench).middleware},
		{name: "doors", run: (*bench).doors},
		{name: "roles", run: (*bench).roles},
		{name: "accuracy", run: (*bench).accuracy},
		{name: "messages", run: (*bench).messages},
		{name: "fleet", run: (*bench).fleet},
		{name: "idle", run: (*bench).idle},
		{name: "scale", run: (*bench).scale, optional: true},
	}
}

// choose returns the parts that a list names, in which "default" stands for all but the optional.
func choose(list string) ([]part, error) {
	picked, known := strings.Split(list, ","), []string{"default"}
	var chosen []part
	for _, p := range allParts() {
		known = append(known, p.name)
		if slices.Contains(picked, p.name) || !p.optional && slices.Contains(picked, "default") {
			chosen = append(chosen, p)
		}
	}
	for _, name := range picked {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no part %q; choose from %s", name, strings.Join(known, ", "))
		}
	}
	return chosen, nil
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	var usual, optional []string
	for _, p := range allParts() {
		if p.optional {
			optional = append(optional, p.name)
		} else {
			usual = append(usual, p.name)
		}
	}
	b := &bench{ctx: ctx}
	list := flag.String("parts", "default", fmt.Sprintf("the parts to run, with commas: %s, or any of default, which is %s",
		strings.Join(optional, ", "), strings.Join(usual, ", ")))
	flag.IntVar(&b.rounds, "rounds", 5, "turns for each contender; the median is reported")
	flag.DurationVar(&b.slice, "slice", 500*time.Millisecond, "the length of a turn that uses a server; others take a fifth")
	flag.IntVar(&b.shrink, "shrink", 1, "divide the numbers of keys and of the fleet's clients by this, up to 100, to try the benchmark itself")
	page := flag.String("write", "", "also replace the tables of these parts in a Markdown `file`")
	flag.IntVar(&b.callers, "callers", 0, "race only this many callers in the parts keys and replicated")
	flag.StringVar(&b.profiles, "profile", "", "write CPU profiles of this process and of each node to a `folder`; only the first contender of a row, Sluice, then runs")
	child := flag.String("child", "", "play this role for another bench process")
	flag.Parse()
	if *child != "" {
		return catch(func() { b.play(*child, flag.Args()) })
	}
	parts, err := choose(*list)
	if err != nil {
		return err
	}
	if b.rounds < 1 || b.slice <= 0 || b.shrink < 1 || b.shrink > 100 || flag.NArg() > 0 {
		return errors.New("-rounds and -slice must be above zero, -shrink from 1 to 100, and there are no arguments")
	}
	if b.callers < 0 || *page != "" && (b.callers != 0 || b.profiles != "") {
		return errors.New("-callers must be above zero, and neither it nor -profile goes with -write")
	}
	return catch(func() {
		if *page != "" {
			checkPlaces(must(os.ReadFile(*page)), parts)
		}
		if b.profiles != "" {
			b.profiles = must(filepath.Abs(b.profiles))
			check(os.MkdirAll(b.profiles, 0o755))
			defer profile(filepath.Join(b.profiles, "client.prof"))()
		}
		b.dir = must(os.MkdirTemp("", "sluice-bench"))
		defer os.RemoveAll(b.dir)
		began := time.Now()
		err := b.runParts(parts, func(results map[string]string) {
			if *page != "" {
				check(os.WriteFile(*page, publish(must(os.ReadFile(*page)), results, b.caption(time.Since(began))), 0o644))
			}
		})
		fmt.Print(b.caption(time.Since(began)))
		check(err)
	})
}

// runParts prints each part's tables as it ends, and gives save all the tables so
// far, by name. It goes on after a part that fails.
func (b *bench) runParts(parts []part, save func(map[string]string)) error {
	results := map[string]string{}
	var failures []error
	for _, p := range parts {
		if b.ctx.Err() != nil {
			break
		}
		began := time.Now()
		b.results.Reset()
		if err := catch(func() { b.scoped(func() { p.run(b) }) }); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", p.name, err))
		} else {
			results[p.name] = b.results.String()
			save(results)
		}
		fmt.Printf("### %s\n\n%s\n", p.name, &b.results)
		fmt.Fprintf(os.Stderr, "%s took %v\n", p.name, time.Since(began).Round(time.Second))
	}
	return errors.Join(append(failures, b.ctx.Err())...)
}

// scoped runs f, and then stops what f started.
func (b *bench) scoped(f func()) {
	outer := b.cleanups
	b.cleanups = nil
	defer func() {
		for _, cleanup := range slices.Backward(b.cleanups) {
			cleanup()
		}
		b.cleanups = outer
	}()
	f()
}

func (b *bench) cleanup(f func()) { b.cleanups = append(b.cleanups, f) }

func (b *bench) closeLater(c interface{ Close() error }) {
	b.cleanup(func() { _ = c.Close() }) // the measurement is over
}

type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func catch(f func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case failure:
			err = r.error
		default:
			panic(r)
		}
	}()
	f()
	return nil
}
