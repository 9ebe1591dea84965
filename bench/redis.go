package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/cli/load"
)

// redisServer is a Redis process, and a client of it for the benchmark's own commands.
type redisServer struct {
	server
	control rueidis.Client
}

// redis starts a Redis that neither saves nor replicates, unless the settings say so.
func (b *bench) redis(settings ...string) redisServer {
	address := freeAddresses(1)[0]
	host, port, err := net.SplitHostPort(address)
	check(err)
	args := append([]string{"--bind", host, "--port", port, "--dir", must(os.MkdirTemp(b.dir, "redis")), "--save", ""}, settings...)
	r := redisServer{server: b.listening(address, exec.Command("redis-server", args...))}
	r.control = b.rueidis(r.address, 0)
	if _, err := increx(b.ctx, r.control, "probe", 1, time.Second); err != nil && strings.Contains(err.Error(), "unknown command") {
		check(errors.New("the redis-server on the PATH has no INCREX: the benchmark needs Redis 8.8 or later"))
	}
	return r
}

// replicatedRedis starts a primary and its replica. Each has an append-only
// file, which it syncs once a second, as is Redis's default.
func (b *bench) replicatedRedis() (primary, replica redisServer) {
	primary = b.redis("--appendonly", "yes", "--repl-diskless-sync-delay", "0")
	replica = b.redis("--appendonly", "yes")
	host, port, err := net.SplitHostPort(primary.address)
	check(err)
	must(replica.do(b.ctx, "REPLICAOF", host, port))
	b.await("the replica of Redis", func() error { return replica.following(b.ctx) })
	return primary, replica
}

func (r redisServer) do(ctx context.Context, command string, args ...string) (string, error) {
	return r.control.Do(ctx, r.control.B().Arbitrary(command).Args(args...).Build()).ToString()
}

func (r redisServer) following(ctx context.Context) error {
	info, err := r.do(ctx, "INFO", "replication")
	if err == nil && !strings.Contains(info, "master_link_status:up") {
		err = fmt.Errorf("the replica at %s does not follow its primary", r.address)
	}
	return err
}

// oneConnection is the PipelineMultiplex of rueidis that puts all callers on one connection.
const oneConnection = -1

func (b *bench) rueidis(address string, multiplex int) rueidis.Client {
	client := must(rueidis.NewClient(rueidis.ClientOption{
		InitAddress: []string{address}, ForceSingleClient: true, DisableCache: true, DisableRetry: true, PipelineMultiplex: multiplex,
	}))
	b.cleanup(client.Close)
	return client
}

// increx asks Redis's own limiter, a fixed window that begins with a key's first call.
func increx(ctx context.Context, client rueidis.Client, key string, limit int, window time.Duration) (admitted bool, err error) {
	command := client.B().Increx().Key(key).Byint(1).Ubound(float64(limit)).PxMilliseconds(window.Milliseconds()).Enx().Build()
	reply, err := client.Do(ctx, command).ToArray() // the count, and what was added to it
	if err != nil {
		return false, err
	}
	if len(reply) != 2 {
		return false, fmt.Errorf("INCREX answered with %d values", len(reply))
	}
	added, err := reply[1].AsInt64()
	return added == 1, err
}

func byIncrex(client rueidis.Client, limit int, window time.Duration, key func() string) func(int) load.Ask {
	return func(int) load.Ask {
		return func() flow.Decision { return answered(increx(context.Background(), client, key(), limit, window)) }
	}
}

// native returns callers that use INCREX through rueidis: with its default
// connections, and with one. Which is faster depends on the number of callers.
func (r redisServer) native(b *bench, limit int, window time.Duration, key func() string) [2]func(int) load.Ask {
	return [2]func(int) load.Ask{
		byIncrex(b.rueidis(r.address, 0), limit, window, key),
		byIncrex(b.rueidis(r.address, oneConnection), limit, window, key),
	}
}

// scripted returns callers that use redis_rate's Lua script through go-redis:
// with its plain client, and with the auto-pipelined one.
func (r redisServer) scripted(b *bench, limit redis_rate.Limit, key func() string) (callers [2]func(int) load.Ask) {
	client := redis.NewClient(&redis.Options{Addr: r.address, PoolSize: 64})
	b.closeLater(client)
	for i, limiter := range []*redis_rate.Limiter{redis_rate.NewLimiter(client), redis_rate.NewLimiter(must(client.AutoPipeline()))} {
		callers[i] = func(int) load.Ask {
			return func() flow.Decision {
				result, err := limiter.Allow(context.Background(), key(), limit)
				return answered(err == nil && result.Allowed > 0, err)
			}
		}
	}
	return callers
}

// faster returns the better sample of two clients of Redis.
func faster(one, other sample) sample {
	requireAnswers("Redis", one)
	requireAnswers("Redis", other)
	if one.rate > other.rate {
		return one
	}
	return other
}
