package admin

import (
	"cmp"
	"crypto/rand"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/rules"
)

func (c *Client) options(change Change, set *rules.Set) *api.ChangeOptions {
	return &api.ChangeOptions{
		Namespace: c.forSet(change.Namespace, set), Author: change.Author, Reason: change.Reason,
		IfRevision: change.IfRevision, DryRun: change.DryRun, AllowEmpty: change.AllowEmpty,
		RevertAfter: durationpb.New(change.RevertAfter), RequestId: cmp.Or(change.RequestID, rand.Text()),
	}
}

// each never returns nil, so that an empty list is [] in JSON.
func each[From, To any](list []From, convert func(From) To) []To {
	out := make([]To, len(list))
	for i, item := range list {
		out[i] = convert(item)
	}
	return out
}

func toTime(t *timestamppb.Timestamp) time.Time {
	if t == nil {
		return time.Time{}
	}
	return t.AsTime()
}

func toResult(r *api.ChangeResult, err error) (*Result, error) {
	if err != nil {
		return nil, toError(err)
	}
	return &Result{
		Namespace: r.Namespace, Revision: r.Revision, Unchanged: r.Unchanged, DryRun: r.DryRun,
		Differences: each(r.Differences, toDifference), Lagging: append([]string{}, r.Lagging...),
		RevertAt: toTime(r.RevertAt), RevertCancelled: r.RevertCancelled,
		Cancelled: append([]string{}, r.Cancelled...), Repeated: r.Repeated,
	}, nil
}

func toDifference(d *api.RuleDifference) rules.Difference {
	return rules.Difference{
		Kind: d.Kind, Name: d.Name, Change: rules.ChangeKind(d.Change), Afresh: d.Afresh, Loss: d.Loss,
		Fields: each(d.Fields, func(f *api.FieldDifference) rules.FieldDifference {
			return rules.FieldDifference{Field: f.Field, Old: f.Old, New: f.New}
		}),
	}
}

func toRevision(r *api.RevisionInfo) Revision {
	return Revision{
		Number: r.GetRevision(), Time: toTime(r.GetTime()), Author: r.GetAuthor(), Reason: r.GetReason(),
		Action: r.GetAction(), RuleCount: int(r.GetRuleCount()), RevertAt: toTime(r.GetRevertAt()),
	}
}

func toPending(p *api.PendingRevert) PendingRevert {
	return PendingRevert{
		Revision: p.Revision, Author: p.Author, Reason: p.Reason, RevertAt: toTime(p.RevertAt),
		Names: p.Names, NameCount: int(p.NameCount),
	}
}

// pendingAt lists the reverts that are pending at the current revision. A leader that
// reads only format 1 sends no list, and gives the time of its one revert with the revision.
func pendingAt(current *api.RevisionInfo, listed []*api.PendingRevert) []PendingRevert {
	if len(listed) == 0 && current.GetRevertAt() != nil {
		listed = []*api.PendingRevert{{
			Revision: current.Revision, RevertAt: current.RevertAt, Author: current.Author, Reason: current.Reason,
			Names: []string{"all rules"}, NameCount: 1,
		}}
	}
	return each(listed, toPending)
}

func toCaller(c *api.Caller) Caller {
	return Caller{Name: c.GetName(), Role: c.GetRole(), Namespaces: append([]string{}, c.GetNamespaces()...)}
}

func toMember(m *api.ClusterMember) Member {
	return Member{ID: m.Id, Address: m.Address, Voter: m.Voter, Leader: m.Leader, Healthy: m.Healthy}
}

func toNamespace(n *api.NamespaceStatus) Namespace {
	out := Namespace{Name: n.Name, Revision: toRevision(n.Current), Clients: each(n.Clients, toClient), Pending: pendingAt(n.Current, n.Pending)}
	if left := n.OverrideLeft.AsDuration(); left > 0 {
		out.OverrideUntil = time.Now().Add(left).UTC()
	}
	return out
}

func toClient(c *api.ClientStatus) ClientStatus {
	return ClientStatus{
		ID: c.Id, Name: c.Name, Node: c.Node, Door: c.Door,
		Connected: c.Connected, Fallback: c.Fallback, Revision: c.Revision, TooOldFor: strings.Join(c.TooOldFor, ", "),
	}
}
