package cli

import (
	"cmp"
	"context"
	"os/user"
	"strings"
	"time"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/rules"
	"google.golang.org/grpc"
)

// changeFlags are what all changes of rules have in common.
type changeFlags struct {
	Reason      string        `short:"m" placeholder:"TEXT" help:"Why, for the history."`
	Author      string        `placeholder:"NAME" help:"Who, for the history. Default: your login name."`
	IfRevision  *uint64       `placeholder:"N" help:"Refuse the change unless N is the current revision."`
	DryRun      bool          `help:"Show what would change, and change nothing."`
	RevertAfter time.Duration `placeholder:"DURATION" help:"Undo the change after this time, except for rules that someone changes for good meanwhile."`
	AllowEmpty  bool          `help:"Accept a change that deletes every rule."`
}

func (f *changeFlags) change(s *session) admin.Change {
	change := admin.Change{
		Namespace: s.Namespace, Author: authorOr(f.Author), Reason: f.Reason,
		IfRevision: f.IfRevision, DryRun: f.DryRun, AllowEmpty: f.AllowEmpty, RevertAfter: f.RevertAfter,
	}
	return change
}

// apply makes one change and reports it.
func (s *session) apply(change func(context.Context, *admin.Client) (*admin.Result, error)) error {
	return s.manage(func(ctx context.Context, client *admin.Client) error {
		result, err := change(ctx, client)
		if err != nil {
			return err
		}
		return s.reportChange(result)
	})
}

func (s *session) reportChange(r *admin.Result) error {
	return s.report(r, func(p *page) {
		if len(r.Differences) > 0 {
			drawDifferences(p, r.Differences)
		}
		switch {
		case r.Unchanged:
			p.line("Unchanged: namespace %s already has these rules, at revision %d.", r.Namespace, r.Revision)
		case r.DryRun:
			p.line("Dry run: namespace %s stays at revision %d.", r.Namespace, r.Revision)
			return
		default:
			p.line("Namespace %s is now at revision %d.", r.Namespace, r.Revision)
		}
		if len(r.Lagging) > 0 {
			p.line("Not yet confirmed by %s: %s", count(len(r.Lagging), "client"), strings.Join(r.Lagging, ", "))
		}
		if !r.RevertAt.IsZero() {
			p.line("It will be reverted at %s.", due(r.RevertAt))
		}
		if r.RevertCancelled {
			p.line("No longer due to be reverted: %s.", cmp.Or(strings.Join(r.Cancelled, ", "), "an earlier change"))
		}
	})
}

type pushCommand struct {
	Files []string `arg:"" sep:"none" predictor:"file" name:"file" help:"Native, Sentinel or Envoy rule files, which make one set for each namespace."`
	changeFlags
	importFlags
	Watch    bool          `help:"Keep running, and push again whenever the files change."`
	Interval time.Duration `default:"250ms" help:"How often --watch looks at the files."`
}

func (*pushCommand) Help() string {
	return `It returns once the revision is committed and connected clients have it, and names those that lag.

Examples:

    sluice rules push rules.yaml --reason "raise checkout for the sale"
    sluice rules push rules.yaml --dry-run
    sluice rules push emergency.yaml --revert-after 30m --if-revision 12
    sluice rules push --watch /etc/sluice/rules/`
}

func (c *pushCommand) Run(s *session) error {
	if c.Watch {
		return c.watch(s)
	}
	sets, err := s.loadSets(c.Files, c.importFlags)
	if err == nil && c.IfRevision != nil {
		_, err = oneSet(sets)
	}
	if err != nil {
		return err
	}
	return s.connect(func(conn grpc.ClientConnInterface) error { return c.pushAll(s, admin.New(conn), sets) })
}

// pushAll makes a revision for each set in turn, and stops at the first that fails.
func (c *pushCommand) pushAll(s *session, client *admin.Client, sets []*rules.Set) error {
	for i, set := range sets {
		ctx, cancel := s.deadline()
		result, err := client.Push(ctx, set, c.change(s))
		cancel()
		if err != nil && len(sets) > 1 {
			s.warn("the push failed at %s, and was not tried for any namespace after it", sets[i].Namespace)
		}
		if err != nil {
			return err
		}
		if err := s.reportChange(result); err != nil {
			return err
		}
	}
	return nil
}

type rollbackCommand struct {
	Revision *uint64 `arg:"" optional:"" help:"The revision whose rules to bring back. Default: undo the last change."`
	changeFlags
}

func (*rollbackCommand) Help() string {
	return `A rollback is a new revision, so a second one undoes the first.

Examples:

    sluice rules rollback
    sluice rules rollback 12 --reason "the sale is over"`
}

func (c *rollbackCommand) Run(s *session) error {
	var revision uint64
	if c.Revision != nil {
		if revision = *c.Revision; revision == 0 {
			return misusef("revisions count from 1")
		}
	}
	return s.apply(func(ctx context.Context, client *admin.Client) (*admin.Result, error) {
		return client.Rollback(ctx, revision, c.change(s))
	})
}

type deleteCommand struct {
	Name string `arg:"" help:"The rule's name, as top and check show it."`
	changeFlags
}

func (*deleteCommand) Help() string {
	return `Examples:

    sluice rules delete login-per-user --reason "replaced by a captcha"`
}

func (c *deleteCommand) Run(s *session) error {
	return s.apply(func(ctx context.Context, client *admin.Client) (*admin.Result, error) {
		return client.DeleteRule(ctx, c.Name, c.change(s))
	})
}

// authorOr returns the author that was given, or else the user's login name.
func authorOr(given string) string {
	if me, err := user.Current(); err == nil && given == "" {
		return me.Username
	}
	return given
}
