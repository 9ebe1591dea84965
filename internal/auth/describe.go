package auth

import (
	"context"
	"slices"
)

// Describe returns the caller's role, and the namespaces to which it is
// limited: none if it holds in the whole cluster.
func Describe(ctx context.Context) (Role, []string) {
	c := callerOf(ctx)
	return c.role, slices.Clone(c.namespaces)
}
