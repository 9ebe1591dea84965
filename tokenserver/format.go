package tokenserver

import "github.com/sluice/sluice/internal/host"

// readsFormat returns nil if every member reads a format, and otherwise an error that
// names those that do not. It waits for nothing. Call it only for something that needs
// the format: once it has succeeded on the leader, it succeeds for good on every node
// that the leader reaches, and versions that read less can no longer join.
func (n *Node) readsFormat(format int) error { return host.InsideOf(n.cluster).UseFormat(format) }
