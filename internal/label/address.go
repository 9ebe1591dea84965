package label

import (
	"net/netip"
	"strings"
)

// ParseAddress reads an IP address with or without a port. An IPv4 address that
// is written as IPv6, mapped or behind NAT64's well-known prefix, comes back as IPv4.
func ParseAddress(text string) (netip.Addr, bool) {
	p, ok := parseValue(text)
	return p.Addr(), ok && p.IsSingleIP()
}

// ParseRange reads an address or a range as a rule writes it, with no port.
// An address is the range that holds it alone.
func ParseRange(text string) (netip.Prefix, bool) {
	if !mayBeAddress(text) {
		return netip.Prefix{}, false
	}
	if strings.Contains(text, "/") {
		p, err := netip.ParsePrefix(text)
		return plain(p), err == nil
	}
	if inner, ok := strings.CutPrefix(text, "["); ok {
		text = strings.TrimSuffix(inner, "]")
	}
	addr, err := netip.ParseAddr(text)
	return plain(netip.PrefixFrom(addr, addr.BitLen())), err == nil
}

// parseValue reads the value of a label: what ParseRange does, or an address with a port.
func parseValue(text string) (netip.Prefix, bool) { return ParseRange(withoutPort(text)) }

func withoutPort(text string) string {
	colon := strings.LastIndexByte(text, ':')
	if colon <= 0 || colon == len(text)-1 {
		return text
	}
	host, port := text[:colon], text[colon+1:]
	hasPort := strings.HasSuffix(host, "]") || !strings.Contains(host, ":")
	if hasPort && !strings.ContainsFunc(port, func(r rune) bool { return r < '0' || r > '9' }) {
		return host
	}
	return text
}

// mayBeAddress tells most other text from an address without allocating, which
// netip does for each error.
func mayBeAddress(text string) bool {
	var dots, colons int
	for i := range len(text) {
		switch b := text[i]; {
		case b == '.':
			dots++
		case b == ':':
			colons++
		case b == '%': // a zone follows
			return colons >= 2
		case '0' <= b && b <= '9', 'a' <= b|0x20 && b|0x20 <= 'f', b == '/', b == '[', b == ']':
		default:
			return false
		}
	}
	return colons >= 2 || dots == 3 && colons == 0
}

// plain masks p, and turns a range within ::ffff:0:0/96 or 64:ff9b::/96 into the
// IPv4 range that it stands for.
func plain(p netip.Prefix) netip.Prefix {
	const embedded = 96
	if p.Bits() >= embedded {
		bytes := p.Addr().As16()
		if p.Addr().Is4In6() || [12]byte(bytes[:12]) == [12]byte{0, 0x64, 0xff, 0x9b} {
			p = netip.PrefixFrom(netip.AddrFrom4([4]byte(bytes[12:])), p.Bits()-embedded)
		}
	}
	return p.Masked()
}

// RangeText returns the one spelling of a range. An address has no "/".
func RangeText(p netip.Prefix) string {
	if p.IsSingleIP() {
		return p.Addr().String()
	}
	return p.String()
}
