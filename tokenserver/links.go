package tokenserver

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/client/link"
	"github.com/sluice/sluice/internal/namespace"
	"github.com/sluice/sluice/internal/server/state"
	"github.com/sluice/sluice/rules"
)

const (
	// cacheDir, in the data directory, has each link's last rules. Raft gives a
	// restarted node the revisions since its last snapshot only once there is a
	// leader, and the node must go on limiting until then.
	cacheDir    = "rule-cache"
	cacheSuffix = ".json"

	longestCacheName = 128 // bytes
)

// links holds the node's token clients: one for its own namespace, and one for
// each other namespace that its doors may be asked about.
type links struct {
	config   Config
	template link.Config

	byName atomic.Pointer[map[string]*link.Link] // replaced whole, so doors read it without a lock
	used   sync.Map                              // the names that the application has asked for

	mu      sync.Mutex
	callers map[string]int // Sentinel connections, by namespace
	closed  bool
}

func newLinks(config Config, template link.Config) *links {
	l := &links{config: config, template: template, callers: map[string]int{}}
	l.byName.Store(&map[string]*link.Link{})
	return l
}

// start opens the link of the node's own namespace, and those that have cached rules.
func (l *links) start() (own *link.Link, err error) {
	var cached []os.DirEntry
	if l.config.DataDir != "" {
		dir := filepath.Join(l.config.DataDir, cacheDir)
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
		if cached, err = os.ReadDir(dir); err != nil {
			return nil, err
		}
	}
	if own, err = l.open(l.config.Namespace, l.config.Rules); err != nil {
		return nil, err
	}
	for _, file := range cached {
		if name, ok := l.cachedNamespace(file.Name()); ok {
			if _, err := l.open(name, nil); err != nil {
				return nil, err
			}
		}
	}
	return own, nil
}

// cacheFile is named after the namespace, or after its digest if that would be a path
// or too long. No namespace begins with "_".
func (l *links) cacheFile(name string) string {
	if l.config.DataDir == "" {
		return ""
	}
	if strings.ContainsAny(name, "/:") || len(name) > longestCacheName {
		name = fmt.Sprintf("_%x", sha256.Sum256([]byte(name)))
	}
	return filepath.Join(l.config.DataDir, cacheDir, name+cacheSuffix)
}

// cachedNamespace returns the namespace that a file in cacheDir is the cache of.
func (l *links) cachedNamespace(file string) (string, bool) {
	path := filepath.Join(l.config.DataDir, cacheDir, file)
	name, err := namespace.Choose(link.CachedNamespace(path), nil)
	return name, err == nil && l.cacheFile(name) == path
}

// all must not be changed.
func (l *links) all() map[string]*link.Link { return *l.byName.Load() }

// open returns a namespace's link. A new one enforces initial until it connects.
func (l *links) open(name string, initial *rules.Set) (*link.Link, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil, ErrClosed
	}
	if existing := l.all()[name]; existing != nil {
		return existing, nil
	}
	config := l.template
	config.Namespace, config.Rules = name, initial
	config.Door = l.config.Alone || name != l.config.Namespace
	config.CacheFile = l.cacheFile(name)
	opened, err := link.New(config)
	if err != nil {
		return nil, err
	}
	if callers := l.callers[name]; callers > 0 {
		opened.SetCallers(callers)
	}
	byName := maps.Clone(l.all())
	byName[name] = opened
	l.byName.Store(&byName)
	return opened, nil
}

// openOnRequest is open for a name that a caller chose.
func (l *links) openOnRequest(name string) (*link.Link, error) {
	if all := l.all(); all[name] == nil && len(all) > state.MaxNamespaces {
		return nil, fmt.Errorf("%w: a node serves at most %d namespaces", state.ErrLimit, state.MaxNamespaces)
	}
	return l.open(name, nil)
}

// use is openOnRequest for the application around the node, which from then on
// counts as a caller in the namespace, as per_node needs.
func (l *links) use(name string) (*link.Link, error) {
	if _, err := namespace.Choose(name, nil); err != nil {
		return nil, err
	}
	opened, err := l.openOnRequest(name)
	if err != nil {
		return nil, err
	}
	if _, before := l.used.LoadOrStore(name, true); !before {
		l.addCallers(name, 1)
	}
	return opened, nil
}

// addCallers returns the namespace's new count of Sentinel connections.
func (l *links) addCallers(name string, delta int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	count := l.callers[name] + delta
	if l.callers[name] = count; count == 0 {
		delete(l.callers, name)
	}
	if open := l.all()[name]; open != nil {
		open.SetCallers(count)
	}
	return count
}

// close says all goodbyes at once, since each may wait for a lost leader.
func (l *links) close() error {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	var goodbyes errgroup.Group
	for _, open := range l.all() {
		goodbyes.Go(open.Close)
	}
	return goodbyes.Wait()
}
