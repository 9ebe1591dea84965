package tokenserver

import (
	"bytes"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/tokenclient"
)

// BenchmarkRestore restores a million keys into a node of one, on disk. Meanwhile a
// client asks every millisecond for a new key, which must be admitted, and for a spent
// one, which must not be.
func BenchmarkRestore(b *testing.B) {
	check := func(err error) {
		if b.Helper(); err != nil {
			b.Fatal(err)
		}
	}
	ctx, quiet := b.Context(), slog.New(slog.DiscardHandler)
	set, err := rules.Parse([]byte("rules: [{resource: r, per: user, limit: 1/d, max_keys: 2000000}]"))
	check(err)
	node, err := Start(Config{Listen: "127.0.0.1:0", DataDir: b.TempDir(), Rules: set, Timeout: patience, Logger: quiet})
	check(err)
	defer node.Close()
	check(node.WaitReady(ctx))
	try := func(ctl *flow.Controller, user int) flow.Decision {
		return ctl.Try(ctx, flow.Request{Resource: "r", Labels: map[string]string{"user": strconv.Itoa(user)}})
	}
	const keys = 1_000_000
	for user := range keys {
		try(node.Controller(), user)
	}
	check(node.Controller().Reset(ctx, node.Controller().Rules().Rules[0].Name, "nobody")) // returns once all is committed
	var backup bytes.Buffer
	check(node.Admin().Backup(ctx, &backup))
	client, err := tokenclient.New(tokenclient.Config{Servers: []string{node.Addr()}, Logger: quiet})
	check(err)
	defer client.Close()
	check(client.WaitReady(ctx))

	var calls, wrong int
	var inFallback, slowest time.Duration
	for b.Loop() {
		restored := make(chan error, 1)
		go func() { restored <- node.Admin().Restore(ctx, bytes.NewReader(backup.Bytes())) }()
		for source := flow.SourceFallback; len(restored) == 0 || source != flow.SourceCluster; calls++ {
			began := time.Now()
			fresh := try(client.Controller(), keys+calls)
			slowest, source = max(slowest, time.Since(began)), fresh.Source
			if !fresh.Allowed || try(client.Controller(), calls%keys).Allowed {
				wrong++
			}
			if time.Sleep(time.Millisecond); source == flow.SourceFallback {
				inFallback += time.Since(began)
			}
		}
		check(<-restored)
	}
	b.ReportMetric(float64(inFallback.Milliseconds())/float64(b.N), "fallback-ms/op")
	b.ReportMetric(float64(slowest.Milliseconds()), "slowest-ms")
	b.ReportMetric(100*float64(wrong)/float64(calls), "wrong-%")
}
