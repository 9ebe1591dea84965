package door

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/server/door/ticket"
	"github.com/sluice/sluice/internal/tokens"
)

const (
	// issuerPatience is how long a node waits for the issuer to free or renew a ticket.
	issuerPatience = 2 * time.Second
	// settledMark is metadata. With it a node that forwards a Done call says that
	// it settles the cluster rules itself.
	settledMark = "sluice-settled"
)

var errFailed = errors.New("the caller reported a failure")

// Done ends a ticket. This node settles its cluster rules, with the ticket's id
// to make that count once. The rest is the issuer's, which may be out of reach.
func (l *Limiter) Done(ctx context.Context, in *api.DoneRequest) (*api.DoneResponse, error) {
	settlement, err := readSettlement(in)
	if err != nil {
		return nil, invalid(err)
	}
	t, verified, err := l.readTicket(ctx, in.Ticket, in.Namespace)
	if err != nil {
		return nil, err
	}
	ctl, known := l.node.Controller(t.Namespace)
	if !l.issued(t) && (!verified || !known && len(t.Estimates) > 0) {
		return atIssuer(ctx, l, t, issuerPatience+commitPatience, func(ctx context.Context, issuer api.LimiterClient) (*api.DoneResponse, error) {
			return issuer.Done(ctx, in)
		})
	}

	tooOld := t.TooOld(l.node.Now())
	local, cluster := t.Changes(settlement)
	if tooOld || !known {
		local, cluster = nil, nil
	}
	var wait func(context.Context) error
	if len(cluster) > 0 && !settledElsewhere(ctx) {
		wait = tokens.Inside(ctl).Record(cluster, string(t.Id))
	}
	out := new(api.DoneResponse)
	if l.issued(t) {
		ended, first := l.tickets.End(t, outcomeOf(in))
		if out.WasOpen = ended != nil; out.WasOpen && known {
			awaitFreed(ctx, ctl, ended.Decisions)
		}
		if first && len(local) > 0 {
			tokens.Inside(ctl).Record(local, "")
		}
	} else if t.Held || t.HasLocal() {
		out.WasOpen = l.endAtIssuer(ctx, t, in)
	}
	if tooOld && len(t.Estimates) > 0 && (settlement.Cancel || len(settlement.Costs) > 0) {
		return nil, status.Errorf(codes.FailedPrecondition,
			"the ticket is ended and keeps its estimate: one that is over %.0f minutes old cannot be settled, so charge what it cost beyond that",
			ticket.SettleWithin.Minutes())
	}
	out.Committed = wait == nil || committed(ctx, wait)
	return out, nil
}

// awaitFreed returns when the node that counts the slots of ended decisions has heard that
// they are free, so that the caller's next acquire finds them at any node. That node
// answers a question after it has applied all that was sent before.
func awaitFreed(ctx context.Context, ctl *flow.Controller, ended []flow.Decision) {
	for _, d := range ended {
		for _, item := range tokens.Inside(ctl).Receipt(d) {
			if item.Slots && !item.Local {
				_, _ = tokens.Inside(ctl).KeyUsage(ctx, item.Name, item.Key) // with no answer they are freed later
				return
			}
		}
	}
}

func readSettlement(in *api.DoneRequest) (ticket.Settlement, error) {
	s := ticket.Settlement{Costs: in.Costs, Cancel: in.Cancel}
	if in.Cancel && (in.Failed || in.Count != nil || len(in.Costs) > 0) {
		return s, errors.New("cancel says that the call was never made, so it takes no costs, count or failed")
	}
	if in.Count != nil {
		if _, twice := in.Costs[ticket.CountUnit]; twice {
			return s, errors.New("count is given twice: by itself, and in costs")
		}
		s.Costs = map[string]int64{ticket.CountUnit: *in.Count}
		maps.Copy(s.Costs, in.Costs)
	}
	return s, checkCounts("costs", s.Costs)
}

func outcomeOf(in *api.DoneRequest) error {
	switch {
	case in.Cancel:
		return tokens.ErrNoOutcome
	case in.Failed:
		return errFailed
	}
	return nil
}

func settledElsewhere(ctx context.Context) bool {
	return auth.Forwarded(ctx) && len(metadata.ValueFromIncomingContext(ctx, settledMark)) > 0
}

// endAtIssuer reports whether the issuer answered that the ticket was open. An
// issuer that does not answer has lost the slots, or lets them lapse.
func (l *Limiter) endAtIssuer(ctx context.Context, t *ticket.Ticket, in *api.DoneRequest) (wasOpen bool) {
	// A caller that does not wait for the answer still means its slots to be freed.
	ctx = metadata.AppendToOutgoingContext(context.WithoutCancel(ctx), settledMark, "true")
	out, _ := atIssuer(ctx, l, t, issuerPatience, func(ctx context.Context, issuer api.LimiterClient) (*api.DoneResponse, error) {
		return issuer.Done(ctx, in)
	})
	return out.GetWasOpen()
}

// Renew holds a ticket for longer. It does not change for how long the ticket can be settled.
func (l *Limiter) Renew(ctx context.Context, in *api.RenewRequest) (*api.RenewResponse, error) {
	ttl, err := readTTL(in.Ttl, 0)
	if err == nil && in.Ttl != nil && ttl == 0 {
		err = errors.New("ttl is 0s; to free the slots, end the ticket")
	}
	if err != nil {
		return nil, invalid(err)
	}
	t, _, err := l.readTicket(ctx, in.Ticket, in.Namespace)
	if err != nil {
		return nil, err
	}
	if !l.issued(t) {
		return atIssuer(ctx, l, t, issuerPatience, func(ctx context.Context, issuer api.LimiterClient) (*api.RenewResponse, error) {
			return issuer.Renew(ctx, in)
		})
	}
	ttl, open := l.tickets.Renew(t, ttl)
	if !open {
		return nil, status.Error(codes.FailedPrecondition, "the ticket holds nothing: it has lapsed or ended, or its node has restarted")
	}
	return &api.RenewResponse{Ticket: in.Ticket, TtlMs: Millis(ttl)}, nil
}

// readTicket refuses a ticket that is forged or not for the caller's namespace.
// It returns one unverified if only its issuer, another node, can tell.
func (l *Limiter) readTicket(ctx context.Context, text, namespace string) (t *ticket.Ticket, verified bool, err error) {
	sealed, err := ticket.Parse(text)
	if err != nil {
		return nil, false, invalid(err)
	}
	secret := l.node.Secret()
	if sealed.SelfSigned {
		secret = nil
		if l.issued(sealed.Ticket) {
			secret = l.ownSecret
		}
	}
	verified = sealed.SignedWith(secret)
	if !verified && secret != nil {
		return nil, false, invalid(ticket.ErrForeign)
	}
	if err := auth.Require(ctx, auth.RoleClient, sealed.Namespace); err != nil {
		return nil, false, err
	}
	if namespace != "" && namespace != sealed.Namespace {
		return nil, false, invalid(fmt.Errorf("the ticket is for namespace %.64q, not %.64q", sealed.Namespace, namespace))
	}
	if !verified && l.issued(sealed.Ticket) {
		return nil, false, status.Error(codes.Unavailable, "this node cannot check a ticket until it has heard from a leader")
	}
	return sealed.Ticket, verified, nil
}

func (l *Limiter) issued(t *ticket.Ticket) bool { return t.Issuer == l.node.Addr() }

// atIssuer passes a call on to the node that issued a ticket. The ticket may be
// unverified, so its address is dialled only if a member has it.
func atIssuer[Reply any](
	ctx context.Context, l *Limiter, t *ticket.Ticket, patience time.Duration,
	call func(context.Context, api.LimiterClient) (*Reply, error),
) (*Reply, error) {
	conn, err := l.node.Dial(t.Issuer)
	switch {
	// A forwarded call was meant for the issuer, so it goes no further.
	case errors.Is(err, ErrNotMember) && l.node.Current(), auth.Forwarded(ctx):
		return nil, status.Error(codes.FailedPrecondition, "the node that issued the ticket is not in this cluster")
	case err != nil:
		return nil, status.Errorf(codes.Unavailable, "cannot reach the node that issued the ticket: %v", err)
	}
	ctx, cancel := context.WithTimeout(auth.Forward(ctx), patience)
	defer cancel()
	reply, err := call(ctx, api.NewLimiterClient(conn))
	if code := status.Code(err); code == codes.Unavailable || code == codes.DeadlineExceeded {
		return nil, status.Errorf(codes.Unavailable, "the node that issued the ticket, %s, does not answer: %s", t.Issuer, status.Convert(err).Message())
	}
	return reply, err
}
