package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/sluice/sluice/admin"
)

type getCommand struct {
	Revision uint64 `placeholder:"N" help:"An earlier revision to print."`
}

func (*getCommand) Help() string {
	return `The YAML begins with a comment that gives the revision, for "push --if-revision".

Examples:

    sluice rules get > rules.yaml
    sluice rules get --namespace shop --revision 12 --json`
}

func (c *getCommand) Run(s *session) error {
	return s.manage(func(ctx context.Context, client *admin.Client) error {
		got, err := fetchRules(ctx, client, s.Namespace, c.Revision)
		if err != nil {
			return err
		}
		s.warnIfStale(got.Stale)
		if got.Number == 0 {
			s.warnNoRules(got.Namespace)
		}
		if !s.JSON {
			fmt.Fprintf(s.stdout, "# revision %d\n", got.Number)
		}
		return s.writeSet(got.Set, s.JSON)
	})
}

// fetchRules does not take a node that has heard of no rules for a namespace that has none.
func fetchRules(ctx context.Context, client *admin.Client, namespace string, revision uint64) (*admin.Rules, error) {
	got, err := client.Rules(ctx, namespace, revision)
	if err == nil && got.Stale && got.Number == 0 {
		return nil, fmt.Errorf("the rules of namespace %q are not known: the node that answered holds none, and reaches no leader", got.Namespace)
	}
	return got, err
}

func (s *session) warnNoRules(namespace string) {
	s.warn(`namespace %q has no rules; "sluice status" lists those that do, and --namespace chooses one`, namespace)
}

type historyCommand struct{}

func (*historyCommand) Help() string {
	return `Examples:

    sluice rules history
    sluice rules history --namespace shop --json`
}

func (*historyCommand) Run(s *session) error {
	return s.manage(func(ctx context.Context, client *admin.Client) error {
		history, err := client.History(ctx, s.Namespace)
		if err != nil {
			return err
		}
		s.warnIfStale(history.Stale)
		return s.report(history, func(p *page) {
			if len(history.Revisions) == 0 && !history.Stale {
				s.warnNoRules(history.Namespace)
				return
			}
			var rows [][]string
			for _, r := range history.Revisions {
				rows = append(rows, []string{number(r.Number), instant(r.Time), fmt.Sprint(r.RuleCount), cmp.Or(r.Author, "-"), r.Action, r.Reason})
			}
			p.table([]string{"REVISION>", "TIME", "RULES>", "AUTHOR", "ACTION", "REASON"}, rows)
			drawPending(p, history.Pending)
		})
	})
}
