package cli

import (
	"context"
	"strconv"
	"time"

	"github.com/sluice/sluice/admin"
)

type keysCommand struct {
	List    listKeysCommand `cmd:"" help:"List the keys that a rule counts, or export them as CSV."`
	Get     getKeyCommand   `cmd:"" help:"Show what a key has used under a rule."`
	Find    findKeyCommand  `cmd:"" help:"Show a key under every rule that knows it."`
	Reset   resetCommand    `cmd:"" help:"Forget what a key has spent, and end its ban."`
	Grant   grantCommand    `cmd:"" help:"Give a key more tokens."`
	Block   blockCommand    `cmd:"" help:"Refuse a key for a time."`
	Unblock unblockCommand  `cmd:"" help:"End a key's block or ban."`
}

func (*keysCommand) Help() string {
	return `A rule without per takes no key. A change returns once it is committed and in force on connected clients, and the node logs it.

Examples:

    sluice keys list tokens-month --sort used
    sluice keys get tokens-month acme
    sluice keys grant tokens-month acme 100000 --reason "outage on Monday"
    sluice keys block login mallory --for 15m`
}

type keyArguments struct {
	Rule string `arg:"" help:"The rule's name."`
	Key  string `arg:"" optional:"" help:"The key, as keys list shows it."`
}

type getKeyCommand struct{ keyArguments }

func (*getKeyCommand) Help() string {
	return `Examples:

    sluice keys get tokens-month acme`
}

func (c *getKeyCommand) Run(s *session) error {
	if c.Rule == "" {
		return misusef("the rule's name is empty")
	}
	return s.showKey(c.Rule, c.Key)
}

type findKeyCommand struct {
	Key string `arg:"" help:"The key, such as a user's name or an address."`
}

func (*findKeyCommand) Help() string {
	return `It shows the rules under which the key has spent, or has a credit, a block or an override.

Examples:

    sluice keys find acme`
}

func (c *findKeyCommand) Run(s *session) error { return s.showKey("", c.Key) }

func (s *session) showKey(rule, key string) error {
	return s.manage(func(ctx context.Context, client *admin.Client) error {
		found, err := client.Key(ctx, s.Namespace, rule, key)
		if err != nil {
			return err
		}
		s.warnIfStale(found.Stale)
		return s.report(found, func(p *page) { drawUsage(p, found.Rules, "No rule has counted this key lately.") })
	})
}

// keyChangeFlags are what all changes of a key have in common.
type keyChangeFlags struct {
	Reason string `short:"m" placeholder:"TEXT" help:"Why, for the node's log."`
	Author string `placeholder:"NAME" help:"Who, for the node's log. Default: your login name."`
}

// apply makes one change and shows the key after it.
func (f *keyChangeFlags) apply(s *session, change func(context.Context, *admin.Client, admin.KeyChange) (*admin.Usage, error)) error {
	return s.manage(func(ctx context.Context, client *admin.Client) error {
		after, err := change(ctx, client, admin.KeyChange{Namespace: s.Namespace, Author: authorOr(f.Author), Reason: f.Reason})
		if err != nil {
			return err
		}
		return s.report(after, func(p *page) { drawUsage(p, []admin.Usage{*after}, "") })
	})
}

type resetCommand struct {
	keyArguments
	keyChangeFlags
}

func (*resetCommand) Help() string {
	return `Examples:

    sluice keys reset login alice --reason "called support"`
}

func (c *resetCommand) Run(s *session) error {
	return c.apply(s, func(ctx context.Context, client *admin.Client, change admin.KeyChange) (*admin.Usage, error) {
		return client.Reset(ctx, c.Rule, c.Key, change)
	})
}

type grantCommand struct {
	Rule string `arg:"" help:"The rule's name."`
	// The key may be left out, and the grammar allows that only for the last argument.
	Rest []string `arg:"" sep:"none" name:"[key] n" help:"The key, and the number of tokens."`
	keyChangeFlags
}

func (*grantCommand) Help() string {
	return `Examples:

    sluice keys grant tokens-month acme 100000 --reason "outage on Monday"
    sluice keys grant sms-day 500`
}

func (c *grantCommand) Run(s *session) error {
	if len(c.Rest) > 2 {
		return misusef("give a rule, a key and a number of tokens, and no more")
	}
	var key string
	if len(c.Rest) == 2 {
		key = c.Rest[0]
	}
	last := c.Rest[len(c.Rest)-1]
	n, err := strconv.ParseInt(last, 10, 64)
	if err != nil || n < 1 {
		return misusef("%q is not a number of tokens, such as 1000", last)
	}
	return c.apply(s, func(ctx context.Context, client *admin.Client, change admin.KeyChange) (*admin.Usage, error) {
		return client.Grant(ctx, c.Rule, key, n, change)
	})
}

type blockCommand struct {
	keyArguments
	For time.Duration `required:"" placeholder:"DURATION" help:"How long, such as 15m or 7d."`
	keyChangeFlags
}

func (*blockCommand) Help() string {
	return `Examples:

    sluice keys block login mallory --for 15m --reason "credential stuffing"`
}

func (c *blockCommand) Run(s *session) error {
	if c.For <= 0 {
		return misusef("--for must be above zero")
	}
	return c.apply(s, func(ctx context.Context, client *admin.Client, change admin.KeyChange) (*admin.Usage, error) {
		return client.Block(ctx, c.Rule, c.Key, c.For, change)
	})
}

type unblockCommand struct {
	keyArguments
	keyChangeFlags
}

func (*unblockCommand) Help() string {
	return `What the key has spent stays. To forget that too, reset it.

Examples:

    sluice keys unblock login mallory`
}

func (c *unblockCommand) Run(s *session) error {
	return c.apply(s, func(ctx context.Context, client *admin.Client, change admin.KeyChange) (*admin.Usage, error) {
		return client.Unblock(ctx, c.Rule, c.Key, change)
	})
}
