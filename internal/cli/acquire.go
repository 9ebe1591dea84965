package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/server/door"
)

// requestArguments say which budgets a request draws on.
type requestArguments struct {
	Resource string   `arg:"" help:"What is being used."`
	Labels   []string `arg:"" optional:"" sep:"none" name:"label=value" help:"The request's labels."`
	OwnLimit []string `sep:"none" placeholder:"RULE=N" help:"A count that replaces that of a rule's limit for this request. May be repeated."`
}

func (a *requestArguments) request(s *session) (*api.AcquireRequest, error) {
	if !utf8.ValidString(a.Resource) {
		return nil, misusef("the resource %q is not UTF-8", a.Resource)
	}
	labels, err := assignments(a.Labels, "a label, as in user=alice")
	if err != nil {
		return nil, err
	}
	limits, err := counts(a.OwnLimit, "a rule and a count, as in calls-day=5000")
	return &api.AcquireRequest{Namespace: s.Namespace, Resource: a.Resource, Labels: labels, Limits: limits}, err
}

type acquireCommand struct {
	requestArguments
	Count    int64    `default:"1" help:"The tokens to take."`
	Cost     []string `placeholder:"UNIT=N" help:"The tokens to take under rules of that unit. May be repeated."`
	Priority bool     `help:"Borrow from the next bucket where the rule allows it."`
	Peek     bool     `help:"Tell what would be decided, and spend nothing."`
	NoWait   bool     `help:"Where a rule queues, print the wait and return without waiting."`
}

// decision is an answer that can also be printed for people.
type decision door.Answer

func (*acquireCommand) Help() string {
	return `This spends tokens as any other request does. Under a concurrency rule it needs a free slot, and takes none. The exit status is 0 if the request is admitted and 3 if it is refused.

Examples:

    sluice acquire checkout
    sluice acquire login user=alice plan=free --namespace shop
    sluice acquire chat tenant=acme --cost tokens=1200 --cost cents=3
    sluice acquire sms --count 5 && ./send-batch`
}

func (c *acquireCommand) Run(s *session) error {
	request, err := c.request(s)
	if err != nil {
		return err
	}
	if c.Count < 1 {
		return misusef("--count must be at least 1")
	}
	if request.Costs, err = counts(c.Cost, "a unit and a cost, as in tokens=1200"); err != nil {
		return err
	}
	request.Count, request.Priority, request.Peek = c.Count, c.Priority, c.Peek
	request.Ttl = durationpb.New(0) // the command ends at once, and could never free a slot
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
		if c.NoWait || c.Peek || s.sleep(milliseconds(d.WaitMs)) {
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
	if d.Reason != "" && d.Reason != flow.ReasonLimit.String() {
		parts = append(parts, "reason "+d.Reason)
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

// counts reads arguments of the form name=N.
func counts(args []string, what string) (map[string]int64, error) {
	texts, err := assignments(args, what)
	if err != nil {
		return nil, err
	}
	values := make(map[string]int64, len(texts))
	for name, text := range texts {
		if values[name], err = strconv.ParseInt(text, 10, 64); err != nil || values[name] < 0 {
			return nil, misusef("%q is not %s", name+"="+text, what)
		}
	}
	return values, nil
}
