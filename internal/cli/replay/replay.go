// Package replay runs a recorded trace through a real [flow.Controller] on a
// virtual clock. It streams, so memory does not grow with the trace.
package replay

import (
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/guard/system"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/rules"
)

const (
	progressRows = 1 << 14
	maxListed    = 10 // names in one message
)

// Options adjust a replay. The zero value suits a set with one resource.
type Options struct {
	// Resource is the resource of rows that name none.
	Resource string
	// Clients is the size of the fleet for per_node rules; 0 means 1.
	Clients int
	// Explain adds the columns reason and rule to the output of Run.
	Explain bool
	// Progress, if set, is called every few thousand rows with how much has been read.
	Progress func(rows, bytes int64)
}

// Result is the decision on one row.
type Result struct {
	At      time.Duration // the row's time
	Count   int
	Allowed bool
	Wait    time.Duration
	Reason  flow.Reason
	Rule    string
}

// Run replays the trace and writes one CSV row for each of its rows. On an error
// in the trace, out holds the rows before it.
func Run(ctx context.Context, set *rules.Set, trace io.Reader, out io.Writer, opts Options) (*Summary, error) {
	p, err := newPlayer(set, trace, opts)
	if err != nil {
		return nil, err
	}
	record := []string{"t_us", "allowed", "wait_us", "reason", "rule"}
	columns := 3
	if opts.Explain {
		columns = len(record)
	}
	w := csv.NewWriter(out)
	if err := w.Write(record[:columns]); err != nil {
		return nil, err
	}
	summary, err := p.play(ctx, func(r Result) error {
		record[0] = strconv.FormatInt(r.At.Microseconds(), 10)
		record[2] = strconv.FormatInt(r.Wait.Microseconds(), 10)
		record[1], record[3], record[4] = "1", "", ""
		if !r.Allowed {
			record[1], record[3], record[4] = "0", r.Reason.String(), r.Rule
		}
		return w.Write(record[:columns])
	})
	w.Flush()
	if err = cmp.Or(err, w.Error()); err != nil {
		return nil, err
	}
	return summary, nil
}

// Results replays the trace and returns every decision.
func Results(ctx context.Context, set *rules.Set, trace io.Reader, opts Options) (results []Result, err error) {
	p, err := newPlayer(set, trace, opts)
	if err != nil {
		return nil, err
	}
	_, err = p.play(ctx, func(r Result) error {
		results = append(results, r)
		return nil
	})
	return results, err
}

type player struct {
	opts    Options
	needs   *needs
	trace   *trace
	ctl     *flow.Controller
	now     time.Duration // since the Unix epoch: a midnight, and the start of a window of any length
	running calls
	summary Summary
}

func newPlayer(set *rules.Set, r io.Reader, opts Options) (*player, error) {
	if opts.Clients < 0 {
		return nil, fmt.Errorf("the number of clients is %d; it must be at least 1", opts.Clients)
	}
	p := &player{opts: opts}
	var err error
	if p.ctl, err = flow.New(set); err != nil {
		return nil, err
	}
	tokens.Inside(p.ctl).Wire(tokens.Wiring{
		Clock:   func() int64 { return int64(p.now) },
		Clients: max(opts.Clients, 1),
		Sampler: func() system.Sample { return system.Sample{} },
	})
	p.needs = newNeeds(p.ctl.Rules())
	if p.trace, err = openTrace(r, p.needs); err != nil {
		return nil, err
	}
	p.summary.Notes = p.needs.notes(p.trace)
	if opts.Resource != "" && p.trace.has(columnResource) {
		p.summary.Notes = append(p.summary.Notes, "--resource applies only to rows whose resource is empty")
	}
	p.opts.Resource = cmp.Or(opts.Resource, p.needs.soleResource())
	if p.opts.Resource == "" && !p.trace.has(columnResource) {
		names := slices.Sorted(maps.Keys(p.needs.resources))
		if len(names) == 0 {
			return nil, errors.New("neither the trace nor the rules name a resource; add a resource column or pass --resource")
		}
		return nil, fmt.Errorf("the trace has no resource column and the rules have %d resources; pass --resource with one of them, such as %q", len(names), names[:min(len(names), maxListed)])
	}
	return p, nil
}

func (p *player) play(ctx context.Context, emit func(Result) error) (*Summary, error) {
	// The caller's deadline is on the real clock, and must not reach the controller.
	timeless := context.WithoutCancel(ctx)
	for ctx.Err() == nil {
		r, err := p.trace.nextRow()
		if errors.Is(err, io.EOF) {
			p.summary.finish(p.ctl.Stats())
			return &p.summary, nil
		}
		if err != nil {
			return nil, err
		}
		result, err := p.decide(timeless, r)
		if err != nil {
			return nil, err
		}
		if err := emit(result); err != nil {
			return nil, err
		}
		if p.opts.Progress != nil && p.summary.Requests%progressRows == 0 {
			p.opts.Progress(p.summary.Requests, p.trace.source.total)
		}
	}
	return nil, ctx.Err()
}

func (p *player) decide(ctx context.Context, r *row) (Result, error) {
	if r.resource = cmp.Or(r.resource, p.opts.Resource); r.resource == "" {
		return Result{}, p.trace.errorf("the resource is empty; fill it in or pass --resource")
	}
	if !p.needs.spreadKey(r) {
		p.summary.addUncovered(r.resource)
	}
	p.running.endUntil(r.at, &p.now)
	p.now = r.at
	d := p.ctl.Reserve(ctx, flow.Request{
		Resource: r.resource, Labels: r.labels, Count: r.count, Costs: r.costs, Limits: r.limits, Priority: r.priority,
	})
	if d.Allowed && (p.needs.outcomes || len(r.settled) > 0) {
		if err := p.running.start(d, r); err != nil {
			return Result{}, p.trace.errorf("%w", err)
		}
	}
	result := Result{At: r.at, Count: r.count, Allowed: d.Allowed, Wait: d.Wait, Reason: d.Reason, Rule: d.Rule}
	p.summary.add(result)
	return result, nil
}
