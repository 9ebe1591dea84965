package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"google.golang.org/grpc"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/internal/keycsv"
)

// exportPage is the most keys that a node returns at once.
const exportPage = 10_000

type listKeysCommand struct {
	Rule    string `arg:"" help:"The rule's name."`
	Sort    string `enum:"none,used" default:"none" help:"The order: none, or used for the most used first."`
	Filter  string `placeholder:"TEXT" help:"List only keys that contain this."`
	Blocked bool   `help:"List only keys that are banned or blocked."`
	Limit   int    `placeholder:"N" help:"The most keys to list, up to 10,000. Default: 100, or all with --csv."`
	Cursor  string `placeholder:"CURSOR" help:"Go on where an earlier page ended."`
	CSV     bool   `name:"csv" help:"Write CSV."`
}

func (*listKeysCommand) Help() string {
	return `With --csv, --timeout applies to each page of 10,000 keys, and a terminal shows the progress. A key that a spreadsheet could take for a formula gets an apostrophe in front.

Examples:

    sluice keys list tokens-month --sort used --limit 20
    sluice keys list login --blocked
    sluice keys list tokens-month --csv > usage.csv`
}

func (c *listKeysCommand) Run(s *session) error {
	if c.CSV && s.JSON {
		return misusef("give --csv or --json, not both")
	}
	if c.Limit < 0 || c.Limit > exportPage {
		return misusef("--limit must be 1 to %d; --csv without it lists all keys", exportPage)
	}
	q := admin.KeyQuery{
		Namespace: s.Namespace, Rule: c.Rule, Filter: c.Filter, Blocked: c.Blocked,
		ByUse: c.Sort == "used", Limit: c.Limit, Cursor: c.Cursor,
	}
	if c.CSV && c.Limit == 0 {
		return s.connect(func(conn grpc.ClientConnInterface) error { return s.exportKeys(admin.New(conn), q) })
	}
	return s.manage(func(ctx context.Context, client *admin.Client) error {
		listed, err := client.Keys(ctx, q)
		if err != nil {
			return err
		}
		if c.CSV {
			return s.writeKeys(keycsv.Header, listed.Keys)
		}
		return s.report(listed, func(p *page) {
			drawUsage(p, listed.Keys, "No key to list.")
			if listed.Next != "" {
				p.line("The rule stores %s. For the next page add --cursor %s, and for all keys --csv.", count(int(listed.Total), "key"), listed.Next)
			}
		})
	})
}

// exportKeys writes all keys. It sorts them here, since a node would read them
// all again for each page in order of use.
func (s *session) exportKeys(client *admin.Client, q admin.KeyQuery) error {
	sorted := q.ByUse
	if sorted && q.Cursor != "" {
		return misusef("--csv with --sort used takes --cursor only together with --limit")
	}
	q.ByUse, q.Limit = false, exportPage
	advance, stop := s.keyProgress()
	defer stop()

	var all []admin.Usage
	header := keycsv.Header
	for done := 0; ; {
		ctx, cancel := s.deadline()
		listed, err := client.Keys(ctx, q)
		cancel()
		if err != nil && done > 0 {
			return fmt.Errorf("the export is incomplete, after %s: %s", count(done, "key"), s.explain(err))
		}
		if err != nil {
			return err
		}
		if sorted {
			all = append(all, listed.Keys...)
		} else if err := s.writeKeys(header, listed.Keys); err != nil {
			return err
		}
		header = ""
		done += len(listed.Keys)
		advance(int64(done), listed.Total)
		if q.Cursor = listed.Next; q.Cursor == "" {
			break
		}
	}
	if !sorted {
		return nil
	}
	slices.SortFunc(all, func(a, b admin.Usage) int { return cmp.Or(cmp.Compare(b.Used, a.Used), strings.Compare(a.Key, b.Key)) })
	return s.writeKeys(keycsv.Header, all)
}

// writeKeys escapes keys only for a terminal. A file gets them as they are.
func (s *session) writeKeys(header string, keys []admin.Usage) error {
	if _, err := io.WriteString(s.stdout, header); err != nil {
		return err
	}
	if _, shown := terminal(s.stdout); shown {
		for i := range keys {
			keys[i].Key, keys[i].Rule = text(keys[i].Key), text(keys[i].Rule)
		}
	}
	for part := range slices.Chunk(keys, exportPage) {
		if err := keycsv.Write(s.stdout, part); err != nil {
			return err
		}
	}
	return nil
}

// keyProgress draws a bar where a person would otherwise see nothing.
func (s *session) keyProgress() (advance func(done, total int64), stop func()) {
	_, watched := terminal(s.stderr)
	if _, scrolling := terminal(s.stdout); !watched || scrolling {
		return func(int64, int64) {}, func() {}
	}
	bar := progressbar.NewOptions64(1, progressbar.OptionSetWriter(s.stderr), progressbar.OptionSetDescription("keys"),
		progressbar.OptionShowCount(), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	// A bar that cannot be drawn is no reason to stop the export.
	return func(done, total int64) {
		bar.ChangeMax64(max(total, done+1)) // keys may be added meanwhile, and a full bar ends for good
		_ = bar.Set64(done)
	}, func() { _ = bar.Clear() }
}
