//go:build unix

package main

import (
	"fmt"
	"io"
	"time"

	"github.com/sluice/sluice/internal/testrig/faultrig/calls"
)

type verdict string

const (
	noted   verdict = "" // a figure with no requirement
	passed  verdict = "pass"
	failed  verdict = "**FAIL**"
	skipped verdict = "skipped"
)

type row struct {
	measure, measured, required string
	verdict                     verdict
	routine                     bool // the manual shows it only if it fails
}

// table collects the rows of one scenario.
type table struct {
	rows []row
	// summary, if there is one, is the cells that the manual shows in place of the rows.
	summary [][]string
}

// routinely marks the rows that f adds as routine.
func (t *table) routinely(f func()) {
	first := len(t.rows)
	f()
	for i := first; i < len(t.rows); i++ {
		t.rows[i].routine = true
	}
}

func (t *table) note(measure, measured string) {
	t.rows = append(t.rows, row{measure: measure, measured: measured})
}

func (t *table) require(measure string, measured any, required string, met bool) {
	v := failed
	if met {
		v = passed
	}
	t.rows = append(t.rows, row{measure: measure, measured: fmt.Sprint(measured), required: required, verdict: v})
}

func (t *table) exactly(measure string, got, want int) {
	t.require(measure, got, fmt.Sprint(want), got == want)
}

func (t *table) atMost(measure string, got, most int) {
	t.require(measure, got, fmt.Sprint("≤ ", most), got <= most)
}

func (t *table) atLeast(measure string, got, least int) {
	t.require(measure, got, fmt.Sprint("≥ ", least), got >= least)
}

func (t *table) between(measure string, got, least, most int) {
	t.require(measure, got, fmt.Sprint(least, " to ", most), least <= got && got <= most)
}

func (t *table) within(measure string, got, most time.Duration) {
	t.require(measure, duration(got), "≤ "+duration(most), got <= most)
}

func duration(d time.Duration) string {
	switch {
	case d == calls.Never:
		return "never"
	case d < time.Second:
		return fmt.Sprintf("%.0f ms", 1000*d.Seconds())
	}
	return fmt.Sprintf("%.3g s", d.Seconds())
}

func printHeader(w io.Writer) {
	fmt.Fprintln(w, "| Scenario | Measure | Measured | Required | Result |\n|---|---|---|---|---|")
}

func printRows(w io.Writer, title string, rows []row) {
	for _, r := range rows {
		fmt.Fprint(w, line(title, r.measure, r.measured, r.required, string(r.verdict)))
		title = ""
	}
}

type tally struct{ passed, failed, skipped int }

func (t *tally) add(rows []row) {
	for _, r := range rows {
		switch r.verdict {
		case passed:
			t.passed++
		case failed:
			t.failed++
		case skipped:
			t.skipped++
		case noted:
		}
	}
}
