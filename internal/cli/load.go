package cli

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/cli/load"
	"github.com/sluice/sluice/tokenclient"
)

const maxLoadClients = 1000

type loadCommand struct {
	Resource string        `arg:"" help:"What is being used."`
	Labels   []string      `arg:"" optional:"" sep:"none" name:"label=value" help:"The labels of every request."`
	Duration time.Duration `default:"10s" help:"How long to go on, up to an hour."`
	Rate     float64       `placeholder:"N" help:"Requests a second in all. Default: as many as are answered."`
	Callers  int           `default:"64" help:"Requests that may wait for a decision at once."`
	Clients  int           `default:"1" help:"Token clients to spread the callers over, each with its own connection."`
	Per      string        `placeholder:"LABEL" help:"Give this label a random value in each request."`
	Keys     int           `default:"1000000" help:"The number of values that --per draws from."`
}

// loadReport counts decisions, except for Skipped and Messages.
type loadReport struct {
	Seconds   float64 `json:"seconds"`
	Decisions uint64  `json:"decisions"`
	Admitted  uint64  `json:"admitted"`
	Refused   uint64  `json:"refused"`
	Cluster   uint64  `json:"cluster"`
	Fallback  uint64  `json:"fallback"`
	Local     uint64  `json:"local"`
	Skipped   uint64  `json:"skipped"`
	Messages  uint64  `json:"messages"`
	P50Ns     int64   `json:"p50_ns"`
	P99Ns     int64   `json:"p99_ns"`
	MaxNs     int64   `json:"max_ns"`
}

func (*loadCommand) Help() string {
	return `This joins the fleet as token clients and spends real tokens, so give it a rule or a namespace of its own. It does not wait where a rule queues.

Examples:

    sluice load checkout --namespace trial
    sluice load checkout --rate 3000 --clients 5 --duration 30s
    sluice load login --per user --callers 512`
}

func (c *loadCommand) Run(s *session) error {
	labels, err := assignments(c.Labels, "a label, as in user=alice")
	if err != nil {
		return err
	}
	plan := load.Plan{Duration: c.Duration, Callers: c.Callers, Rate: c.Rate}
	if err := plan.Check(); err != nil {
		return misuse{err}
	}
	if c.Clients < 1 || c.Clients > min(c.Callers, maxLoadClients) {
		return misusef("--clients must be 1 to %d, and no more than --callers", maxLoadClients)
	}
	if c.Keys < 1 {
		return misusef("--keys must be at least 1")
	}
	// A token client hides trouble behind fallback, so a plain call names it first.
	if err := s.manage(reachable); err != nil {
		return err
	}
	controllers := make([]*flow.Controller, c.Clients)
	for i := range controllers {
		client, err := s.join()
		if err != nil {
			return err
		}
		defer client.Close()
		controllers[i] = client.Controller()
	}
	before := messages(controllers)
	result := load.Run(s.ctx, plan, func(caller int) load.Ask {
		return c.caller(controllers[caller%len(controllers)], maps.Clone(labels))
	})
	return s.reportLoad(result, messages(controllers)-before)
}

// reachable fails if no node answers or the credentials are unknown.
func reachable(ctx context.Context, client *admin.Client) error {
	_, err := client.Status(ctx)
	if status.Code(err) == codes.PermissionDenied {
		return nil // the client role is enough for load, though not for status
	}
	return err
}

// join starts a token client and waits until it has the cluster's rules.
func (s *session) join() (*tokenclient.Client, error) {
	caller := s.caller()
	client, err := tokenclient.New(tokenclient.Config{
		Servers: addresses(s.Server), Namespace: s.Namespace, Name: "sluice load",
		Token: caller.Token, TokenFile: caller.TokenFile, TLS: caller.TLS, TLSServerName: caller.ServerName,
		TLSCAFile: caller.CAFile, TLSCertFile: caller.CertFile, TLSKeyFile: caller.KeyFile,
		Logger: slog.New(slog.NewTextHandler(s.stderr, &slog.HandlerOptions{Level: slog.LevelError})),
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := s.deadline()
	defer cancel()
	if err := client.WaitReady(ctx); err != nil {
		_ = client.Close() // the first error is the cause
		return nil, fmt.Errorf("joining the fleet: %w", err)
	}
	return client, nil
}

func (c *loadCommand) caller(controller *flow.Controller, labels map[string]string) load.Ask {
	return func() flow.Decision {
		if c.Per != "" {
			labels[c.Per] = "load-" + strconv.Itoa(rand.IntN(c.Keys))
		}
		// An interrupt must not count as a refusal, and the client bounds its own wait.
		d := controller.Reserve(context.Background(), flow.Request{Resource: c.Resource, Labels: labels})
		d.Done(nil)
		return d
	}
}

func messages(controllers []*flow.Controller) (n uint64) {
	for _, controller := range controllers {
		n += controller.Stats().Cluster.Messages
	}
	return n
}

func (s *session) reportLoad(r *load.Result, messages uint64) error {
	p50, p99, longest := r.Latency.Quantile(0.5), r.Latency.Quantile(0.99), r.Latency.Quantile(1)
	if r.Local > 0 && r.Local == r.Decisions() {
		s.warn("no cluster rule matches these requests in this namespace, so the leader was not measured")
	}
	if r.Skipped > r.Decisions()/100 {
		s.warn("the callers did not keep up with --rate: raise --callers, or run this on more machines")
	}
	report := loadReport{
		r.Elapsed.Seconds(), r.Decisions(), r.Admitted, r.Refused, r.Cluster, r.Fallback, r.Local, r.Skipped, messages,
		p50.Nanoseconds(), p99.Nanoseconds(), longest.Nanoseconds(),
	}
	return s.report(report, func(p *page) {
		row := func(name string, n uint64) []string {
			return []string{name, number(n), strconv.FormatFloat(r.PerSecond(n), 'f', 1, 64)}
		}
		p.table([]string{"IN " + r.Elapsed.Round(time.Millisecond).String(), "TOTAL>", "A SECOND>"}, [][]string{
			row("decisions", r.Decisions()), row("  admitted", r.Admitted), row("  refused", r.Refused),
			row("  source cluster", r.Cluster), row("  source fallback", r.Fallback), row("  source local", r.Local),
			row("requests skipped", r.Skipped), row("messages to the leader", messages),
		})
		p.line("")
		p.line("time to decide: p50 %v, p99 %v, longest %v", p50, p99, longest)
	})
}
