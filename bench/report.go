package main

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/mem"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/sluice/sluice/internal/testrig/page"
)

// table begins a table of the present part.
func (b *bench) table(columns ...string) {
	if b.results.Len() > 0 {
		b.results.WriteString("\n")
	}
	b.row(columns...)
	b.results.WriteString(strings.Repeat("|---", len(columns)) + "|\n")
}

func (b *bench) row(cells ...string) { fmt.Fprintf(&b.results, "| %s |\n", strings.Join(cells, " | ")) }

// caption says how figures were made.
func (b *bench) caption(took time.Duration) string {
	return fmt.Sprintf("These figures are from `%s` on %s. The run took %v, and contenders had %s.\n",
		strings.Join(append([]string{"go run ."}, os.Args[1:]...), " "), hardware(), took.Round(time.Second), counted(b.rounds, "round"))
}

func hardware() string {
	return fmt.Sprintf("%d cores of %s with %.0f GiB, %s/%s, %s", runtime.NumCPU(), must(cpu.Info())[0].ModelName,
		float64(must(mem.VirtualMemory()).Total)/(1<<30), runtime.GOOS, runtime.GOARCH, runtime.Version())
}

// captionPlace is where a page says how the default parts were run.
const captionPlace = "run"

// checkPlaces fails before a run whose results could not be written.
func checkPlaces(text []byte, parts []part) {
	must(page.Write(text, captionPlace, ""))
	for _, p := range parts {
		must(page.Write(text, p.name, ""))
	}
}

// publish writes the tables of one run into a page. A table that the page's one
// caption would not describe gets a caption of its own.
func publish(text []byte, results map[string]string, caption string) []byte {
	complete := !slices.ContainsFunc(allParts(), func(p part) bool { return !p.optional && results[p.name] == "" })
	if complete {
		text = must(page.Write(text, captionPlace, caption))
	}
	for name, tables := range results {
		if !complete {
			tables += "\n" + caption
		}
		text = must(page.Write(text, name, tables))
	}
	return text
}

// figure writes three significant digits, with thousands separated.
func figure(v float64) string {
	if v == 0 || math.IsInf(v, 0) || math.IsNaN(v) {
		return fmt.Sprint(v)
	}
	decimals := 2 - int(math.Floor(math.Log10(math.Abs(v))))
	scale := math.Pow10(decimals)
	return message.NewPrinter(language.English).Sprintf(fmt.Sprintf("%%.%df", max(decimals, 0)), math.Round(v*scale)/scale)
}

func whole(n int) string { return message.NewPrinter(language.English).Sprint(n) }

// span writes nanoseconds in the unit that suits them.
func span(ns float64) string {
	switch {
	case ns >= 1e6:
		return figure(ns/1e6) + " ms"
	case ns >= 1e3:
		return figure(ns/1e3) + " µs"
	}
	return figure(ns) + " ns"
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return whole(n) + " " + noun
}

func seconds(d time.Duration) string { return figure(d.Seconds()) + " s" }

func megabytes(size float64) string { return figure(size/1e6) + " MB" }

func times(ratio float64) string { return fmt.Sprintf("%.2f", ratio) }

func percent(part, all float64) string {
	if part == 0 {
		return "0%"
	}
	return figure(100*part/all) + "%"
}

// allocations rounds away those of the harness, and of refills and reports in the background.
func (s sample) allocations() string { return strings.TrimSuffix(fmt.Sprintf("%.2f", s.allocs), ".00") }
