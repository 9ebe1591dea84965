// Package label says what the value of a label means: which addresses and
// patterns it matches, and which key it makes. Every middleware and door goes
// through it, so that one client has one key.
package label

import (
	"net/netip"
	"slices"
	"strings"
)

// The labels whose names have a meaning.
const (
	Resource = "resource" // stands for the request's resource
	IP       = "ip"       // the client's address
)

// Client returns the address of the nearest sender of a request that is not a
// trusted proxy, or "" if the peer has no IP address. It reads the
// X-Forwarded-For lines from the right, because each proxy appends its peer and
// only what a trusted one appended can be believed. An entry that is no address
// ends the search at the proxy that wrote it.
func Client(peer string, forwardedFor []string, trusted []netip.Prefix) string {
	sender, ok := ParseAddress(peer)
	if !ok {
		return ""
	}
	for _, line := range slices.Backward(forwardedFor) {
		for line != "" {
			if !slices.ContainsFunc(trusted, func(p netip.Prefix) bool { return plain(p).Contains(sender) }) {
				return sender.String()
			}
			comma := strings.LastIndexByte(line, ',')
			hop, ok := ParseAddress(strings.TrimSpace(line[comma+1:]))
			if !ok {
				return sender.String()
			}
			sender, line = hop, line[:max(comma, 0)]
		}
	}
	return sender.String()
}
