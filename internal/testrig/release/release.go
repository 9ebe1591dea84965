// Package release gives the source of the last release, so that its real nodes
// and clients can be run beside today's.
package release

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// Commit is the last release.
const Commit = "4966541"

// Checkout writes the release's files into dir, which must exist. The working
// directory must be inside a clone that has [Commit].
func Checkout(ctx context.Context, dir string) error {
	root, err := output(exec.CommandContext(ctx, "git", "rev-parse", "--show-toplevel"))
	if err != nil {
		return fmt.Errorf("the release is built from a git clone: %w", err)
	}
	archive, err := output(exec.CommandContext(ctx, "git", "-C", strings.TrimSpace(string(root)), "archive", Commit))
	if err != nil {
		return fmt.Errorf("this clone lacks the release, commit %s; a shallow one needs \"git fetch --unshallow\": %w", Commit, err)
	}
	unpack := exec.CommandContext(ctx, "tar", "-x", "-f", "-", "-C", dir)
	unpack.Stdin = bytes.NewReader(archive)
	_, err = output(unpack)
	return err
}

// Build compiles packages of a checkout, such as ./cmd/sluice, into the folder bin,
// with the build tag "release".
func Build(ctx context.Context, checkout, bin string, packages ...string) error {
	if err := os.MkdirAll(bin, 0o755); err != nil {
		return err
	}
	args := append([]string{"build", "-C", checkout, "-buildvcs=false", "-tags=release", "-o", bin}, packages...)
	_, err := output(exec.CommandContext(ctx, "go", args...))
	return err
}

func output(cmd *exec.Cmd) ([]byte, error) {
	var complaint bytes.Buffer
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", cmd, err, bytes.TrimSpace(complaint.Bytes()))
	}
	return out, nil
}
