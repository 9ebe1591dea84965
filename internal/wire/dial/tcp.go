package dial

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"
)

// headStart is how long one address of a name may be silent before the next is tried too.
const headStart = 100 * time.Millisecond

// TCP connects to HOST:PORT, and looks a name up anew each time. It takes whichever of
// the name's addresses answers first. Go's own dialer would give a silent address at
// least 2 s, which is all the time that an attempt has.
func TCP(ctx context.Context, address string) (net.Conn, error) {
	var dialer net.Dialer
	host, port, err := net.SplitHostPort(address)
	if _, notIP := netip.ParseAddr(host); err != nil || notIP == nil || host == "" {
		return dialer.DialContext(ctx, "tcp", address)
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return nil, err
	}
	return race(ctx, shuffled(ips), func(ctx context.Context, ip netip.Addr) (net.Conn, error) {
		return dialer.DialContext(ctx, "tcp", net.JoinHostPort(ip.Unmap().String(), port))
	})
}

// shuffled mixes the leading addresses of the family that the resolver prefers. The
// host of a frozen node still accepts connections, so it must not come first every time.
func shuffled(ips []netip.Addr) []netip.Addr {
	ips = slices.Clone(ips)
	preferred := slices.IndexFunc(ips, func(ip netip.Addr) bool { return ip.Unmap().Is4() != ips[0].Unmap().Is4() })
	if preferred < 0 {
		preferred = len(ips)
	}
	rand.Shuffle(preferred, func(i, j int) { ips[i], ips[j] = ips[j], ips[i] })
	return ips
}

// race returns the first connection that is made. It starts on each address once an
// earlier one has failed or had its head start. Its error is a refusal only if every
// address refused. ips is not empty.
func race(ctx context.Context, ips []netip.Addr, connect func(context.Context, netip.Addr) (net.Conn, error)) (net.Conn, error) {
	type attempt struct {
		conn net.Conn
		err  error
	}
	ctx, cancel := context.WithCancel(ctx)
	attempts, running := make(chan attempt), 0
	defer func() {
		cancel()
		for range running {
			if late := <-attempts; late.err == nil {
				_ = late.conn.Close()
			}
		}
	}()
	var worst error
	for len(ips) > 0 || running > 0 {
		var next <-chan time.Time
		if len(ips) > 0 {
			ip := ips[0]
			ips, next = ips[1:], time.After(headStart)
			running++
			go func() {
				conn, err := connect(ctx, ip)
				attempts <- attempt{conn, err}
			}()
		}
		select {
		case <-next:
		case a := <-attempts:
			running--
			if a.err == nil {
				return a.conn, nil
			}
			if worst == nil || errors.Is(worst, syscall.ECONNREFUSED) {
				worst = a.err
			}
		}
	}
	return nil, worst
}
