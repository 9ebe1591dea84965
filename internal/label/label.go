// Package label turns a client's address into the value of a label, the same
// way in every middleware and door, so that one client has one key.
package label

import (
	"net/netip"
	"slices"
	"strings"
)

// Address returns the value that stands for a client's address: an IPv4 address
// itself, and for IPv6 its /64, since one subscriber can use all of that.
func Address(addr netip.Addr) string {
	if addr.Is4() {
		return addr.String()
	}
	return netip.PrefixFrom(addr, 64).Masked().String()
}

// Client returns the nearest sender of a request that is not a trusted proxy.
// It reads the X-Forwarded-For lines from the right, because each proxy appends
// its peer and only what a trusted one appended can be believed. An entry that
// is no address ends the search at the proxy that wrote it.
func Client(peer netip.Addr, forwardedFor []string, trusted []netip.Prefix) netip.Addr {
	for _, line := range slices.Backward(forwardedFor) {
		for line != "" {
			if !slices.ContainsFunc(trusted, func(p netip.Prefix) bool { return p.Contains(peer) }) {
				return peer
			}
			comma := strings.LastIndexByte(line, ',')
			hop, ok := ParseAddress(strings.TrimSpace(line[comma+1:]))
			if !ok {
				return peer
			}
			peer, line = hop, line[:max(comma, 0)]
		}
	}
	return peer
}
