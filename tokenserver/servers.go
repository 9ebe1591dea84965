package tokenserver

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/host"
	"github.com/sluice/sluice/internal/server/console"
	"github.com/sluice/sluice/internal/server/door/envoydoor"
	"github.com/sluice/sluice/internal/server/door/grpcdoor"
	"github.com/sluice/sluice/internal/server/door/httpdoor"
	"github.com/sluice/sluice/internal/server/door/sentineldoor"
	"github.com/sluice/sluice/internal/server/metrics"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/internal/wire/dial"
)

const (
	// maxStreams is for one connection, which may relay a node's worth of clients.
	maxStreams     = 10_000
	maxHeaderBytes = 64 << 10
	// streamWorkers spare a unary call the growing of a new goroutine's stack.
	streamWorkers = 32

	headerTimeout = 10 * time.Second
	readTimeout   = time.Minute
	writeTimeout  = 2 * time.Minute
	idleTimeout   = 5 * time.Minute
	// finishTimeout is how long Close lets HTTP requests finish.
	finishTimeout = 500 * time.Millisecond
)

// servers speak the protocols of the node's port.
type servers struct {
	port     *host.Inside
	grpc     *grpc.Server
	health   *health.Server
	http     *http.Server
	tokens   *wire.Server
	sentinel *sentineldoor.Server // nil unless configured

	draining atomic.Bool // the node is about to close
	running  sync.WaitGroup
}

func newServers(n *Node, guard *auth.Guard) *servers {
	s := &servers{port: host.InsideOf(n.cluster), health: health.NewServer(), tokens: wire.NewServer(n.grant.Exchange)}
	envoy := envoydoor.New(doors{n}, n.config.EnvoyHeaders)
	s.http = newHTTPServer(n, guard, s.tokens, envoy)
	s.http.Handler = s.partingWhileDraining(s.http.Handler)
	s.grpc = grpc.NewServer(append(guard.ServerOptions(),
		grpc.Creds(s.port.Credentials),
		grpc.MaxRecvMsgSize(dial.MaxMessage),
		grpc.MaxConcurrentStreams(maxStreams),
		grpc.MaxHeaderListSize(maxHeaderBytes),
		grpc.StaticStreamWindowSize(dial.StreamWindow),
		grpc.StaticConnWindowSize(dial.ConnWindow),
		grpc.NumStreamWorkers(streamWorkers),
		grpc.ConnectionTimeout(headerTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: idleTimeout, Time: 3 * dial.PingEvery, Timeout: dial.PingEvery}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: dial.PingEvery / 2, PermitWithoutStream: true}),
		grpc.WaitForHandlers(true),
	)...)
	wire.RegisterTokensServer(s.grpc, s.tokens)
	api.RegisterAdminServer(s.grpc, n.control)
	api.RegisterFleetServer(s.grpc, n.fleet)
	api.RegisterKeysServer(s.grpc, n.keys)
	grpcdoor.Register(s.grpc, n.limiter)
	envoy.Register(s.grpc)
	auth.RegisterHealth(s.grpc, s.health)
	reflection.Register(s.grpc)
	s.setServing(false)
	s.health.SetServingStatus(envoydoor.HealthName, grpc_health_v1.HealthCheckResponse_NOT_SERVING)
	if n.config.Sentinel {
		s.sentinel = sentineldoor.NewServer(doors{n}, n.log)
	}
	return s
}

func newHTTPServer(n *Node, guard *auth.Guard, tokens *wire.Server, envoy *envoydoor.Service) *http.Server {
	mux := http.NewServeMux()
	n.control.Mount(mux)
	n.fleet.Mount(mux)
	httpdoor.Mount(mux, n.limiter)
	envoy.Mount(mux)
	console.Mount(mux)
	mountTokenStream(mux, tokens, guard)
	mux.Handle("GET /metrics", metrics.Handler(metrics.Config{Fleet: n.fleet, Controllers: n.controllers, Tickets: n.limiter.Tickets}))
	return &http.Server{
		Handler: guard.Middleware(mux), MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
		ErrorLog: slog.NewLogLogger(n.log.Handler(), slog.LevelWarn),
	}
}

// partingWhileDraining has each caller close its connection after the answer. A proxy
// keeps its open connections to a node that has been taken out, and a request fails if
// it is sent just as the node closes one. gRPC has a safe way of its own to part.
func (s *servers) partingWhileDraining(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.draining.Load() {
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, r)
	})
}

// start ignores why a server ends. That is always its listener closing, and
// the cluster reports a port that failed.
func (s *servers) start() {
	s.running.Go(func() { _ = s.grpc.Serve(s.port.GRPC) })
	s.running.Go(func() { _ = s.http.Serve(s.port.HTTP) })
	if s.sentinel != nil {
		s.running.Go(func() { _ = s.sentinel.Serve(s.port.Sentinel) })
	}
}

func (s *servers) setServing(ready bool) {
	status := grpc_health_v1.HealthCheckResponse_NOT_SERVING
	if ready {
		status = grpc_health_v1.HealthCheckResponse_SERVING
	}
	s.health.SetServingStatus("", status)
	// A node that has had rules limits by their fallback while there is no leader. Were
	// all nodes unhealthy then, Envoy would ask the dead ones too, and admit those calls.
	if ready || s.draining.Load() {
		s.health.SetServingStatus(envoydoor.HealthName, status)
	}
}

// refuseNew sends new calls elsewhere. Token streams stay open.
func (s *servers) refuseNew() {
	s.health.Shutdown()
	s.running.Go(s.grpc.GracefulStop)
	if s.sentinel != nil {
		s.sentinel.Close()
	}
	ctx, cancel := context.WithTimeout(context.Background(), finishTimeout)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close()
	}
}

func (s *servers) stop() {
	s.grpc.Stop()
	s.tokens.Close()
	s.running.Wait()
}
