package cli

import (
	"fmt"
	"strings"

	"github.com/sluice/sluice/api"
)

// section adds a table after a blank line, or nothing if it has no rows.
func (p *page) section(headings []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	if len(p.lines) > 0 {
		p.line("")
	}
	p.table(headings, rows)
}

// A rated name is a resource or a namespace with its requests a second.
type ratedName struct {
	Name string  `json:"name"`
	Rate float64 `json:"rate"`
}

func ratedNames(names []*api.FleetName) []ratedName {
	out := make([]ratedName, len(names))
	for i, n := range names {
		out[i] = ratedName{n.Name, n.Rate}
	}
	return out
}

// coverage is what a namespace's rules miss.
type coverage struct {
	Uncovered    []ratedName `json:"uncovered"`
	IdleRules    []string    `json:"idle_rules"`
	IdleCount    int         `json:"idle_count"`
	LabelMissing []string    `json:"label_missing_rules"`
}

func coverageOf(o *api.FleetOverview) coverage {
	return coverage{ratedNames(o.Uncovered), append([]string{}, o.IdleRules...), int(o.IdleCount), append([]string{}, o.LabelMissingRules...)}
}

// draw names at most few of each kind.
func (c coverage) draw(p *page, few int) {
	var resources []string
	for _, n := range c.Uncovered {
		resources = append(resources, fmt.Sprintf("%s (%s/s)", shorten(n.Name), smallFigure(n.Rate)))
	}
	p.list("Resources without a rule", resources, len(resources), few)
	p.list("Rules that match nothing", c.IdleRules, c.IdleCount, few)
	p.list("Rules whose label is always missing", c.LabelMissing, len(c.LabelMissing), few)
}

// list adds one line that names the first few of total items, unless there are none.
func (p *page) list(title string, items []string, total, few int) {
	items = items[:min(few, len(items))]
	switch more := total - len(items); {
	case more > 0:
		p.line("%s: %s and %d more", title, strings.Join(items, ", "), more)
	case total > 0:
		p.line("%s: %s", title, strings.Join(items, ", "))
	}
}

// smallFigure is figure for a rate that is never 0, such as one request in a minute.
func smallFigure(x float64) string {
	if x < 0.1 {
		return fmt.Sprintf("%.2f", x)
	}
	return figure(x)
}
