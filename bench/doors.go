package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/cli/load"
)

const doorCallers = 32

// door makes one request for a caller, and returns an error unless it was admitted.
type door func(caller int) error

// doors measures each door of a follower, on a rule that admits everything.
func (b *bench) doors() {
	nodes := b.cluster(3, "--sentinel")
	client := b.admin(nodes[0].address)
	must(client.Push(b.ctx, parse("rules: [{resource: r, limit: %d/s, flow_id: 1}]", unreached), admin.Change{}))
	follower := nodes[0]
	if must(client.Status(b.ctx)).Leader == follower.address {
		follower = nodes[1]
	}
	names := []string{"HTTP acquire", "forward auth", "gRPC acquire", "Envoy", "Sentinel"}
	var turns []func() sample
	for i, d := range []door{
		b.httpDoor(http.MethodPost, follower.address+"/v1/acquire", `{"resource":"r"}`),
		b.httpDoor(http.MethodGet, follower.address+"/v1/forward-auth?resource=r", ""),
		b.grpcDoor(follower.address), b.envoyDoor(follower.address), b.sentinelDoor(follower.address),
	} {
		b.await(names[i], func() error { return d(0) })
		turn := b.crowd(doorCallers, func(caller int) load.Ask {
			return func() flow.Decision { return answered(true, d(caller)) }
		})
		turns = append(turns, func() sample {
			// Not every protocol tells the source, so the node's own counts do.
			const byRule, byFallback = "sluice_rule_admitted_total", "sluice_rule_fallback_total"
			admitted, fallback := follower.metric(byRule), follower.metric(byFallback)
			s := turn()
			requireAnswers(names[i], s)
			if follower.metric(byRule)-admitted < 0.99*(s.all-s.stray) {
				check(fmt.Errorf("the rule did not count the requests at the %s door", names[i]))
			}
			s.stray = follower.metric(byFallback) - fallback
			s.rate *= 1 - s.stray/s.all
			return s
		})
	}
	b.table("Door", "Decisions a second", "p99", "By fallback")
	for i, s := range b.interleave(turns...) {
		b.row(names[i], figure(s.rate), span(s.p99), percent(s.stray, s.all))
	}
	if must(client.Status(b.ctx)).Leader == follower.address {
		check(errors.New("the follower became the leader"))
	}
}

func admittedIf(ok bool, err error) error {
	if err == nil && !ok {
		return flow.ErrRefused
	}
	return err
}

func (b *bench) httpDoor(method, url, body string) door {
	transport := &http.Transport{MaxIdleConnsPerHost: doorCallers}
	b.cleanup(transport.CloseIdleConnections)
	return func(int) error {
		request := must(http.NewRequest(method, "http://"+url, strings.NewReader(body)))
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("X-Forwarded-For", "127.0.0.1")
		response, err := transport.RoundTrip(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		_, err = io.Copy(io.Discard, response.Body)
		return admittedIf(response.StatusCode/100 == 2, err)
	}
}

func (b *bench) grpcDoor(address string) door {
	client := api.NewLimiterClient(b.dial(address))
	return func(int) error {
		response, err := client.Acquire(context.Background(), &api.AcquireRequest{Resource: "r"})
		return admittedIf(response.GetAllowed(), err)
	}
}

func (b *bench) envoyDoor(address string) door {
	client := rlsv3.NewRateLimitServiceClient(b.dial(address))
	request := &rlsv3.RateLimitRequest{Domain: "default", Descriptors: []*commonv3.RateLimitDescriptor{{
		Entries: []*commonv3.RateLimitDescriptor_Entry{{Key: "resource", Value: "r"}},
	}}}
	return func(int) error {
		response, err := client.ShouldRateLimit(context.Background(), request)
		return admittedIf(response.GetOverallCode() == rlsv3.RateLimitResponse_OK, err)
	}
}

// sentinelDoor gives each caller its own connection, with one request in flight.
func (b *bench) sentinelDoor(address string) door {
	// Length, request id, type 1 (flow), flow id, count, no priority.
	request := binary.BigEndian.AppendUint64([]byte{0, 18, 0, 0, 0, 1, 1}, 1)
	request = append(request, 0, 0, 0, 1, 0)
	conns, readers := make([]net.Conn, doorCallers), make([]*bufio.Reader, doorCallers)
	for i := range conns {
		conns[i] = must(net.Dial("tcp", address))
		readers[i] = bufio.NewReader(conns[i])
		b.closeLater(conns[i])
	}
	return func(caller int) error {
		const statusAt, statusOK = 7, 0
		var response [16]byte
		_, err := conns[caller].Write(request)
		if err == nil {
			_, err = io.ReadFull(readers[caller], response[:])
		}
		return admittedIf(response[statusAt] == statusOK, err)
	}
}
