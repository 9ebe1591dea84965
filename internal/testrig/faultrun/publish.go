//go:build unix

package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/testrig/page"
)

// place is one of the manual's tables of results.
type place string

const (
	sharedPlace  place = "shared"  // a line for each fault of the usual fleet
	keysPlace    place = "keys"    // a line for each fault of keys and size of crowd
	othersPlace  place = "others"  // a line for each measure
	upgradePlace place = "upgrade" // the same
	soakPlace    place = "soak"    // the same
)

func (p place) columns() []string {
	switch p {
	case sharedPlace:
		return []string{"Fault", "Most in any second", "In any 5 s", "Longest call", "Longest time in fallback"}
	case keysPlace:
		return []string{"Fault", "Clients", "Most beyond L, a spent key", "Most beyond L, any other key", "Refused within the limit", "Longest call"}
	default:
		return []string{"Scenario", "Measure", "Measured"}
	}
}

func line(cells ...string) string {
	escape := strings.NewReplacer("|", `\|`, "\n", " ").Replace
	text := "|"
	for _, cell := range cells {
		text += " " + escape(cell) + " |"
	}
	return text + "\n"
}

// published is what the manual shows of a trial. A miss is always shown.
func (t *trial) published(p place) (lines string) {
	title := t.title
	add := func(cells ...string) {
		cells = append([]string{title}, cells...)
		lines += line(append(cells, make([]string, len(p.columns())-len(cells))...)...)
		title = ""
	}
	for _, cells := range t.summary {
		add(cells...)
	}
	for _, r := range t.rows {
		switch {
		case r.verdict == failed:
			add(r.measure, fmt.Sprintf("**%s, where the run requires %s**", r.measured, r.required))
		case len(t.summary) == 0 && !r.routine:
			add(r.measure, r.measured)
		}
	}
	return lines
}

// merge returns a table with new lines for one scenario, in place of its old ones
// or at the end. Only the first line of a scenario has its title.
func merge(table string, p place, title, lines string) string {
	header := line(p.columns()...) + strings.Repeat("|---", len(p.columns())) + "|\n"
	old := slices.Collect(strings.Lines(strings.TrimSpace(strings.TrimPrefix(table, header)) + "\n"))
	old = slices.DeleteFunc(old, func(l string) bool { return !strings.HasPrefix(l, "|") })
	first := slices.IndexFunc(old, func(l string) bool { return strings.HasPrefix(l, "| "+title+" |") })
	if first < 0 {
		return header + strings.Join(old, "") + lines
	}
	end := first + 1
	for end < len(old) && strings.HasPrefix(old[end], "|  |") {
		end++
	}
	return header + strings.Join(slices.Replace(old, first, end, lines), "")
}

// publish writes a trial into each of the files that has a place for it.
func publish(files []string, p place, t *trial) error {
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		table, err := page.Read(text, string(p))
		if err != nil {
			continue
		}
		if text, err = page.Write(text, string(p), merge(table, p, t.title, t.published(p))); err != nil {
			return err
		}
		if err := os.WriteFile(file, text, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// checkPages fails before a run that would write nothing into one of the files.
func checkPages(files []string, chosen []scenario) error {
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(chosen, func(s scenario) bool { _, err = page.Read(text, string(s.place)); return err == nil }) {
			return fmt.Errorf("%s has no place for these scenarios: %w", file, err)
		}
	}
	return nil
}
