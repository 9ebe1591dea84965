package door_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/server/door/doortest"
	"github.com/sluice/sluice/tokenclient"
)

const callTimeout = 5 * time.Second

// ask asks for one token of the fleet's rule. It is safe for concurrent use.
type ask func() (admitted bool, err error)

var doorCallers = []struct {
	name    string
	connect func(t *testing.T, addr string) ask
}{{"http", httpCaller}, {"sentinel", sentinelCaller}, {"envoy", envoyCaller}}

// failingOver asks the first node until that fails, and then the one after it.
func failingOver(t *testing.T, connect func(*testing.T, string) ask, addrs []string, first int) ask {
	main := connect(t, addrs[first%len(addrs)])
	spare := connect(t, addrs[(first+1)%len(addrs)])
	var moved atomic.Bool
	return func() (bool, error) {
		if !moved.Load() {
			admitted, err := main()
			if err == nil || statusOf(addrs[first%len(addrs)]).Role != "" {
				return admitted, err
			}
			moved.Store(true)
		}
		return spare()
	}
}

func goCaller(t *testing.T, addrs []string) ask {
	client, err := tokenclient.New(tokenclient.Config{Servers: addrs, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), callTimeout)
	defer cancel()
	if err := client.WaitReady(ctx); err != nil {
		t.Fatal(err)
	}
	return func() (bool, error) {
		return client.Controller().Acquire(t.Context(), flow.Request{Resource: "api"}).Allowed, nil
	}
}

func httpCaller(t *testing.T, addr string) ask {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}, Timeout: callTimeout}
	t.Cleanup(client.CloseIdleConnections)
	return func() (bool, error) {
		resp, err := client.Post("http://"+addr+"/v1/acquire", "application/json", strings.NewReader(`{"resource": "api"}`))
		if err != nil {
			return false, err
		}
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusTooManyRequests {
			return false, fmt.Errorf("%s: %s", resp.Status, body)
		}
		return resp.StatusCode == http.StatusOK, err
	}
}

func envoyCaller(t *testing.T, addr string) ask {
	conn := doortest.DialGRPC(t, addr)
	conn.Connect()
	in := &rlsv3.RateLimitRequest{Domain: "default", Descriptors: []*commonv3.RateLimitDescriptor{
		{Entries: []*commonv3.RateLimitDescriptor_Entry{{Key: "resource", Value: "api"}}},
	}}
	return func() (bool, error) {
		ctx, cancel := context.WithTimeout(t.Context(), callTimeout)
		defer cancel()
		out, err := rlsv3.NewRateLimitServiceClient(conn).ShouldRateLimit(ctx, in)
		return out.GetOverallCode() == rlsv3.RateLimitResponse_OK, err
	}
}

// sentinelCaller keeps one connection with many requests in flight, as the Java
// client does. The requests are all alike, so any answer will do for any of them.
func sentinelCaller(t *testing.T, addr string) ask {
	const (
		ping    = "\x00\x10" + "\x00\x00\x00\x00" + "\x00" + "\x00\x00\x00\x07default"
		request = "\x00\x12" + "\x00\x00\x00\x01" + "\x01" + "\x00\x00\x00\x00\x00\x00\x00\x01" + "\x00\x00\x00\x01" + "\x00"
	)
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	var reading sync.Mutex
	exchange := func(frame string, answerSize int) (status byte, err error) {
		if _, err := io.WriteString(conn, frame); err != nil {
			return 0, err
		}
		reading.Lock()
		defer reading.Unlock()
		answer := make([]byte, answerSize)
		_ = conn.SetReadDeadline(time.Now().Add(callTimeout))
		_, err = io.ReadFull(conn, answer)
		return answer[7], err
	}
	if status, err := exchange(ping, 12); status != 0 || err != nil {
		t.Fatalf("ping: status %d, %v", status, err)
	}
	return func() (bool, error) {
		status, err := exchange(request, 16)
		if err == nil && status > 1 {
			err = fmt.Errorf("status %d", int8(status))
		}
		return status == 0, err
	}
}
