package tokenserver

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/host"
	"github.com/sluice/sluice/internal/server/grant"
	"github.com/sluice/sluice/internal/wire"
)

// readsFormat returns nil if every member reads a format, and otherwise an error that
// names those that do not. It waits for nothing, and changes nothing.
func (n *Node) readsFormat(format int) error { return host.InsideOf(n.cluster).ReadsFormat(format) }

// tooOldFor names what a namespace's rules use that a client's version lacks.
func (n *Node) tooOldFor(namespace string, client grant.Client) []string {
	if !client.Connected || client.RulesFormat >= wire.RulesFormat {
		return nil
	}
	return n.publisher.current.Load().namespaces[namespace].newFeatures
}

// nameOldClients gives the cause beside each lagging client that is too old for the
// rules. It also adds those that have confirmed rules which they misread.
func (n *Node) nameOldClients(namespace string, lagging []string) []string {
	if len(n.publisher.current.Load().namespaces[namespace].newFeatures) == 0 {
		return lagging
	}
	for _, client := range n.grant.Clients(namespace) {
		if lacks := n.tooOldFor(namespace, client); len(lacks) > 0 {
			if i := slices.Index(lagging, client.Name); i >= 0 {
				lagging = slices.Delete(lagging, i, i+1)
			}
			lagging = append(lagging, fmt.Sprintf("%s (too old for %s)", client.Name, strings.Join(lacks, ", ")))
		}
	}
	return lagging
}
