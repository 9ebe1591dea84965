package cli

import (
	"cmp"
	"slices"
	"strconv"

	"google.golang.org/grpc"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/server/door"
)

type usageCommand struct{ requestArguments }

func (*usageCommand) Help() string {
	return `This shows the budget of every rule that such a request would draw on, and spends nothing. It needs the role client.

Examples:

    sluice usage chat tenant=acme plan=pro
    sluice usage chat tenant=acme --own-limit tokens-month=9000000`
}

func (c *usageCommand) Run(s *session) error {
	request, err := c.request(s)
	if err != nil {
		return err
	}
	return s.connect(func(conn grpc.ClientConnInterface) error {
		ctx, cancel := s.deadline()
		defer cancel()
		r, err := api.NewLimiterClient(conn).Usage(ctx, request)
		if err != nil {
			return err
		}
		s.warnIfStale(r.Source == flow.SourceFallback.String())
		answer := door.UsageAnswerOf(r)
		return s.report(answer, func(p *page) { drawUsage(p, answer.Rules, "No rule matches in this namespace.") })
	})
}

// drawUsage draws a table of budgets or, if there are none, a line.
func drawUsage(p *page, budgets []admin.Usage, none string) {
	if len(budgets) == 0 {
		p.line("%s", none)
		return
	}
	headings := []string{"RULE", "KEY", "LIMIT>", "USED>", "REMAINING>", "RESETS"}
	if slices.ContainsFunc(budgets, func(u admin.Usage) bool { return !u.BlockedUntil.IsZero() }) {
		headings = append(headings, "BLOCKED UNTIL")
	}
	rows := make([][]string, len(budgets))
	for i, u := range budgets {
		limit := strconv.FormatFloat(u.Limit, 'f', -1, 64)
		if u.Window != "" {
			limit += "/" + u.Window
		}
		rows[i] = []string{
			u.Rule, cmp.Or(u.Key, "-"), limit, strconv.FormatInt(u.Used, 10), strconv.FormatInt(u.Remaining, 10),
			instant(u.ResetsAt), instant(u.BlockedUntil),
		}[:len(headings)]
	}
	p.table(headings, rows)
}
