package link

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/rules"
)

// longestOverride keeps a forgotten override from outliving the incident.
const longestOverride = 24 * time.Hour

// ruleFeed is the rules that a link has put in force. Its lock is taken before the link's.
type ruleFeed struct {
	feed tokens.Feed

	mu          sync.Mutex
	set         *rules.Set
	held        cache // the cluster's revision that set is, if it is one
	provisional bool
	unsaved     bool // held is newer than the cache file

	override      *time.Timer
	overrideUntil atomic.Int64
}

// startRules puts in force what stands in until the cluster's rules arrive.
func (l *Link) startRules(cached cache, expected int) error {
	r := &l.rules
	r.provisional, r.held.Clients = true, cmp.Or(cached.Clients, expected)
	configured, err := l.config.Rules.Resolved()
	if err != nil {
		return err
	}
	if r.set = configured; cached.set != nil {
		r.set, r.held, l.state.revision = cached.set, cached, cached.Revision
		l.log.Info("starting with cached rules", "file", l.config.CacheFile, "revision", cached.Revision)
	}
	return r.feed.Set(r.set, r.held.Clients, true)
}

func (l *Link) rulesDigest() []byte {
	l.rules.mu.Lock()
	defer l.rules.mu.Unlock()
	if l.rules.held.Rules == nil {
		return nil
	}
	digest := sha256.Sum256(l.rules.held.Rules)
	return digest[:]
}

// applyRules puts in force a revision, a count of clients, or both.
func (l *Link) applyRules(sent *wire.RuleSet, even *wire.Even) {
	r := &l.rules
	r.mu.Lock()
	defer r.mu.Unlock()
	set, held, provisional := r.set, r.held, r.provisional
	if even != nil {
		held.Clients, held.ExpectedNodes = int(even.GetClients()), int(even.GetClients())
		if l.config.Door {
			held.ExpectedNodes = int(even.GetSessions())
		}
	}
	var err error
	switch {
	case sent == nil:
	case sent.GetRevision() == 0:
		// A cluster that has no rules, or has lost them, takes none away.
		held.Revision, provisional = 0, !set.Empty()
	case len(sent.GetJson()) == 0:
		held.Revision, provisional = sent.GetRevision(), false
	default:
		held.Revision, held.Rules, provisional = sent.GetRevision(), sent.GetJson(), false
		set, err = l.parse(held.Revision, held.Rules)
	}
	perNode := func(rule rules.Rule) bool { return rule.PerNode }
	if err == nil && (set != r.set || provisional != r.provisional || (held.Clients != r.held.Clients && slices.ContainsFunc(set.Rules, perNode))) {
		err = r.feed.Set(set, held.Clients, provisional)
	}
	if err != nil {
		l.log.Error("the cluster's rules cannot be used, perhaps because this client is older; the earlier ones stay, in fallback", "revision", sent.GetRevision(), "error", err)
		// The leader may not have these, and admits whatever it does not know.
		l.mu.Lock()
		l.wallet.SetRevision(r.held.Revision, true)
		l.unlock(l.clock())
		return
	}
	if held.Revision > 0 && (set != r.set || held.Revision != r.held.Revision || held.ExpectedNodes != r.held.ExpectedNodes) {
		r.unsaved = true
	}
	r.set, r.held, r.provisional = set, held, provisional

	l.mu.Lock()
	if l.state.clients = held.Clients; sent != nil {
		l.state.revision = held.Revision
		l.wallet.SetRevision(held.Revision, provisional)
		l.announceLocked()
	}
	l.unlock(l.clock())
}

func (l *Link) parse(revision uint64, json []byte) (*rules.Set, error) {
	if l.config.Parse != nil {
		return l.config.Parse(l.config.Namespace, revision, json)
	}
	set := new(rules.Set)
	return set, set.UnmarshalJSON(json)
}

// Override makes this process alone enforce a set for a while, every rule with a
// budget of its own. A nil set ends the override.
func (l *Link) Override(set *rules.Set, ttl time.Duration) error {
	if set != nil && (ttl <= 0 || ttl > longestOverride) {
		return errors.New("an override must last more than 0 and at most 24 hours")
	}
	r := &l.rules
	r.mu.Lock()
	defer r.mu.Unlock()
	if set == nil && r.override == nil {
		return nil
	}
	if err := r.feed.Override(set); err != nil {
		return err
	}
	if r.override != nil {
		r.override.Stop()
	}
	if set == nil {
		r.override = nil
		r.overrideUntil.Store(0)
		l.log.Info("the local override has ended")
		return nil
	}
	until := l.clock() + int64(ttl)
	r.overrideUntil.Store(until)
	r.override = time.AfterFunc(ttl, func() { l.expireOverride(until) })
	l.log.Warn("a local override replaces the cluster's rules in this process", "for", ttl)
	return nil
}

func (l *Link) expireOverride(until int64) {
	r := &l.rules
	r.mu.Lock()
	defer r.mu.Unlock()
	// A later override may have replaced this one while the timer was firing.
	if r.overrideUntil.CompareAndSwap(until, 0) {
		_ = r.feed.Override(nil) // taking one away cannot fail
		r.override = nil
		l.log.Info("the local override has expired")
	}
}

func (l *Link) overrideLeft() time.Duration {
	if until := l.rules.overrideUntil.Load(); until != 0 {
		return time.Duration(max(until-l.clock(), 1))
	}
	return 0
}
