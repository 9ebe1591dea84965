// Package metrics serves a node's /metrics from a registry of its own, so that
// several nodes, and the application around an embedded one, do not collide.
package metrics

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/server/door/ticket"
	"github.com/sluice/sluice/internal/server/fleet"
)

const (
	// namespaceLabel is not "namespace", which Kubernetes set-ups give to every target.
	namespaceLabel = "sluice_namespace"
	maxScrapes     = 8
)

// Config says where the figures come from. All fields are required.
type Config struct {
	Fleet *fleet.Service
	// Controllers returns the node's own controllers by namespace.
	Controllers func() map[string]*flow.Controller
	// Tickets describes the tickets that the node has issued, by namespace.
	Tickets func() map[string]ticket.Counts
}

// Handler serves the metrics to viewers of the whole cluster.
func Handler(cfg Config) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		snapshots(cfg.Fleet.Snapshot),
		&controllers{list: cfg.Controllers},
		newTickets(cfg.Tickets),
	)
	serve := promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := auth.Require(r.Context(), auth.RoleViewer, ""); err != nil {
			auth.HTTPError(w, err)
			return
		}
		serve.ServeHTTP(w, r)
	})
}
