package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/rules"
)

type diffCommand struct {
	Files    []string `arg:"" optional:"" sep:"none" predictor:"file" name:"file" help:"The rules that a push would bring."`
	From     uint64   `placeholder:"N" help:"The old revision. Default: the current one if files are given, or else the one before --to."`
	To       uint64   `placeholder:"N" help:"The new revision, in place of files. Default: the current one."`
	ExitCode bool     `help:"Exit with status 3 if the rules differ."`
	importFlags
}

func (*diffCommand) Help() string {
	return `Without arguments it shows the last change. It needs only the role viewer.

Examples:

    sluice rules diff rules.yaml
    sluice rules diff --from 12 --to 15`
}

func (c *diffCommand) Run(s *session) error {
	var set *rules.Set
	if len(c.Files) > 0 {
		if c.To != 0 {
			return misusef("give files or --to, not both")
		}
		sets, err := s.loadSets(c.Files, c.importFlags)
		if err != nil {
			return err
		}
		if set, err = oneSet(sets); err != nil {
			return err
		}
	}
	return s.manage(func(ctx context.Context, client *admin.Client) error {
		diff, err := c.compare(ctx, client, s.Namespace, set)
		if err != nil {
			return err
		}
		s.warnIfStale(diff.Stale)
		err = s.report(diff, func(p *page) {
			to := fmt.Sprintf("revision %d", diff.To)
			if set != nil {
				to = strings.Join(c.Files, ", ")
			}
			p.line("Namespace %s, from revision %d to %s:", diff.Namespace, diff.From, to)
			drawDifferences(p, diff.Differences)
		})
		if err == nil && c.ExitCode && len(diff.Differences) > 0 {
			return no{errors.New("the rules differ")}
		}
		return err
	})
}

// compare works out the difference from a set here, since a dry run would need the role admin.
func (c *diffCommand) compare(ctx context.Context, client *admin.Client, namespace string, set *rules.Set) (*admin.Diff, error) {
	if set == nil {
		return client.Diff(ctx, namespace, c.From, c.To)
	}
	old, err := fetchRules(ctx, client, set.Namespace, c.From)
	if err != nil {
		return nil, err
	}
	differences, err := rules.Diff(old.Set, set)
	if differences == nil {
		differences = rules.Differences{} // [] and not null in JSON
	}
	return &admin.Diff{Namespace: old.Namespace, From: old.Number, Stale: old.Stale, Differences: differences}, err
}

func drawDifferences(p *page, differences rules.Differences) {
	for line := range strings.Lines(differences.String()) {
		p.line("%s", strings.TrimSuffix(line, "\n"))
	}
}
