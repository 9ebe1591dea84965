// Package tokenclient makes a process a client of a Sluice cluster, so that
// its controller keeps limits together with the rest of the fleet. The client
// follows the leader, receives rules, and falls back when no server answers.
// It does not pull in Raft.
//
//	client, err := tokenclient.New(tokenclient.Config{Servers: []string{"127.0.0.1:7410"}})
//	if err != nil {
//		return err
//	}
//	defer client.Close()
//	d := client.Controller().Acquire(ctx, flow.Request{Resource: "checkout"})
//	defer d.Done(nil)
package tokenclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/client/link"
	"github.com/sluice/sluice/internal/namespace"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/internal/wire/dial"
	"github.com/sluice/sluice/rules"
)

// Client is a process's connection to a cluster. It is safe for concurrent use.
type Client struct {
	namespace string
	name      string
	link      *link.Link // of its own namespace
	links     *links
	admin     *admin.Client
	close     func() error
}

// New starts a client. It never waits for a server, and fails only for a bad
// Config. Call [Client.Close] when done.
func New(config Config) (*Client, error) {
	ns, err := namespace.Choose(config.Namespace, config.Rules)
	if err != nil {
		return nil, err
	}
	if config.Timeout < 0 || config.ExpectedNodes < 0 {
		return nil, errors.New("neither Timeout nor ExpectedNodes may be negative")
	}
	logger := cmp.Or(config.Logger, slog.Default())
	credentials, err := auth.Client{
		Token: config.Token, TokenFile: config.TokenFile, TLS: config.TLS, CAFile: config.TLSCAFile,
		CertFile: config.TLSCertFile, KeyFile: config.TLSKeyFile, ServerName: config.TLSServerName, Logger: logger,
	}.Credentials()
	if err != nil {
		return nil, err
	}
	adminConn, err := dial.NewAny(config.Servers, credentials.DialOptions()...)
	if err != nil {
		return nil, err
	}
	adminConn.Patience = dial.StartPatience
	all := &links{byName: map[string]*link.Link{}, first: link.Config{
		Servers: config.Servers, Namespace: ns, Name: config.Name, Rules: config.Rules,
		Timeout: config.Timeout, ExpectedNodes: config.ExpectedNodes, CacheFile: config.CacheFile, Logger: logger,
		Dial: wire.NewDial(credentials, nil),
	}}
	l, err := all.open(ns)
	if err != nil {
		return nil, errors.Join(err, adminConn.Close())
	}
	return &Client{
		namespace: ns, name: config.Name, link: l, links: all, admin: admin.New(adminConn).WithNamespace(ns),
		close: sync.OnceValue(func() error { return errors.Join(all.close(), adminConn.Close()) }),
	}, nil
}

// Controller returns the controller that this client feeds, always the same one.
// Until it has rules from the cluster, the cache or the Config, it admits everything.
func (c *Client) Controller() *flow.Controller { return c.link.Controller() }

// ErrNoRules means that the client has rules from its Config or its cache, and
// the cluster has none in their namespace. Until rules are pushed, each process
// keeps those limits by itself, as it would in an outage.
var ErrNoRules = errors.New("the cluster has no rules")

// WaitReady returns nil once the client is connected and has the cluster's rules,
// in each namespace that it uses. It returns an error when ctx ends or the client
// is closed, and one that matches [ErrNoRules] as soon as that is known.
// A client with no rules of its own is ready also in a namespace that has none,
// and admits everything there. Decisions work without it.
func (c *Client) WaitReady(ctx context.Context) error {
	for name, l := range c.links.all() {
		if err := l.WaitReady(ctx); err != nil {
			return err
		}
		if status := l.Status(); status.Revision == 0 && status.Fallback {
			return fmt.Errorf("%w in namespace %q, so this client's own are decided by fallback: push them with PushRules, or check the namespace", ErrNoRules, name)
		}
	}
	return nil
}

// PushRules replaces the rules of the namespace that set names, or else of the
// client's own, and returns their revision once connected clients have them.
// It waits up to 3 s for a server to listen, and 6 s for a leader. It refuses an
// empty set, and needs the admin role. [Client.Admin] has the options.
func (c *Client) PushRules(ctx context.Context, set *rules.Set) (revision uint64, err error) {
	result, err := c.admin.Push(ctx, set, admin.Change{Author: c.name})
	if err != nil {
		return 0, err
	}
	if l := c.links.all()[result.Namespace]; l != nil {
		// The leader did not wait for this client if it was still connecting.
		// The push stands either way, so running out of time is no error.
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = l.AwaitRevision(ctx, result.Revision)
	}
	return result.Revision, nil
}

// Admin returns an admin client with this client's servers, credentials and namespace.
// It works until [Client.Close].
func (c *Client) Admin() *admin.Client { return c.admin }

// Override makes this process alone enforce set, in place of the cluster's
// rules, for ttl, at most 24 h. Its limits count in this process alone, and an
// empty set lifts them all. It needs no server. A nil set ends the override.
func (c *Client) Override(set *rules.Set, ttl time.Duration) error {
	if _, err := namespace.Choose(c.namespace, set); err != nil {
		return err
	}
	return c.link.Override(set, ttl)
}

// Close gives the client's share back to the fleet and stops its goroutines.
// The controller goes on deciding, by each rule's fallback. Close may be called
// more than once.
func (c *Client) Close() error { return c.close() }
