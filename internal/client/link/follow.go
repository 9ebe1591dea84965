package link

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/client/wallet"
	"github.com/sluice/sluice/internal/wire"
)

const (
	// The pause between searches grows with the outage, to an eighth of its length.
	shortestPause = 10 * time.Millisecond
	longestPause  = time.Second

	// redirects bounds a chain of nodes that each name another as the leader.
	redirects = 4
	// balancerRetries is for a load balancer that has yet to notice a dead node.
	balancerRetries = 8
)

var (
	errSilent   = errors.New("the node did not answer in time")
	errNoLeader = errors.New("the node knows of no leader")
)

// finder is what a link remembers about where the leader may be.
type finder struct {
	voters   []string // as the last leader listed them
	last     string   // the node that the last stream went to
	informed string   // the route to a stand-in that has named a leader since
	// hidden are leaders that could be reached only through another node.
	hidden []string
}

// balances reports an address that is no voter's, and so may lead to another node each time.
func (f *finder) balances(address string) bool {
	return len(f.voters) > 0 && !slices.Contains(f.voters, address)
}

// news is what stand-ins have said of the leader. A new leader waits only so long
// before it takes keys back, and a client that is still with the stand-in then
// doubles their limits. So a search, which spends a second on each silent node,
// begins again at the stand-in that names one.
type news struct {
	named   [wallet.Peers]string // the leader, as each last said
	route   string               // of the one whose word has yet to be followed
	restart context.CancelFunc   // ends the present search, or the pause after it
}

func (l *Link) hearOfLeaderLocked(from *session, leader string) {
	n, current := &l.news, l.sessions[wallet.Leader]
	if leader == n.named[from.peer] {
		return
	}
	n.named[from.peer] = strings.Clone(leader)
	if leader == "" || (current != nil && current.leader == leader) {
		return
	}
	if n.route = from.route; current == nil {
		n.restart()
	}
}

// follow keeps the link connected to whichever node leads.
func (l *Link) follow(life context.Context) {
	var f finder
	lostAt := time.Now()
	for life.Err() == nil {
		ctx, restart := context.WithCancel(life)
		l.mu.Lock()
		f.informed, l.news.route, l.news.restart = l.news.route, "", restart
		l.mu.Unlock()
		// A leader that ends each stream at once must not be asked in a tight loop.
		found := l.search(ctx, &f)
		rests := !found || time.Since(lostAt) < shortestPause
		if found {
			lostAt = time.Now()
		}
		if rests {
			pause := min(max(time.Since(lostAt)/8, shortestPause), longestPause)
			l.rest(ctx, pause/2+rand.N(pause/2))
		}
		restart()
	}
}

// rest pauses between searches, unless the link's own node learns of a new leader.
func (l *Link) rest(ctx context.Context, pause time.Duration) {
	step, known := pause, ""
	if l.config.Leader != nil {
		step, known = min(pause, 2*shortestPause), l.config.Leader()
	}
	for ; pause > 0; pause -= step {
		select {
		case <-time.After(step):
		case <-ctx.Done():
			return
		}
		if l.config.Leader != nil && l.config.Leader() != known {
			return
		}
	}
}

// search tries each known node until one leads to a stream, and reports, once
// that has ended, whether there was one.
func (l *Link) search(ctx context.Context, f *finder) bool {
	if found, _ := l.visit(ctx, f, l.config.Node, nil); found {
		return true
	}
	failed := map[string]bool{}
	for _, address := range l.candidates(f) {
		if f.balances(address) {
			delete(failed, address)
		}
		for hops := 0; hops < redirects && address != "" && !failed[address] && ctx.Err() == nil; hops++ {
			found, leader := l.visit(ctx, f, address, f.hidden)
			failed[address] = leader == ""
			if leader != "" {
				found, address = l.reach(ctx, f, address, leader, failed)
			}
			if found {
				return true
			}
		}
	}
	if l.config.Node == "" {
		l.disconnect(wallet.Leader, nil)
	}
	return false
}

// reach follows a node's word that another leads, through that node if the leader
// cannot be reached directly. It returns any further node that was named.
func (l *Link) reach(ctx context.Context, f *finder, via, leader string, failed map[string]bool) (found bool, next string) {
	if !failed[leader] {
		if found, next = l.visit(ctx, f, leader, nil); found || next != "" {
			return found, next
		}
		failed[leader] = true
	}
	if leader == l.config.Node {
		return false, ""
	}
	return l.visit(ctx, f, via, []string{leader})
}

// candidates lists the nodes to ask, the likeliest first.
func (l *Link) candidates(f *finder) []string {
	configured := slices.Clone(l.config.Servers)
	rand.Shuffle(len(configured), func(i, j int) { configured[i], configured[j] = configured[j], configured[i] })
	var all []string
	if l.config.Leader != nil {
		all = append(all, l.config.Leader())
		if all[0] == l.config.Node {
			return nil // it is about to serve
		}
	}
	all = append(all, f.informed)
	l.mu.Lock()
	standIns := l.wallet.Voters() // the leader keeps these up to date, and f.voters only at a welcome
	l.mu.Unlock()
	var list []string
	for _, address := range slices.Concat(all, configured, standIns, f.voters) {
		if address != "" && address != l.config.Node && !slices.Contains(list, address) && !slices.Contains(f.hidden, address) {
			list = append(list, address)
		}
	}
	// The voter whose stream just ended is the least likely. A load balancer is as good as before.
	if i := slices.Index(list, f.last); i >= 0 && !slices.Contains(all, f.last) && !f.balances(f.last) {
		list = append(slices.Delete(list, i, i+1), f.last)
	}
	if i := slices.Index(list, f.informed); i >= 0 && f.balances(f.informed) {
		list = slices.Insert(list, i, slices.Repeat([]string{f.informed}, balancerRetries)...)
	}
	for _, address := range f.hidden {
		if address != l.config.Node && slices.Contains(configured, address) {
			list = append(list, address)
		}
	}
	return list
}

// visit greets one node. If it leads or relays, visit returns when the stream has
// ended; otherwise it returns the leader that the node named.
func (l *Link) visit(ctx context.Context, f *finder, address string, relayTo []string) (found bool, leader string) {
	if address != l.config.Node {
		l.stagger(ctx)
	}
	s, err := l.greet(ctx, wallet.Leader, address, relayTo)
	if s == nil {
		if err != nil && ctx.Err() == nil {
			l.fail(err)
		}
		return false, ""
	}
	defer s.end(nil)
	welcome, leader := s.in.GetWelcome(), strings.Clone(s.in.GetRedirect().GetLeader())
	if welcome == nil {
		l.mu.Lock()
		if standIns := s.in.GetStandIns().GetAddresses(); len(standIns) > 0 {
			l.wallet.OfferStandIns(standIns, false)
		}
		if leader == "" {
			l.lastErr = fmt.Errorf("%s: %w", address, errNoLeader)
		}
		l.unlock(l.clock())
		if first := s.in.GetRules(); first != nil {
			l.applyRules(wire.Keep(first), nil)
		}
		return false, leader
	}

	f.last, f.voters = address, wire.Keep(welcome).GetNodes()
	f.hidden = slices.DeleteFunc(f.hidden, func(hidden string) bool { return hidden == address })
	if leader == "" {
		leader = address
	} else if !slices.Contains(f.hidden, leader) {
		f.hidden = append(f.hidden[max(0, len(f.hidden)-redirects):], leader)
	}
	s.leader = leader
	l.disconnect(wallet.Leader, fmt.Errorf("%s: %w", address, l.converse(s)))
	return true, ""
}

func (l *Link) stagger(ctx context.Context) {
	l.mu.Lock()
	span := time.Duration(l.wallet.Stagger())
	l.mu.Unlock()
	if span > 0 {
		select {
		case <-time.After(rand.N(span)):
		case <-ctx.Done():
		}
	}
}

func (l *Link) fail(err error) {
	l.mu.Lock()
	l.lastErr = err
	l.mu.Unlock()
}
