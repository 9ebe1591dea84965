package tokenserver

import "github.com/sluice/sluice/internal/host"

// readsFormat returns nil if every member reads a format, and otherwise an error that
// names those that do not. It waits for nothing, and changes nothing.
func (n *Node) readsFormat(format int) error { return host.InsideOf(n.cluster).ReadsFormat(format) }
