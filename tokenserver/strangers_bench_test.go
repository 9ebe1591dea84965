package tokenserver

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/auth"
)

const credentialsVariable = "SLUICE_BENCHMARK_CREDENTIALS"

// BenchmarkStrangers reports by how much callers with no token raise the peak resident
// memory of a secured node. Each opens a connection, sends its bytes and leaves the answers unread.
// Run it with -benchtime 1x, on Linux.
func BenchmarkStrangers(b *testing.B) {
	if dir := os.Getenv(credentialsVariable); dir != "" {
		serveUntilInputEnds(b, dir)
		return
	}
	var tinyHeaders strings.Builder
	for i := range 9000 {
		fmt.Fprintf(&tinyHeaders, "%x:\r\n", i)
	}
	manyHeaders := []byte("GET / HTTP/1.1\r\n" + tinyHeaders.String())
	hugeMessage := binary.BigEndian.AppendUint32([]byte{0}, 30<<20)
	sentinelUnknown := []byte{0, 5, 0, 0, 0, 1, 99} // the cheapest frame that gets an answer
	for _, c := range []struct {
		name  string
		conns int
		alpn  string // "" for no TLS; "mixed" for nine idle gRPC connections to each one with HTTP headers
		send  []byte
	}{
		{"unfinished TLS handshakes", 3000, "", append([]byte("\x16\x03\x01\x40\x00\x01\x00\xff\xff"), make([]byte, 16000)...)},
		{"unfinished node handshakes", 3000, "http/1.1", []byte("\xf5sluice\x010123456789abcdef\x00\x00\x10\x00")},
		{"HTTP headers", 3000, "http/1.1", manyHeaders},
		{"HTTP bodies", 3000, "http/1.1", []byte("PUT /v1/rules HTTP/1.1\r\nHost: a\r\nContent-Length: 16000000\r\n\r\n" + strings.Repeat("x", 200<<10))},
		{"console files that are never read", 3000, "http/1.1", bytes.Repeat([]byte("GET / HTTP/1.1\r\nHost: a\r\n\r\n"), 20)},
		{"idle gRPC connections", 3000, "h2", calls("Check", 0, nil)},
		{"health checks of 30 MiB", 12, "h2", calls("Check", 1, func(f *http2.Framer, id uint32) {
			_ = f.WriteData(id, false, hugeMessage)
			for range 30 << 6 {
				_ = f.WriteData(id, false, make([]byte, 16<<10))
			}
		})},
		{"health checks a byte at a time", 3000, "h2", calls("Check", 1, func(f *http2.Framer, id uint32) {
			for _, one := range append(hugeMessage, make([]byte, 2000)...) {
				_ = f.WriteData(id, false, []byte{one})
			}
		})},
		{"health watches", 3000, "h2", calls("Watch", 50, func(f *http2.Framer, id uint32) { _ = f.WriteData(id, true, make([]byte, 5)) })},
		{"idle gRPC connections among HTTP headers", 3000, "mixed", nil},
		{"Sentinel connections", 10000, "", bytes.Repeat(sentinelUnknown, 1100)},
	} {
		b.Run(c.name, func(b *testing.B) {
			address, peak := startSecured(b)
			before := peak()
			var callers errgroup.Group
			callers.SetLimit(32)
			conns := make([]net.Conn, c.conns)
			for i := range conns {
				callers.Go(func() (err error) {
					if conns[i], err = net.Dial("tcp", address); err != nil {
						return err
					}
					conn, alpn, send := conns[i], c.alpn, c.send
					if alpn == "mixed" && i%10 == 0 {
						alpn, send = "http/1.1", manyHeaders
					} else if alpn == "mixed" {
						alpn, send = "h2", calls("Check", 0, nil)
					}
					if alpn != "" {
						conn = tls.Client(conn, &tls.Config{InsecureSkipVerify: true, NextProtos: []string{alpn}})
					}
					_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
					_, _ = conn.Write(send) // the node may cut it off
					if bytes.HasPrefix(send, sentinelUnknown) {
						_, _ = conn.Read(make([]byte, 1)) // or it would make way for the next before it is recognised
					}
					return nil
				})
			}
			if err := callers.Wait(); err != nil {
				b.Fatal(err)
			}
			for last := 0; last < peak(); time.Sleep(2 * time.Second) { // until the node has read what is on its way
				last = peak()
			}
			b.ReportMetric(float64(peak()-before)/1024, "MiB-grown")
			for _, conn := range conns {
				_ = conn.Close()
			}
		})
	}
}

// calls returns the start of an HTTP/2 connection with some calls of the health service.
func calls(method string, count uint32, body func(f *http2.Framer, id uint32)) []byte {
	out, block := bytes.NewBufferString(http2.ClientPreface), new(bytes.Buffer)
	framer, encoder := http2.NewFramer(out, nil), hpack.NewEncoder(block)
	_ = framer.WriteSettings()
	for i := range count {
		block.Reset()
		for _, field := range [][2]string{
			{":method", "POST"}, {":scheme", "https"}, {":authority", "a"},
			{":path", "/grpc.health.v1.Health/" + method}, {"content-type", "application/grpc"},
		} {
			_ = encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]})
		}
		_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 2*i + 1, BlockFragment: block.Bytes(), EndHeaders: true})
		body(framer, 2*i+1)
	}
	return out.Bytes()
}

// startSecured runs a node in a process of its own. peak returns its peak memory in KiB.
func startSecured(b *testing.B) (address string, peak func() int) {
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	dir := b.TempDir()
	files, err := auth.Generate(nil, time.Now(), time.Hour)
	check(err)
	check(auth.Save(dir, files))
	node := exec.Command(os.Args[0], "-test.run=^$", "-test.bench=^BenchmarkStrangers$", "-test.benchtime=1x")
	node.Env = append(os.Environ(), credentialsVariable+"="+dir)
	input, err := node.StdinPipe()
	check(err)
	output, err := node.StderrPipe()
	check(err)
	check(node.Start())
	b.Cleanup(func() { _ = input.Close(); _ = node.Wait() })
	address, err = bufio.NewReader(output).ReadString('\n')
	check(err)
	return strings.TrimSpace(address), func() (kib int) {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", node.Process.Pid))
		check(err)
		_, line, _ := strings.Cut(string(status), "VmHWM:")
		_, err = fmt.Sscan(line, &kib)
		check(err)
		return kib
	}
}

func serveUntilInputEnds(b *testing.B, dir string) {
	node, err := Start(Config{
		Listen: "127.0.0.1:0", Alone: true, Sentinel: true, Logger: slog.New(slog.DiscardHandler),
		TokensFile: filepath.Join(dir, auth.TokensName), TLSCAFile: filepath.Join(dir, auth.CAName),
		TLSCertFile: filepath.Join(dir, auth.NodeCertName), TLSKeyFile: filepath.Join(dir, auth.NodeKeyName),
	})
	if err != nil {
		b.Fatal(err)
	}
	defer node.Close()
	fmt.Fprintln(os.Stderr, node.Addr())
	_, _ = io.Copy(io.Discard, os.Stdin)
}
