package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/sluice/sluice/admin"
)

type pendingCommand struct{}

func (*pendingCommand) Help() string {
	return `A change with --revert-after is pending until it is reverted or kept.

Examples:

    sluice rules pending
    sluice rules pending --namespace shop --json`
}

func (*pendingCommand) Run(s *session) error {
	return s.manage(func(ctx context.Context, client *admin.Client) error {
		history, err := client.History(ctx, s.Namespace)
		if err != nil {
			return err
		}
		s.warnIfStale(history.Stale)
		return s.report(history.Pending, func(p *page) {
			if len(history.Pending) == 0 {
				p.line("No revert is pending in namespace %s.", history.Namespace)
				return
			}
			var rows [][]string
			for _, r := range history.Pending {
				rows = append(rows, []string{number(r.Revision), due(r.RevertAt), pendingNames(r), cmp.Or(r.Author, "-"), r.Reason})
			}
			p.table([]string{"REVISION>", "REVERTED AT", "RULES", "AUTHOR", "REASON"}, rows)
		})
	})
}

func drawPending(p *page, pending []admin.PendingRevert) {
	for _, r := range pending {
		p.line("Revision %d (%s) will be reverted at %s.", r.Revision, pendingNames(r), due(r.RevertAt))
	}
}

func pendingNames(r admin.PendingRevert) string {
	shown := r.Names[:min(len(r.Names), 3)]
	if more := r.NameCount - len(shown); more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(shown, ", "), more)
	}
	return strings.Join(shown, ", ")
}

type keepCommand struct {
	Revision uint64 `arg:"" help:"The revision of the timed change, as pending shows it."`
	changeFlags
}

func (*keepCommand) Help() string {
	return `With --revert-after, the change lasts for that long from now.

Examples:

    sluice rules keep 12 --reason "the higher limit is right"
    sluice rules keep 12 --revert-after 2h`
}

func (c *keepCommand) Run(s *session) error {
	return s.apply(func(ctx context.Context, client *admin.Client) (*admin.Result, error) {
		return client.Keep(ctx, c.Revision, c.change(s))
	})
}

type revertCommand struct {
	Revision uint64 `arg:"" help:"The revision to undo."`
	changeFlags
}

func (*revertCommand) Help() string {
	return `It undoes only the rules that this revision changed, and leaves those that were changed again since.

Examples:

    sluice rules revert 12 --reason "the incident is over"
    sluice rules revert 9 --dry-run`
}

func (c *revertCommand) Run(s *session) error {
	return s.apply(func(ctx context.Context, client *admin.Client) (*admin.Result, error) {
		return client.Revert(ctx, c.Revision, c.change(s))
	})
}
