package dial

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strconv"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// The last byte of a made-up address says how it behaves.
const (
	answers = iota
	silent
	refuses
)

func TestASilentAddressDoesNotHideTheRest(t *testing.T) {
	for name, c := range map[string]struct {
		hosts []byte
		after time.Duration
		err   error
	}{
		"first answers": {[]byte{answers, silent}, 0, nil},
		"two silent":    {[]byte{silent, silent, answers}, 2 * headStart, nil},
		"one refuses":   {[]byte{refuses, answers}, 0, nil},
		"all refuse":    {[]byte{refuses, refuses}, 0, syscall.ECONNREFUSED},
		"one may be up": {[]byte{refuses, silent}, 2 * time.Second, context.DeadlineExceeded},
		"all silent":    {[]byte{silent, silent}, 2 * time.Second, context.DeadlineExceeded},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
				defer cancel()
				var ips []netip.Addr
				for _, host := range c.hosts {
					ips = append(ips, netip.AddrFrom4([4]byte{127, 0, 0, host}))
				}
				began := time.Now()
				conn, err := race(ctx, ips, func(ctx context.Context, ip netip.Addr) (net.Conn, error) {
					switch ip.As4()[3] {
					case silent:
						<-ctx.Done()
						return nil, ctx.Err()
					case refuses:
						return nil, syscall.ECONNREFUSED
					}
					near, _ := net.Pipe()
					return near, nil
				})
				if !errors.Is(err, c.err) || (conn == nil) == (err == nil) || time.Since(began) != c.after {
					t.Fatalf("got %v, %v after %v", conn, err, time.Since(began))
				}
			})
		})
	}
}

func TestEachAddressOfThePreferredFamilySometimesComesFirst(t *testing.T) {
	ips := []netip.Addr{netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("127.0.0.2"), netip.IPv6Loopback()}
	first := map[netip.Addr]bool{}
	for range 100 {
		first[shuffled(ips)[0]] = true
	}
	if len(first) != 2 || first[netip.IPv6Loopback()] {
		t.Fatalf("first were %v", first)
	}
}

func TestTCPTakesANameOrAnAddress(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	for _, host := range []string{"localhost", "127.0.0.1"} {
		conn, err := TCP(t.Context(), net.JoinHostPort(host, strconv.Itoa(l.Addr().(*net.TCPAddr).Port)))
		if err != nil {
			t.Fatal(err)
		}
		_ = conn.Close()
	}
}
