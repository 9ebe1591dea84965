package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/gubernator-io/gubernator/v2"
)

// serveGubernator runs one peer, with no tracing. In place of discovery it reads
// lists of peers from its standard input, and repeats each once it is in force.
func serveGubernator(ctx context.Context, grpcAddress, httpAddress string) {
	daemon := must(gubernator.SpawnDaemon(ctx, gubernator.DaemonConfig{
		GRPCListenAddress: grpcAddress, HTTPListenAddress: httpAddress, AdvertiseAddress: grpcAddress, PeerDiscoveryType: "none",
	}))
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for addresses := []string(nil); in.Decode(&addresses) == nil; {
		var peers []gubernator.PeerInfo
		for _, address := range addresses {
			peers = append(peers, gubernator.PeerInfo{GRPCAddress: address})
		}
		daemon.SetPeers(peers)
		check(out.Encode(addresses))
	}
}

type gubernatorPeer struct {
	child
	client gubernator.V1Client
}

// gubernator starts peers that know each other.
func (b *bench) gubernator(size int) []gubernatorPeer {
	peers := make([]gubernatorPeer, size)
	for i := range peers {
		addresses := freeAddresses(2)
		peers[i].child = b.converse(self("gubernator", addresses...))
		peers[i].address = addresses[0]
		b.awaitPort(peers[i].server)
		peers[i].client = gubernator.NewV1Client(b.dial(addresses[0]))
	}
	introduce(peers)
	for _, peer := range peers {
		b.await("Gubernator", func() error { _, _, err := peer.ask(b.ctx, "probe", 1, time.Second); return err })
	}
	return peers
}

// introduce tells the peers that they are the whole cluster, as discovery would.
func introduce(peers []gubernatorPeer) {
	var addresses []string
	for _, peer := range peers {
		addresses = append(addresses, peer.address)
	}
	for _, peer := range peers {
		check(peer.in.Encode(addresses))
		check(peer.out.Decode(new([]string)))
	}
}

// ask makes one call for one decision, as Gubernator's client does. The owner is
// empty if this peer owns the key.
func (p gubernatorPeer) ask(ctx context.Context, key string, limit int, window time.Duration) (admitted bool, owner string, err error) {
	response, err := p.client.GetRateLimits(ctx, &gubernator.GetRateLimitsReq{Requests: []*gubernator.RateLimitReq{{
		Name: "login", UniqueKey: key, Hits: 1, Limit: int64(limit), Duration: window.Milliseconds(), Algorithm: gubernator.Algorithm_TOKEN_BUCKET,
	}}})
	if err != nil {
		return false, "", err
	}
	answer := response.Responses[0]
	if answer.Error != "" {
		return false, "", fmt.Errorf("gubernator: %s", answer.Error)
	}
	return answer.Status == gubernator.Status_UNDER_LIMIT, answer.Metadata["owner"], nil
}
