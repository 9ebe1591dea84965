package link

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/sluice/sluice/rules"
)

const (
	cacheVersion = 1
	// cacheRetry is how long after a failure the file is written again.
	cacheRetry = time.Minute
)

// cache is the file that lets a client start during an outage.
type cache struct {
	Version       int             `json:"version"`
	Namespace     string          `json:"namespace"`
	Revision      uint64          `json:"revision"`
	Clients       int             `json:"clients"`
	ExpectedNodes int             `json:"expected_nodes"`
	Rules         json.RawMessage `json:"rules"`

	set *rules.Set
}

// readCache returns an empty cache if there is none that can be used. The
// cluster has the rules too, so a bad file is worth a warning and no more.
func (l *Link) readCache() cache {
	if l.config.CacheFile == "" {
		return cache{}
	}
	c, err := parseCache(l.config.CacheFile, l.config.Namespace)
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			l.log.Warn("the rule cache is ignored", "file", l.config.CacheFile, "error", err)
		}
		return cache{}
	}
	return c
}

// CachedNamespace returns the namespace that a cache file names, or "".
func CachedNamespace(path string) string {
	c, _ := parseCache(path, "") // it fails on the namespace, once it has read it
	return c.Namespace
}

func parseCache(path, namespace string) (c cache, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return c, err
	}
	if err := json.Unmarshal(data, &c); err != nil {
		return c, err
	}
	switch {
	case c.Version != cacheVersion:
		return c, fmt.Errorf("it has format %d, and this version reads format %d", c.Version, cacheVersion)
	case c.Namespace != namespace:
		return c, fmt.Errorf("it is of namespace %q", c.Namespace)
	case c.Clients < 0 || c.ExpectedNodes < 0:
		return c, errors.New("its count of clients is negative")
	case len(c.Rules) == 0 || string(c.Rules) == "null":
		return c, errors.New("it has no rules")
	}
	var written rules.Set
	if err := written.UnmarshalJSON(c.Rules); err != nil {
		return c, err
	}
	c.set, err = written.Resolved()
	return c, err
}

// saveCache writes the rules in force if they have changed, or if the last
// attempt failed a while ago.
func (l *Link) saveCache(failedAt *time.Time) {
	r := &l.rules
	r.mu.Lock()
	c, unsaved := r.held, r.unsaved
	r.unsaved = false
	r.mu.Unlock()
	retry := !failedAt.IsZero() && time.Since(*failedAt) >= cacheRetry
	if (!unsaved && !retry) || l.config.CacheFile == "" {
		return
	}
	*failedAt = time.Time{}
	c.Version, c.Namespace = cacheVersion, l.config.Namespace
	data, err := json.Marshal(c)
	if err == nil {
		err = replaceFile(l.config.CacheFile, data)
	}
	if err != nil {
		*failedAt = time.Now()
		l.log.Warn("the rule cache cannot be written", "file", l.config.CacheFile, "error", err)
	}
}

// replaceFile leaves either the old file or the whole new one, also when several
// processes share it.
func replaceFile(path string, data []byte) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".sluice-*")
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name()) // the first error is the one to report
	}
	return err
}
