package cli

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rivo/uniseg"

	"github.com/sluice/sluice/api"
)

const (
	nameWidth = 40
	fewLines  = 5 // of alerts, breakers or clients on a live screen
	fewKeys   = 3
)

// drawOverview fits the overview into height lines, or draws all of it if height is 0.
func drawOverview(p *page, o *api.FleetOverview, height int) {
	start, few := len(p.lines), fewLines
	if height == 0 {
		few = math.MaxInt
	}
	p.line("Namespace %s, revision %d, leader %s, %s, %s", o.Namespace, o.Revision, cmp.Or(o.Leader, "none"),
		count(int(o.RuleCount), "rule"), count(len(o.Clients), "client"))
	drawAlerts(p, alertsOf(o), few)
	p.list(standInTitle, o.StandIns, len(o.StandIns), few)
	p.line("")

	var below, gaps page
	if coverageOf(o).draw(&gaps, few); len(gaps.lines) > 0 {
		below.lines = append([]string{""}, gaps.lines...)
	}
	drawBreakers(&below, o.Breakers, few)
	drawClients(&below, o.Clients, few)
	shown := o.Rules
	if height > 0 {
		room := height - (len(p.lines) - start) - len(below.lines) - 2 // the headings, and the count of the rest
		shown = shown[:min(len(shown), max(room, 1))]
	}
	switch {
	case o.RuleCount == 0:
		p.line(`No rules yet. Give some with "sluice rules push FILE".`)
	case o.Matched == 0:
		p.line("No rule passes the filter.")
	default:
		drawRules(p, shown, o.Leader != "")
		p.more(int(o.Matched)-len(shown), "rule")
	}
	p.lines = append(p.lines, below.lines...)
}

func (p *page) more(n int, noun string) {
	if n > 0 {
		p.line("and %s", count(n, "more "+noun))
	}
}

// drawRules shows no rates, rather than zeros, where no leader measured them.
func drawRules(p *page, rules []*api.FleetRule, measured bool) {
	rate := figure
	if !measured {
		rate = func(float64) string { return "-" }
	}
	var rows [][]string
	for _, rule := range rules {
		r := rule.Rates
		response := "-"
		if r.GetResponseMs() > 0 {
			response = figure(r.GetResponseMs()) + "ms"
		}
		keys := "-"
		if measured && len(rule.Per) > 0 {
			keys = number(rule.Keys)
		}
		rows = append(rows, []string{
			shorten(rule.Name), strings.TrimSpace(rule.Limit + " " + ruleNotes(rule.Per, rule.PerNode, rule.Shadow, rule.Disabled)),
			rate(r.GetOffered()), rate(r.GetAdmitted()), rate(r.GetRefused()), rate(r.GetQueued()), rate(r.GetShadowRefused()),
			response, keys, keyList(rule.TopKeys, (*api.FleetKey).GetOffered), keyList(rule.TopRefused, (*api.FleetKey).GetRefused),
		})
	}
	p.table([]string{"RULE", "LIMIT", "OFFERED>", "ADMITTED>", "REFUSED>", "QUEUED>", "SHADOW>", "TIME>", "KEYS>", "TOP KEYS", "MOST REFUSED"}, rows)
}

func keyList(keys []*api.FleetKey, rate func(*api.FleetKey) float64) string {
	var shown []string
	for _, k := range keys[:min(fewKeys, len(keys))] {
		shown = append(shown, shorten(cmp.Or(k.Key, `""`))+"="+figure(rate(k)))
	}
	return strings.Join(shown, " ")
}

// drawBreakers counts the clients in each state, for breakers that are not closed everywhere.
func drawBreakers(p *page, breakers []*api.FleetBreaker, few int) {
	breakers = slices.DeleteFunc(slices.Clone(breakers), func(b *api.FleetBreaker) bool { return b.Open+b.HalfOpen == 0 })
	var rows [][]string
	for _, b := range breakers[:min(few, len(breakers))] {
		rows = append(rows, []string{shorten(b.Name), shorten(b.Resource), fmt.Sprint(b.Open), fmt.Sprint(b.HalfOpen), fmt.Sprint(b.Closed)})
	}
	if len(rows) > 0 {
		p.line("")
		p.table([]string{"BREAKER", "RESOURCE", "OPEN>", "HALF-OPEN>", "CLOSED>"}, rows)
		p.more(len(breakers)-len(rows), "breaker")
	}
}

func drawClients(p *page, clients []*api.FleetClientState, few int) {
	var rows [][]string
	for _, c := range clients[:min(few, len(clients))] {
		state := clientState(c.Connected, c.Fallback, c.Lagging)
		if c.Fallback && c.FallbackReason != "" {
			state += ": " + c.FallbackReason
		}
		if c.StandIn != "" {
			state += ", " + c.StandIn + " stands in"
		}
		if c.OverrideLeftMs > 0 {
			state += fmt.Sprintf(", override for %v", milliseconds(c.OverrideLeftMs).Round(time.Second))
		}
		rows = append(rows, []string{shorten(cmp.Or(c.Name, c.Id)), number(c.Revision), fmt.Sprintf("%.0f%%", 100*c.Share), figure(c.Offered), figure(c.Refused), state})
	}
	if len(rows) > 0 {
		p.line("")
		p.table([]string{"CLIENT", "REVISION>", "SHARE>", "OFFERED>", "REFUSED>", "STATE"}, rows)
		p.more(len(clients)-len(rows), "client")
	}
}

func figure(x float64) string {
	switch {
	case x == 0:
		return "0"
	case x < 10:
		return fmt.Sprintf("%.1f", x)
	case x < 1e6:
		return fmt.Sprintf("%.0f", x)
	}
	return fmt.Sprintf("%.2fM", x/1e6)
}

// shorten keeps one long name from pushing the figures off the screen.
func shorten(name string) string {
	name = text(name)
	if uniseg.StringWidth(name) <= nameWidth {
		return name
	}
	width := 0
	for g := uniseg.NewGraphemes(name); g.Next(); {
		if width += g.Width(); width >= nameWidth {
			end, _ := g.Positions()
			return name[:end] + "…"
		}
	}
	return name
}
