package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/internal/server/door"
)

type acquireCommand struct {
	Resource string   `arg:"" help:"What is being used."`
	Labels   []string `arg:"" optional:"" sep:"none" name:"label=value" help:"The request's labels."`
	Count    int64    `default:"1" help:"The tokens to take."`
	Priority bool     `help:"Borrow from the next bucket where the rule allows it."`
	NoWait   bool     `help:"Where a rule queues, print the wait and return without waiting."`
}

// decision is an answer that can also be printed for people.
type decision door.Answer

func (*acquireCommand) Help() string {
	return `This spends tokens as any other request does. The exit status is 0 if the request is admitted and 3 if it is refused.

Examples:

    sluice acquire checkout
    sluice acquire login user=alice plan=free --namespace shop
    sluice acquire sms --count 5 && ./send-batch`
}

func (c *acquireCommand) Run(s *session) error {
	labels, err := assignments(c.Labels, "a label, as in user=alice")
	if err != nil {
		return err
	}
	if c.Count < 1 {
		return misusef("--count must be at least 1")
	}
	if !utf8.ValidString(c.Resource) {
		return misusef("the resource %q is not UTF-8", c.Resource)
	}
	request := &api.AcquireRequest{Resource: c.Resource, Labels: labels, Count: c.Count, Namespace: s.Namespace, Priority: c.Priority}
	return s.connect(func(conn grpc.ClientConnInterface) error {
		ctx, cancel := s.deadline()
		defer cancel()
		r, err := api.NewLimiterClient(conn).Acquire(ctx, request)
		if err != nil {
			return err
		}
		d := decision(door.AnswerOf(r))
		if err := s.report(d, func(p *page) { p.line("%s", d) }); err != nil {
			return err
		}
		if !d.Allowed {
			return no{errors.New("the request was refused: " + d.Reason)}
		}
		if c.NoWait || s.sleep(milliseconds(d.WaitMs)) {
			return nil
		}
		return s.ctx.Err()
	})
}

func (d decision) String() string {
	verdict := "refused"
	if d.Allowed {
		verdict = "admitted"
	}
	parts := []string{"rule " + d.Rule}
	if d.Rule == "" {
		parts = nil
		if d.Allowed {
			parts = []string{"no rule matches in this namespace"}
		}
	}
	if d.WaitMs > 0 {
		parts = append(parts, fmt.Sprintf("wait %v", milliseconds(d.WaitMs)))
	}
	if d.Allowed && d.Remaining >= 0 {
		parts = append(parts, fmt.Sprintf("%d remaining", d.Remaining))
	}
	if d.RetryAfterMs > 0 {
		parts = append(parts, fmt.Sprintf("retry after %v", milliseconds(d.RetryAfterMs)))
	}
	return verdict + ": " + strings.Join(append(parts, "source "+d.Source), ", ")
}

func milliseconds(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

// assignments reads arguments of the form name=value.
func assignments(args []string, what string) (map[string]string, error) {
	values := make(map[string]string, len(args))
	for _, arg := range args {
		name, value, ok := strings.Cut(arg, "=")
		if _, twice := values[name]; twice {
			return nil, misusef("%q is given twice", name)
		}
		if !ok || name == "" || !utf8.ValidString(arg) {
			return nil, misusef("%q is not %s", arg, what)
		}
		values[name] = value
	}
	return values, nil
}
