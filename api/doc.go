// Package api is the Go code generated from Sluice's gRPC services, whose
// .proto files are in api/sluice/v1. Limiter decides requests for callers in
// any language, Admin changes rules and members, and Fleet reports traffic.
//
// The messages stay compatible on the wire. A Go program seldom needs them:
// packages tokenclient and admin add failover, credentials and plain Go types.
package api
