package link

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/client/wallet"
)

// longestStandInPause is between attempts to reach a stand-in that stays away.
const longestStandInPause = time.Second

// tendStandInsLocked wakes the streams to stand-ins that have something to send,
// and begins those that the wallet wants.
func (l *Link) tendStandInsLocked() {
	for peer := wallet.Leader + 1; peer < wallet.Peers; peer++ {
		switch s := l.sessions[peer]; {
		case s != nil && l.wallet.Due(peer):
			signal(s.wake)
		case !l.attending[peer] && !l.state.closed && l.life != nil && l.wallet.StandInAddress(peer) != "":
			l.attending[peer] = true
			l.workers.Go(func() { l.attend(peer) })
		}
	}
}

// attend keeps up a stream to one stand-in for as long as the wallet wants it.
func (l *Link) attend(peer wallet.Peer) {
	var last string // the stand-in of the last attempt
	var route, failures int
	for {
		l.mu.Lock()
		address := l.wallet.StandInAddress(peer)
		routes := l.routesLocked(address)
		l.attending[peer] = address != "" && !l.state.closed
		done := !l.attending[peer]
		l.mu.Unlock()
		if done {
			return
		}
		if address != last {
			last, failures = address, 0
		}

		began := time.Now()
		s, _ := l.greet(l.life, peer, routes[route%len(routes)], nil) // the log tells of the leader alone
		if s != nil && s.in.GetWelcome() != nil {
			_ = l.converse(s)
		} else if route++; s != nil {
			s.end(nil)
		}
		l.disconnect(peer, nil)
		if failures++; s != nil && time.Since(began) > longestStandInPause {
			failures = 0
		}
		// Each route gets a few quick tries, since a load balancer may pick the leader.
		pause := min(shortestPause<<min(failures/len(routes)/2, 10), longestStandInPause)
		if len(routes) == 1 && s == nil {
			pause = min(8*pause, longestStandInPause) // its own address does not answer
		}
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-l.life.Done():
		}
	}
}

// routesLocked lists the addresses by which a stand-in may be reached: its own, and
// those configured ones that are no voter's, such as a load balancer's.
func (l *Link) routesLocked(standIn string) []string {
	routes := []string{standIn}
	for _, address := range l.config.Servers {
		if l.config.Node == "" && !l.wallet.KnowsVoter(address) && !slices.Contains(routes, address) {
			routes = append(routes, address)
		}
	}
	return routes
}
