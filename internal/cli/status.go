package cli

import (
	"cmp"
	"slices"

	"google.golang.org/grpc"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/rules"
)

// fewClients is how many clients of a namespace are listed unasked.
const fewClients = 20

type statusCommand struct {
	All bool `help:"List every client, also where there are many."`
}

func (*statusCommand) Help() string {
	return `Any node answers, also without a quorum.

Examples:

    sluice status
    sluice status --server 10.0.0.1:7410,10.0.0.2:7410 --json`
}

type statusReport struct {
	*admin.Status
	fleetReport
}

func (c *statusCommand) Run(s *session) error {
	return s.connect(func(conn grpc.ClientConnInterface) error {
		ctx, cancel := s.deadline()
		defer cancel()
		status, err := admin.New(conn).Status(ctx)
		if err != nil {
			return err
		}
		s.warnIfStale(status.Stale)
		status.Namespaces = slices.DeleteFunc(status.Namespaces, func(n admin.Namespace) bool {
			return s.Namespace != "" && n.Name != s.Namespace
		})
		report := statusReport{Status: status}
		if report.fleetReport, err = fetchFleet(ctx, api.NewFleetClient(conn), s.shownNamespaces(status)); err != nil {
			s.warn("the alerts, and what the rules do not cover, are not known: %s", s.explain(err))
		}
		return s.report(report, func(p *page) { c.draw(p, report, cmp.Or(s.Namespace, rules.DefaultNamespace)) })
	})
}

func (c *statusCommand) draw(p *page, r statusReport, asked string) {
	readiness := "ready"
	if !r.Ready {
		readiness = "not ready"
	}
	p.line("Node %s at %s: %s, %s", r.ID, r.Address, r.Role, readiness)
	p.line("Leader: %s", cmp.Or(r.Leader, "none"))
	p.list(standInTitle, r.StandIns, len(r.StandIns), fewLines)
	if len(r.Members) > 1 {
		p.line("")
		drawMembers(p, r.Members, r.Stale)
	}
	for _, namespace := range r.Namespaces {
		p.line("")
		c.drawNamespace(p, namespace, r.Stale)
		r.draw(p, namespace.Name)
	}
	if len(r.Namespaces) == 0 && !r.Stale {
		p.line("")
		p.line(`Namespace %s has no rules. Give some with "sluice rules push FILE".`, asked)
		r.draw(p, asked)
	}
	var rows [][]string
	for _, n := range r.Unknown {
		rows = append(rows, []string{shorten(n.Name), smallFigure(n.Rate)})
	}
	p.section([]string{"NAMESPACE WITHOUT RULES", "REQUESTS/S>"}, rows)
}

func (c *statusCommand) drawNamespace(p *page, n admin.Namespace, stale bool) {
	if n.Number == 0 {
		p.line("Namespace %s: no rules", n.Name)
	} else {
		p.line("Namespace %s: revision %d, %s, changed %s by %s", n.Name, n.Number, count(n.RuleCount, "rule"), instant(n.Time), cmp.Or(n.Author, "an unknown author"))
	}
	drawPending(p, n.Pending)
	if !n.OverrideUntil.IsZero() {
		p.line("An override replaces these rules on this node until %s.", due(n.OverrideUntil))
	}
	if stale || len(n.Clients) == 0 {
		return
	}
	var troubled, well [][]string
	for _, client := range n.Clients {
		state := clientState(client.Connected, client.Fallback, client.Revision < n.Number)
		if client.TooOldFor != "" {
			state = "too old for " + client.TooOldFor
		}
		row := []string{cmp.Or(client.Name, client.ID), cmp.Or(client.Node, "-"), number(client.Revision), state}
		if state == stateWell {
			well = append(well, row)
		} else {
			troubled = append(troubled, row)
		}
	}
	rows := append(troubled, well...)
	if !c.All {
		rows = rows[:min(len(rows), fewClients)]
	}
	p.table([]string{"CLIENT", "NODE", "REVISION>", "STATE"}, rows)
	if more := len(n.Clients) - len(rows); more > 0 {
		p.line("and %d more; --all lists them", more)
	}
}

const stateWell = "connected"

func clientState(connected, fallback, lagging bool) string {
	switch {
	case !connected:
		return "silent"
	case fallback:
		return "in fallback"
	case lagging:
		return "lagging"
	}
	return stateWell
}

func drawMembers(p *page, members []admin.Member, stale bool) {
	var rows [][]string
	for _, m := range members {
		role, health := "nonvoter", "unhealthy"
		if m.Leader {
			role = "leader"
		} else if m.Voter {
			role = "voter"
		}
		if stale {
			health = "unknown"
		} else if m.Healthy {
			health = "healthy"
		}
		rows = append(rows, []string{m.ID, m.Address, role, health})
	}
	p.table([]string{"MEMBER", "ADDRESS", "ROLE", "HEALTH"}, rows)
}
