package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime/pprof"

	"github.com/sluice/sluice/internal/cli"
)

// profile records this process's CPU profile in a file, until stop is called.
func profile(path string) (stop func()) {
	file := must(os.Create(path))
	check(pprof.StartCPUProfile(file))
	return func() {
		pprof.StopCPUProfile()
		check(file.Close())
	}
}

// profiledNode runs the sluice command inside this program, since the binary has no profiler.
func (b *bench) profiledNode(args []string) server {
	b.profiled++
	path := filepath.Join(b.profiles, fmt.Sprintf("node-%d.prof", b.profiled))
	node := b.converse(self("node", append([]string{path}, args...)...))
	b.cleanup(func() {
		if node.in.Encode("stop") == nil {
			_ = node.out.Decode(new(string)) // a node that was killed leaves no profile
		}
	})
	return node.server
}

// serveProfiled is the other side of profiledNode.
func (b *bench) serveProfiled(path string, args []string) {
	stop := profile(path)
	go func() { os.Exit(cli.Run(b.ctx, args, nil, os.Stderr, os.Stderr)) }()
	check(json.NewDecoder(os.Stdin).Decode(new(string)))
	stop()
	check(json.NewEncoder(os.Stdout).Encode("stopped"))
}
