//go:build unix

package faultrig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/sluice/sluice/internal/testrig/release"
)

const (
	module      = "github.com/sluice/sluice/"
	releasedDir = "released" // below the folder of binaries
)

// Build compiles the sluice binary, the worker and any further packages of this
// module into dir. The working directory must be inside the module.
func Build(ctx context.Context, dir string, packages ...string) error {
	args := []string{"build", "-buildvcs=false", "-o", dir, module + "cmd/sluice", module + "internal/testrig/faultrig/worker"}
	for _, p := range packages {
		args = append(args, module+p)
	}
	if out, err := exec.CommandContext(ctx, "go", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, out)
	}
	return nil
}

// BuildRelease adds to dir the last release's sluice binary, and today's worker
// with the release's token client in it.
func BuildRelease(ctx context.Context, dir string) error {
	source, err := os.MkdirTemp("", "sluice-release-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(source)
	if err := release.Checkout(ctx, source); err != nil {
		return err
	}
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return fmt.Errorf("go list: %w", err)
	}
	for _, folder := range []string{"internal/testrig/faultrig", "internal/testrig/release"} {
		today := os.DirFS(filepath.Join(strings.TrimSpace(string(root)), folder))
		if err := os.CopyFS(filepath.Join(source, folder), today); err != nil {
			return err
		}
	}
	return release.Build(ctx, source, filepath.Join(dir, releasedDir), "./cmd/sluice", "./internal/testrig/faultrig/worker")
}

// program is the path of a binary within their folder.
func program(name string, released bool) string {
	if released {
		return filepath.Join(releasedDir, name)
	}
	return name
}
