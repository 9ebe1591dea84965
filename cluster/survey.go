package cluster

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/cluster/internal/peer"
	"github.com/sluice/sluice/cluster/internal/roster"
)

// survey calls the peers and every other address known. byDNS says that only DNS
// vouches for the list of peers being whole.
func (f *follower) survey(ctx context.Context, cluster string) (seen []roster.Sighting, byDNS bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var (
		calls sync.WaitGroup
		mu    sync.Mutex
		heard []string
	)
	call := func(to peer.Target, listed bool) roster.Sighting {
		reply, err := f.network.Call(ctx, to, peer.Request{Op: peer.OpStatus})
		if reply.From.ID == "" {
			return roster.Sighting{Listed: listed, Err: err}
		}
		if cluster != "" && reply.From.Cluster == cluster && reply.Leader == reply.From.Address {
			cancel() // the leader itself: no need to wait for the silent
		}
		mu.Lock()
		defer mu.Unlock()
		heard = append(heard, reply.Known...)
		return roster.Sighting{
			Listed: listed, ID: reply.From.ID, Address: reply.From.Address, Cluster: reply.From.Cluster, Leader: reply.Leader,
		}
	}
	add := func(sightings []roster.Sighting, discovered bool) {
		mu.Lock()
		defer mu.Unlock()
		seen, byDNS = append(seen, sightings...), byDNS || discovered
	}
	for _, address := range f.cfg.Peers {
		calls.Go(func() { add(f.surveyPeer(ctx, address, call)) })
	}
	others := f.heard
	for _, s := range f.servers() {
		others = append(others, f.network.Book.Address(s.Address))
	}
	for _, address := range distinct(others) {
		if address != f.address && !slices.Contains(f.cfg.Peers, address) {
			calls.Go(func() { add([]roster.Sighting{call(peer.Target{Address: address}, false)}, false) })
		}
	}
	calls.Wait()
	if f.heard = nil; cluster != "" {
		f.heard = distinct(heard)
	}
	return seen, byDNS
}

func distinct(addresses []string) []string {
	slices.Sort(addresses)
	addresses = slices.Compact(addresses)
	return addresses[:min(len(addresses), 2*roster.MaxMembers)]
}

// surveyPeer calls every address of one entry of Peers.
func (f *follower) surveyPeer(ctx context.Context, address string, call func(peer.Target, bool) roster.Sighting) (seen []roster.Sighting, byDNS bool) {
	host, port, _ := net.SplitHostPort(address)
	if _, err := netip.ParseAddr(host); err == nil || host == "localhost" {
		return []roster.Sighting{call(peer.Target{Address: address}, true)}, false
	}
	lookup, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	ips, err := f.cfg.lookupHost(lookup, host)
	if err == nil && len(ips) == 0 {
		err = fmt.Errorf("%s has no address", host)
	}
	if err != nil {
		return []roster.Sighting{{Listed: true, Err: err}}, false
	}
	ips = distinct(slices.Clone(ips))
	seen = make([]roster.Sighting, len(ips))
	var calls sync.WaitGroup
	for i, ip := range ips {
		calls.Go(func() { seen[i] = call(peer.Target{Address: net.JoinHostPort(ip, port), Host: host}, true) })
	}
	calls.Wait()
	return roster.OneName(seen, len(f.cfg.Peers) == 1)
}
