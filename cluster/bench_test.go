package cluster

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
)

// BenchmarkTransfer times a planned change of leader, until the new one may serve.
func BenchmarkTransfer(b *testing.B) {
	nodes := form(b, 3, steady)
	leader := leaderOf(b, nodes...)
	for b.Loop() {
		next := without(nodes, leader)[0]
		must(b, leader.Transfer(b.Context(), next.ID()))
		_, err := next.Leadership(b.Context())
		must(b, err)
		leader = next
	}
}

// BenchmarkDirectory commits commands of 1 MB to a state of up to 100 MB, with the
// real policy for snapshots, and reports the most that the directory held.
func BenchmarkDirectory(b *testing.B) {
	dir := b.TempDir()
	n, err := Start(Config{Listen: "127.0.0.1:0", DataDir: dir, Logger: slog.New(slog.DiscardHandler)}, &table{})
	must(b, err)
	defer n.Close()
	term, err := n.Leadership(b.Context())
	must(b, err)
	value, peak := strings.Repeat("x", 1e6), int64(0)
	for i := 0; b.Loop(); i++ {
		_, err := n.Apply(term, fmt.Append(nil, i%100, "=", value))
		must(b, err)
		peak = max(peak, sizeOf(dir))
	}
	b.ReportMetric(float64(peak)/1e6, "peak-MB")
}
