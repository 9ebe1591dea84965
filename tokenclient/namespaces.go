package tokenclient

import (
	"fmt"
	"maps"
	"net/url"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/client/link"
	"github.com/sluice/sluice/internal/namespace"
)

// maxNamespaces is as many as a cluster stores.
const maxNamespaces = 256

// ControllerFor returns the controller of any namespace, always the same one, so
// that one process can keep the limits of several. A new one connects with this
// client's servers and credentials, and is closed with it. Config.Rules do not
// apply to it, and its cache is Config.CacheFile with "." and its name appended.
//
// An empty name means the client's own. It never waits for a server. It fails for an
// invalid name, past 256 namespaces, and for a new namespace after [Client.Close].
func (c *Client) ControllerFor(name string) (*flow.Controller, error) {
	if name == "" {
		return c.Controller(), nil
	}
	l, err := c.links.open(name)
	if err != nil {
		return nil, err
	}
	return l.Controller(), nil
}

// links holds one link for each namespace in use.
type links struct {
	first link.Config // of the client's own namespace

	mu     sync.Mutex
	byName map[string]*link.Link
	closed bool
}

func (ls *links) open(name string) (*link.Link, error) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	switch l := ls.byName[name]; {
	case l != nil:
		return l, nil
	case ls.closed:
		return nil, link.ErrClosed
	case len(ls.byName) == maxNamespaces:
		return nil, fmt.Errorf("a client uses at most %d namespaces", maxNamespaces)
	}
	if _, err := namespace.Choose(name, nil); err != nil {
		return nil, err
	}
	config := ls.first
	if name != config.Namespace {
		config.Namespace, config.Rules = name, nil
		if config.CacheFile != "" {
			config.CacheFile += "." + url.QueryEscape(name)
		}
	}
	l, err := link.New(config)
	if err == nil {
		ls.byName[name] = l
	}
	return l, err
}

func (ls *links) all() map[string]*link.Link {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return maps.Clone(ls.byName)
}

// close says all goodbyes at once, since each may wait for a lost leader.
func (ls *links) close() error {
	ls.mu.Lock()
	ls.closed = true
	ls.mu.Unlock()
	var goodbyes errgroup.Group
	for _, l := range ls.all() {
		goodbyes.Go(l.Close)
	}
	return goodbyes.Wait()
}
