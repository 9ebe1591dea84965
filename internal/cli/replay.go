package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/sluice/sluice/internal/cli/replay"
)

type replayCommand struct {
	Trace    string   `arg:"" predictor:"file" help:"A CSV file of requests, or - for standard input."`
	Rules    []string `required:"" predictor:"file" placeholder:"FILE" help:"The rules to try."`
	Resource string   `placeholder:"NAME" help:"The resource of rows that name none. Not needed if the rules have only one."`
	Clients  int      `default:"1" help:"The size of the fleet, for per_node rules."`
	Explain  bool     `help:"Add the columns reason and rule."`
}

func (*replayCommand) Help() string {
	return `The trace needs the column t_us, microseconds since midnight UTC. It may have resource, count, prioritized, key, duration_us, failed, and a column for each label.

The decisions go to standard output as CSV (t_us,allowed,wait_us), and a summary to standard error. --json changes only the summary.

Examples:

    sluice replay --rules rules.yaml trace.csv > decisions.csv
    sluice replay --rules rules.yaml --resource checkout --explain trace.csv`
}

func (c *replayCommand) Run(s *session) error {
	if c.Clients < 1 {
		return misusef("--clients must be at least 1")
	}
	set, err := s.loadRules(c.Rules)
	if err != nil {
		return err
	}
	trace, size, err := s.open(c.Trace)
	if err != nil {
		return err
	}
	defer trace.Close()
	progress, stop := s.progress(size)
	summary, err := replay.Run(s.ctx, set, trace, s.stdout, replay.Options{Resource: c.Resource, Clients: c.Clients, Explain: c.Explain, Progress: progress})
	stop()
	switch {
	case err != nil && c.Trace == standardStream:
		return err
	case err != nil:
		return fmt.Errorf("%s: %w", c.Trace, err)
	case s.JSON:
		return writeJSON(s.stderr, summary)
	}
	_, err = io.WriteString(s.stderr, summary.String())
	return err
}

// progress draws a bar over size bytes where a person would otherwise see
// nothing. A short trace ends before the first update, and shows none.
func (s *session) progress(size int64) (update func(rows, bytes int64), stop func()) {
	_, watched := terminal(s.stderr)
	if _, scrolling := terminal(s.stdout); !watched || scrolling {
		return nil, func() {}
	}
	bar := progressbar.NewOptions64(size, progressbar.OptionSetWriter(s.stderr), progressbar.OptionShowBytes(true),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionClearOnFinish())
	// A bar that cannot be drawn is no reason to stop the replay.
	return func(_, bytes int64) { _ = bar.Set64(bytes) }, func() { _ = bar.Clear() }
}
