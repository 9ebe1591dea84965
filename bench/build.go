package main

import (
	"os"
	"os/exec"
	"path/filepath"

	"github.com/sluice/sluice/internal/testrig/release"
)

const module = "github.com/sluice/sluice"

// The names of the versions in tables.
const thisVersion, theRelease = "This version", "The release, " + release.Commit

// version is a folder with the programs sluice and probe.
type version string

func (v version) command(program string, args ...string) *exec.Cmd {
	return exec.Command(filepath.Join(string(v), program), args...)
}

func moduleDir() string { return output(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module)) }

// current builds this tree, once. The sluice binary is built in its own module,
// whose dependencies the peers do not raise.
func (b *bench) current() version {
	if b.built.current == "" {
		bin := must(os.MkdirTemp(b.dir, "current"))
		check(release.Build(b.ctx, moduleDir(), bin, "./cmd/sluice"))
		check(release.Build(b.ctx, filepath.Join(moduleDir(), "bench"), bin, "./probe"))
		b.built.current = version(bin)
	}
	return b.built.current
}

// released builds the release from git, once, with today's probe.
func (b *bench) released() version {
	if b.built.released == "" {
		source, bin := must(os.MkdirTemp(b.dir, "source")), must(os.MkdirTemp(b.dir, "released"))
		check(release.Checkout(b.ctx, source))
		check(os.CopyFS(filepath.Join(source, "cmd", "probe"), os.DirFS(filepath.Join(moduleDir(), "bench", "probe"))))
		check(release.Build(b.ctx, source, bin, "./cmd/sluice", "./cmd/probe"))
		b.built.released = version(bin)
	}
	return b.built.released
}
