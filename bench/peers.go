package main

import (
	"time"

	sentinel "github.com/alibaba/sentinel-golang/api"
	sentinelconfig "github.com/alibaba/sentinel-golang/core/config"
	sentinelflow "github.com/alibaba/sentinel-golang/core/flow"
	sentinellog "github.com/alibaba/sentinel-golang/logging"
	"golang.org/x/time/rate"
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
