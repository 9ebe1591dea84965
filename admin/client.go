// Package admin changes the rules of a Sluice cluster and looks after its keys and
// nodes. It is what the sluice command uses, and does not pull in Raft.
//
// Get a [Client] from [Dial], or from the Admin method of a token client or a node.
// Any node takes any call, and passes it to the leader. Each change of rules makes a
// numbered revision, and a [Change] gives its namespace, reason and other options.
package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/wire/dial"
	"github.com/sluice/sluice/rules"
)

// Config says how to reach a cluster.
type Config struct {
	// Servers are HOST:PORT addresses of nodes, tried in turn. Any node will do.
	Servers []string

	// Token is sent with each call. TokenFile holds it instead, and is read
	// again when it changes.
	Token, TokenFile string
	// TLS alone trusts the system's authorities. The fields below imply it.
	TLS bool
	// TLSCAFile holds the authorities to trust, and TLSCertFile and TLSKeyFile
	// this caller's certificate for mutual TLS, all as PEM.
	TLSCAFile, TLSCertFile, TLSKeyFile string
	// TLSServerName is expected in the nodes' certificates, in place of their address.
	TLSServerName string
}

// Client calls a cluster. It is safe for concurrent use. An empty namespace
// means the one that the set names, if there is a set, and otherwise the
// client's own: "default", unless it comes from [Client.WithNamespace].
//
// Where nodes ask for credentials, reading rules, keys, status and members needs the
// role viewer, and everything else the role admin.
type Client struct {
	rpc       api.AdminClient
	keys      api.KeysClient
	owned     *dial.Any
	namespace string
}

// Dial returns a client that connects when it is first used, and fails only for
// a bad Config. While no server can be reached, a call waits up to 3 s for one.
// Call [Client.Close] when done.
func Dial(config Config) (*Client, error) {
	credentials, err := auth.Client{
		Token: config.Token, TokenFile: config.TokenFile, TLS: config.TLS, CAFile: config.TLSCAFile,
		CertFile: config.TLSCertFile, KeyFile: config.TLSKeyFile, ServerName: config.TLSServerName,
	}.DialOptions()
	if err != nil {
		return nil, err
	}
	conn, err := dial.NewAny(config.Servers, credentials...)
	if err != nil {
		return nil, err
	}
	conn.Patience = dial.StartPatience
	c := New(conn)
	c.owned = conn
	return c, nil
}

// New returns a client on a connection that stays the caller's to close.
func New(conn grpc.ClientConnInterface) *Client {
	return &Client{rpc: api.NewAdminClient(conn), keys: api.NewKeysClient(conn)}
}

// WithNamespace returns a client for which an empty namespace means this one.
// It uses the connections of c, which stay c's to close.
func (c *Client) WithNamespace(namespace string) *Client {
	own := *c
	own.owned, own.namespace = nil, namespace
	return &own
}

// in returns the namespace that a call means.
func (c *Client) in(namespace string) string { return cmp.Or(namespace, c.namespace) }

// forSet is in for a call with a set, which may name a namespace itself.
func (c *Client) forSet(namespace string, set *rules.Set) string {
	if set != nil && set.Namespace != "" {
		return namespace
	}
	return c.in(namespace)
}

// Close releases the connections of a client made by [Dial], and does nothing to any other.
func (c *Client) Close() error {
	if c.owned == nil {
		return nil
	}
	return c.owned.Close()
}

// Push replaces the whole rule set of a namespace. Like every change, it
// returns once the revision is committed and connected clients have it, or
// after two seconds with those that lag. An invalid set is not sent, and the
// error then holds a [*rules.Error].
func (c *Client) Push(ctx context.Context, set *rules.Set, change Change) (*Result, error) {
	file, err := encode(set)
	if err != nil {
		return nil, err
	}
	return toResult(c.rpc.PushRules(ctx, &api.PushRulesRequest{Options: c.options(change, set), Rules: file}))
}

// SetRule adds a rule, or replaces the rule of the same name, given or derived.
func (c *Client) SetRule(ctx context.Context, rule rules.Rule, change Change) (*Result, error) {
	file, err := encode(&rules.Set{Rules: []rules.Rule{rule}})
	if err != nil {
		return nil, err
	}
	return toResult(c.rpc.SetRule(ctx, &api.SetRuleRequest{Options: c.options(change, nil), Rules: file}))
}

// DeleteRule removes the rule, breaker or access list of this name, given or derived.
func (c *Client) DeleteRule(ctx context.Context, name string, change Change) (*Result, error) {
	return toResult(c.rpc.DeleteRule(ctx, &api.DeleteRuleRequest{Options: c.options(change, nil), Name: name}))
}

// Rollback makes a new revision with the rules of an earlier one. Revision 0
// undoes the last change, even if that was a rollback. The first revision
// cannot be undone.
func (c *Client) Rollback(ctx context.Context, revision uint64, change Change) (*Result, error) {
	return toResult(c.rpc.Rollback(ctx, &api.RollbackRequest{Options: c.options(change, nil), Revision: revision}))
}

// Revert undoes the entries that one revision changed, except those that were
// changed again since. For a timed change, it does now what is due later.
func (c *Client) Revert(ctx context.Context, revision uint64, change Change) (*Result, error) {
	return toResult(c.rpc.Revert(ctx, &api.RevertRequest{Options: c.options(change, nil), Revision: revision}))
}

// Keep makes the timed change of a revision last. With [Change.RevertAfter], it
// lasts for that long from now. [History.Pending] lists the timed changes.
func (c *Client) Keep(ctx context.Context, revision uint64, change Change) (*Result, error) {
	return toResult(c.rpc.Keep(ctx, &api.KeepRequest{Options: c.options(change, nil), Revision: revision}))
}

// Rules returns the rules of a revision; 0 is the current one. A namespace
// that never had rules has an empty set with the number 0.
func (c *Client) Rules(ctx context.Context, namespace string, revision uint64) (*Rules, error) {
	r, err := c.rpc.GetRules(ctx, &api.GetRulesRequest{Namespace: c.in(namespace), Revision: revision})
	if err != nil {
		return nil, toError(err)
	}
	set := new(rules.Set)
	if err := json.Unmarshal(r.Rules, set); err != nil {
		return nil, fmt.Errorf("reading the cluster's rules: %w", err)
	}
	return &Rules{Namespace: r.Namespace, Revision: toRevision(r.Info), Set: set, Stale: r.Stale}, nil
}

// History lists the revisions that are kept.
func (c *Client) History(ctx context.Context, namespace string) (*History, error) {
	r, err := c.rpc.GetHistory(ctx, &api.GetHistoryRequest{Namespace: c.in(namespace)})
	if err != nil {
		return nil, toError(err)
	}
	var current *api.RevisionInfo
	if len(r.Revisions) > 0 {
		current = r.Revisions[0]
	}
	return &History{Namespace: r.Namespace, Revisions: each(r.Revisions, toRevision), Pending: pendingAt(current, r.Pending), Stale: r.Stale}, nil
}

// Diff compares two revisions. A zero to is the current revision, and a zero
// from the one before to. To compare a set with the current rules, push it
// with [Change.DryRun].
func (c *Client) Diff(ctx context.Context, namespace string, from, to uint64) (*Diff, error) {
	r, err := c.rpc.DiffRevisions(ctx, &api.DiffRevisionsRequest{Namespace: c.in(namespace), From: from, To: to})
	if err != nil {
		return nil, toError(err)
	}
	return &Diff{Namespace: r.Namespace, From: r.From, To: r.To, Differences: each(r.Differences, toDifference), Stale: r.Stale}, nil
}

// Status describes the node that answers. It needs no quorum.
func (c *Client) Status(ctx context.Context) (*Status, error) {
	r, err := c.rpc.GetStatus(ctx, &api.GetStatusRequest{})
	if err != nil {
		return nil, toError(err)
	}
	return &Status{
		ID: r.Id, Address: r.Address, Role: r.Role, Leader: r.Leader, Ready: r.Ready, Stale: r.Stale,
		Members: each(r.Members, toMember), Namespaces: each(r.Namespaces, toNamespace), Caller: toCaller(r.Caller),
	}, nil
}

// Override makes the node that answers, and no other process, enforce set in
// place of the namespace's rules for ttl, at most 24 h. Its limits count in that
// node alone. It needs no quorum, and refuses an empty set. A nil set ends the
// override. It returns that node's address.
func (c *Client) Override(ctx context.Context, namespace string, set *rules.Set, ttl time.Duration) (node string, err error) {
	request := &api.SetOverrideRequest{Namespace: c.forSet(namespace, set)}
	if set != nil {
		request.Ttl = durationpb.New(ttl)
		if request.Rules, err = encode(set); err != nil {
			return "", err
		}
	}
	r, err := c.rpc.SetOverride(ctx, request)
	return r.GetNode(), toError(err)
}

// encode checks a set before it is sent, since an error about a set built in
// Go is of more use than one about a line of its JSON.
func encode(set *rules.Set) ([]byte, error) {
	if set == nil {
		set = new(rules.Set)
	}
	if _, err := set.Resolved(); err != nil {
		return nil, err
	}
	return set.MarshalJSON()
}
