package httpflow

import (
	"context"
	"net/http"

	"github.com/sluice/sluice/internal/admitted"
)

// Costs gives each request its [flow.Request.Costs], such as an estimate of its
// tokens, and lets [Settle] replace them. With a nil function a request has no
// estimate: it needs something left, and is charged when it is settled.
func Costs(estimate func(*http.Request) map[string]int64) Option {
	if estimate == nil {
		estimate = func(*http.Request) map[string]int64 { return nil }
	}
	return func(c *config) { c.costs = estimate }
}

// Limits gives each request its [flow.Request.Limits]: counts by rule name, such
// as those that a customer has negotiated.
func Limits(limits func(*http.Request) map[string]int64) Option {
	return func(c *config) { c.limits = limits }
}

// Settle records a request's true costs, as [flow.Decision.Settle] does. A handler
// passes its request's context, also after it has returned. The caller of a
// [Transport] passes that of the response's Request. It fails unless the
// middleware has the option [Costs].
func Settle(ctx context.Context, costs map[string]int64) error { return admitted.Settle(ctx, costs) }
