package label

import (
	"net/netip"
	"testing"
)

func TestClient(t *testing.T) {
	trusted := []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}
	for _, c := range []struct {
		name, peer string
		forwarded  []string
		want       string
	}{
		{"no header", "10.0.0.1:1", nil, "10.0.0.1"},
		{"untrusted peer", "192.0.2.1:1", []string{"198.51.100.1"}, "192.0.2.1"},
		{"forged prefix", "10.0.0.1:1", []string{"203.0.113.9, 198.51.100.1"}, "198.51.100.1"},
		{"forged trusted hop", "10.0.0.1:1", []string{"203.0.113.9, 10.0.0.7, 198.51.100.1"}, "198.51.100.1"},
		{"two proxies on two lines", "10.0.0.1:1", []string{"203.0.113.9", "198.51.100.1,10.0.0.2"}, "198.51.100.1"},
		{"only proxies", "10.0.0.1:1", []string{"10.0.0.3, 10.0.0.2"}, "10.0.0.3"},
		{"not an address", "10.0.0.1:1", []string{"198.51.100.1, unknown"}, "10.0.0.1"},
		{"with a port", "10.0.0.1:1", []string{"198.51.100.1:4711"}, "198.51.100.1"},
		{"mapped peer", "[::ffff:10.0.0.1]:1", []string{"::ffff:198.51.100.1"}, "198.51.100.1"},
		{"IPv6", "10.0.0.1:1", []string{"[2001:DB8:0:1:2:3:4:5]:80"}, "2001:db8:0:1:2:3:4:5"},
		{"zone", "[fe80::1%eth0]:1", nil, "fe80::1"},
		{"NAT64", "[64:ff9b::192.0.2.1]:1", nil, "192.0.2.1"},
		{"no address", "@", []string{"198.51.100.1"}, ""},
	} {
		if got := Client(c.peer, c.forwarded, trusted); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}
