package main

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"time"

	sentinel "github.com/alibaba/sentinel-golang/api"
	sentinelconfig "github.com/alibaba/sentinel-golang/core/config"
	sentinelflow "github.com/alibaba/sentinel-golang/core/flow"
	sentinellog "github.com/alibaba/sentinel-golang/logging"
	"github.com/go-redis/redis_rate/v10"
	"github.com/gubernator-io/gubernator/v2"
	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/cli/load"
)

// allowing is the loop of an x/time/rate limiter with a second's burst.
func allowing(perSecond int, admitted bool) loop {
	limiter := rate.NewLimiter(rate.Limit(perSecond), perSecond)
	return func(n int) (intended int) {
		for range n {
			if limiter.Allow() == admitted {
				intended++
			}
		}
		return intended
	}
}

// loadSentinel gives sentinel-golang, whose rules are global, one for each
// resource. Its log and system collectors are off, as they would only slow it.
func (b *bench) loadSentinel(perSecond int, resources ...string) {
	sentinellog.ResetGlobalLoggerLevel(sentinellog.ErrorLevel)
	config := sentinelconfig.NewDefaultConfig()
	config.Sentinel.Log.Logger = sentinellog.NewConsoleLogger()
	config.Sentinel.Log.Metric.FlushIntervalSec = 0
	config.Sentinel.Stat.System = sentinelconfig.SystemStatConfig{CollectIntervalMs: uint32(time.Hour.Milliseconds())}
	check(sentinel.InitWithConfig(config))
	all := make([]*sentinelflow.Rule, len(resources))
	for i, resource := range resources {
		all[i] = &sentinelflow.Rule{Resource: resource, Threshold: float64(perSecond), StatIntervalInMs: 1000}
	}
	must(sentinelflow.LoadRules(all))
	b.cleanup(func() { check(sentinelflow.ClearRules()) })
}

func entering(resource string, admitted bool) loop {
	return func(n int) (intended int) {
		for range n {
			entry, blocked := sentinel.Entry(resource)
			if blocked == nil {
				entry.Exit()
			}
			if (blocked == nil) == admitted {
				intended++
			}
		}
		return intended
	}
}

// redisPeer is redis_rate on a Redis that neither saves nor replicates.
type redisPeer struct{ plain, pipelined *redis_rate.Limiter }

func (b *bench) redis() redisPeer {
	address := freeAddresses(1)[0]
	host, port, err := net.SplitHostPort(address)
	check(err)
	b.listening(address, exec.Command("redis-server", "--bind", host, "--port", port, "--save", "", "--appendonly", "no"))
	client := redis.NewClient(&redis.Options{Addr: address, PoolSize: 64})
	b.closeLater(client)
	return redisPeer{redis_rate.NewLimiter(client), redis_rate.NewLimiter(must(client.AutoPipeline()))}
}

// turns returns one for the plain client and one for the auto-pipelined.
func (p redisPeer) turns(b *bench, callers int, limit redis_rate.Limit, key func() string) (plain, pipelined func() sample) {
	turn := func(limiter *redis_rate.Limiter) func() sample {
		return b.crowd(callers, func(int) load.Ask {
			return func() flow.Decision {
				result, err := limiter.Allow(context.Background(), key(), limit)
				return answered(err == nil && result.Allowed > 0, err)
			}
		})
	}
	return turn(p.plain), turn(p.pipelined)
}

// bestRedis returns the faster client's sample, and its name.
func bestRedis(plain, pipelined sample) (sample, string) {
	requireAnswers("Redis", plain)
	requireAnswers("auto-pipelined Redis", pipelined)
	if plain.rate > pipelined.rate {
		return plain, fmt.Sprintf("Redis %s/s", figure(plain.rate))
	}
	return pipelined, fmt.Sprintf("Redis, auto-pipelined, %s/s", figure(pipelined.rate))
}

// serveGubernator starts one peer that owns every key, with no discovery and no tracing.
func serveGubernator(ctx context.Context, grpcAddress, httpAddress string) {
	daemon := must(gubernator.SpawnDaemon(ctx, gubernator.DaemonConfig{
		GRPCListenAddress: grpcAddress, HTTPListenAddress: httpAddress, AdvertiseAddress: grpcAddress, PeerDiscoveryType: "none",
	}))
	daemon.SetPeers([]gubernator.PeerInfo{{GRPCAddress: grpcAddress, IsOwner: true}})
}

// gubernator returns callers that make one call for each decision, as its client does.
func (b *bench) gubernator(perSecond int64, key func() string) func(int) load.Ask {
	client := gubernator.NewV1Client(b.dial(b.serving("gubernator").address))
	ask := func() (bool, error) {
		response, err := client.GetRateLimits(context.Background(), &gubernator.GetRateLimitsReq{Requests: []*gubernator.RateLimitReq{{
			Name: "login", UniqueKey: key(), Hits: 1, Limit: perSecond, Duration: gubernator.Second, Algorithm: gubernator.Algorithm_TOKEN_BUCKET,
		}}})
		if err != nil {
			return false, err
		}
		if text := response.Responses[0].Error; text != "" {
			return false, fmt.Errorf("gubernator: %s", text)
		}
		return response.Responses[0].Status == gubernator.Status_UNDER_LIMIT, nil
	}
	b.await("Gubernator", func() error { _, err := ask(); return err })
	return func(int) load.Ask { return func() flow.Decision { return answered(ask()) } }
}
