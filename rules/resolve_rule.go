package rules

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/rules/internal/foreign"
)

const (
	defaultBuckets      = 50
	defaultKeyedBuckets = 10
	defaultMaxKeys      = foreign.DefaultMaxKeys
	defaultMaxWait      = 500 * time.Millisecond
	defaultWarmUp       = 10 * time.Second
	defaultColdFactor   = 3
	defaultIPv6Prefix   = 64
)

// resolve checks r, fills in its defaults and gives it its own maps and slices.
func (r *Rule) resolve(c *checker) {
	c.name(r.Name)
	c.selector(r.Resource, r.Pattern)
	r.Mode = r.mode()
	oneOf(c, "mode", r.Mode, allModes()...)
	r.Limit = r.resolveLimit(c, "limit", r.Limit)
	r.resolveFilters(c)
	r.resolveKeys(c)
	r.resolveQuota(c)
	r.refuseOtherModesFields(c)
	r.resolveModeFields(c)
	r.resolveScope(c)
	r.resolveDescriptorFields(c)
	if c.fault == "" {
		r.Name = r.name()
	}
}

// mode returns the rule's mode, with its default filled in.
func (r *Rule) mode() Mode {
	switch {
	case r.Mode == "" && r.Limit.Period != "":
		return ModeFixedWindow
	case r.Mode == "" || r.Mode == modeSlidingWindow:
		return ModeDefault
	}
	return r.Mode
}

// resolveLimit checks that l is valid and of the kind that r's mode keeps.
func (r *Rule) resolveLimit(c *checker, field string, l Limit) Limit {
	l = l.resolved()
	switch err := l.check(); {
	case err != nil:
		c.fail(field, "%v", err)
	case r.Mode == ModeConcurrency && l.Window != 0:
		c.fail(field, "mode concurrency counts calls in progress: write %s, not the rate %s", formatNumber(l.Count), l)
	case r.Mode != ModeConcurrency && l.Window == 0:
		c.fail(field, "%s has no window: write %[1]s/s for a rate, or set mode: concurrency", l)
	case r.Mode != ModeFixedWindow && l.Period != "":
		c.fail(field, "%s follows the calendar, which needs mode fixed-window; in mode %s write %s", l, r.Mode, Limit{Count: l.Count, Window: l.Window})
	}
	return l
}

func (r *Rule) resolveFilters(c *checker) {
	match, except := r.match(), r.except()
	match.resolve(c, "match")
	except.resolve(c, "except")
	for _, label := range sortedKeys(r.Match) {
		if wanted := r.Match[label]; slices.Contains(r.Except[label], wanted) {
			c.fail("except", "skips %s, which match requires, so the rule would never apply", quote(label+"="+wanted))
		}
	}
}

func (r *Rule) resolveKeys(c *checker) {
	if len(r.Per) == 0 {
		r.Per, r.Overrides = nil, cloneMap(r.Overrides)
		c.require(r.IfMissing == "", "if_missing", "needs per")
		c.require(r.Overrides == nil, "overrides", "needs per, which names the label that its keys are values of")
		c.require(r.MaxKeys == 0, "max_keys", "needs per")
		c.require(!r.IgnoreCase, "ignore_case", "needs per, whose keys it folds")
		c.require(r.IPv6Prefix == 0, "ipv6_prefix", "needs per, whose addresses it groups")
		return
	}
	if !c.atMost("per", len(r.Per), maxPerLabels, "labels") || !c.atMost("overrides", len(r.Overrides), maxListItems, "keys") {
		return
	}
	r.Per, r.Overrides = slices.Clone(r.Per), cloneMap(r.Overrides)
	for i, label := range r.Per {
		c.word("per", label, maxLabelBytes)
		if strings.Contains(label, ",") {
			c.fail("per", "%s has a comma; write several labels as a list: [user, region]", quote(label))
		}
		if slices.Contains(r.Per[:i], label) {
			c.fail("per", "names %s twice", quote(label))
		}
	}
	r.IfMissing = cmp.Or(r.IfMissing, IfMissingShare)
	oneOf(c, "if_missing", r.IfMissing, IfMissingShare, IfMissingSkip)
	r.MaxKeys = cmp.Or(r.MaxKeys, defaultMaxKeys)
	c.whole("max_keys", int64(r.MaxKeys), 1, maxKeys)
	if r.IPv6Prefix != 0 {
		c.whole("ipv6_prefix", int64(r.IPv6Prefix), 1, 128)
	}
	if r.IPv6Prefix == defaultIPv6Prefix {
		r.IPv6Prefix = 0
	}

	for _, key := range sortedKeys(r.Overrides) {
		c.value("overrides", key)
		if c.fault != "" {
			return
		}
		if len(r.Per) > 1 && keyParts(key) != len(r.Per) {
			c.fail("overrides", `the key %s must be %d values joined by ",", one for each of %s`, quote(key), len(r.Per), join(r.Per))
		}
		r.Overrides[key] = r.resolveLimit(c, "overrides."+key, r.Overrides[key])
	}
}

// keyParts counts the values in the key of a rule with several labels.
func keyParts(key string) int {
	parts := 1
	for i := 0; i < len(key); i++ {
		switch key[i] {
		case '\\':
			i++
		case ',':
			parts++
		}
	}
	return parts
}

// modesOf returns the test for the modes that use a field, or nil if all do.
func modesOf(field string) func(Mode) bool {
	switch field {
	case "buckets":
		return Mode.hasBuckets
	case "max_wait":
		return Mode.hasMaxWait
	case "warm_up", "cold_factor":
		return Mode.warmsUp
	case "burst":
		return Mode.hasBurst
	case "delay", "nodelay":
		return Mode.leaks
	case "sentinel_window":
		return Mode.judgesWindow
	}
	return nil
}

func (r *Rule) refuseOtherModesFields(c *checker) {
	for _, f := range [...]struct {
		name string
		set  bool
	}{
		{"buckets", r.Buckets != 0}, {"max_wait", r.MaxWait != nil},
		{"warm_up", r.WarmUp != 0}, {"cold_factor", r.ColdFactor != 0},
		{"burst", r.Burst != 0}, {"delay", r.Delay != 0}, {"nodelay", r.NoDelay},
		{"sentinel_window", r.SentinelWindow},
	} {
		if uses := modesOf(f.name); f.set && !uses(r.Mode) {
			users := slices.DeleteFunc(allModes(), func(m Mode) bool { return !uses(m) })
			c.fail(f.name, "does not apply to mode %s, only to %s", r.Mode, join(users))
		}
	}
}

func (r *Rule) resolveModeFields(c *checker) {
	if r.Mode.hasBuckets() {
		if len(r.Per) > 0 {
			r.Buckets = cmp.Or(r.Buckets, defaultKeyedBuckets)
		}
		r.Buckets = cmp.Or(r.Buckets, defaultBuckets)
		c.whole("buckets", int64(r.Buckets), 1, maxBuckets)
	}
	if r.Mode.hasMaxWait() {
		r.MaxWait = cmp.Or(clonePointer(r.MaxWait), new(defaultMaxWait))
		c.duration("max_wait", *r.MaxWait, 0, maxWait)
	}
	if r.Mode.warmsUp() {
		r.WarmUp = cmp.Or(r.WarmUp, defaultWarmUp)
		c.duration("warm_up", r.WarmUp, minWindow, maxWindow)
		r.ColdFactor = cmp.Or(r.ColdFactor, defaultColdFactor)
		if !(r.ColdFactor > 1 && r.ColdFactor <= maxColdFactor) {
			c.fail("cold_factor", "must be above 1 and at most %d, not %g", maxColdFactor, r.ColdFactor)
		}
	}
	c.whole("burst", r.Burst, 0, maxCount)
	if r.Delay < 0 || r.Delay > r.Burst {
		c.fail("delay", "must be from 0 to burst (%d), not %d", r.Burst, r.Delay)
	}
	c.require(r.Delay == 0 || !r.NoDelay, "nodelay", "give delay or nodelay, not both")
}

func (r *Rule) resolveScope(c *checker) {
	if r.Related != "" {
		r.Scope = cmp.Or(r.Scope, ScopeLocal)
		c.word("related", r.Related, maxResourceBytes)
		c.require(r.Related != r.Resource, "related", "must name another resource than the rule's own")
		c.require(r.Scope != ScopeCluster, "related", "works only with scope: local")
		if r.Mode.hasMaxWait() || r.Mode.leaks() {
			c.fail("related", "does not apply to mode %s, which queues", r.Mode)
		}
	}
	r.Scope = cmp.Or(r.Scope, ScopeCluster)
	oneOf(c, "scope", r.Scope, ScopeCluster, ScopeLocal)
	if r.Scope == ScopeLocal {
		const clusterOnly = "does not apply to scope: local, which asks no server"
		c.require(!r.PerNode, "per_node", clusterOnly)
		c.require(r.Fallback == Fallback{}, "fallback", clusterOnly)
		c.require(!r.Strict, "strict", clusterOnly)
		c.require(r.FlowID == 0, "flow_id", clusterOnly)
		return
	}
	r.resolveFallback(c)
	c.require(!r.Strict || r.Mode != ModeConcurrency, "strict", "does not apply to mode concurrency, whose slots are returned, not spent")
	c.require(r.FlowID >= 0, "flow_id", "must be above 0")
	c.require(r.FlowID == 0 || len(r.Per) <= 1, "flow_id", "needs at most one per label, since a Sentinel client sends the value of one argument")
}

func (r *Rule) resolveFallback(c *checker) {
	f := &r.Fallback
	switch {
	case f.Limit != Limit{}:
		f.Kind = cmp.Or(f.Kind, FallbackLimit)
	case r.Strict:
		f.Kind = cmp.Or(f.Kind, FallbackBlock)
	default:
		f.Kind = cmp.Or(f.Kind, FallbackShare)
	}
	oneOf(c, "fallback", f.Kind, FallbackShare, FallbackAllow, FallbackBlock, FallbackLimit)
	c.require(!r.Strict || f.Kind == FallbackBlock, "fallback", "must be block in a strict rule, which admits nothing that is not committed")
	if f.Kind == FallbackLimit {
		f.Limit = r.resolveLimit(c, "fallback", f.Limit)
	} else {
		c.require(f.Limit == Limit{}, "fallback", "has a Limit, so its Kind must be FallbackLimit")
	}
}

func cloneMap[V any](m map[string]V) map[string]V {
	if len(m) == 0 {
		return nil
	}
	return maps.Clone(m)
}

func clonePointer[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}

func sortedKeys[V any](m map[string]V) []string {
	if len(m) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(m))
}
