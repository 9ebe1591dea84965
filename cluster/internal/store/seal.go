package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"

	"github.com/sluice/sluice/cluster/internal/boltfile"
)

// The seal is the state of the log file after its last commit, kept outside that file.
// It shows what the file alone cannot: a commit that has vanished, or a changed term or
// vote. It is written after the commit and is not synced, so it may be behind the file,
// or missing. It is never ahead.

var errLostCommit = errors.New("its last commit is lost")

func writeSeal(file *os.File, state boltfile.State) error {
	data := binary.BigEndian.AppendUint64(nil, state.Commit)
	data = binary.BigEndian.AppendUint32(data, state.Stable)
	_, err := file.WriteAt(binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)), 0)
	return err
}

// readSeal returns nil if the directory has no valid seal.
func readSeal(dir string) *boltfile.State {
	data, _ := os.ReadFile(filepath.Join(dir, sealFile))
	if len(data) < 16 || crc32.ChecksumIEEE(data[:12]) != binary.BigEndian.Uint32(data[12:]) {
		return nil
	}
	return &boltfile.State{Commit: binary.BigEndian.Uint64(data), Stable: binary.BigEndian.Uint32(data[8:])}
}

func matchSeal(state boltfile.State, sealed *boltfile.State) error {
	current := sealed != nil && sealed.Commit == state.Commit
	switch {
	case sealed != nil && sealed.Commit > state.Commit:
		return damage(logFile, fmt.Errorf("%w: it ends at commit %d of %d", errLostCommit, state.Commit, sealed.Commit))
	case state.BadMeta && !current:
		return damage(logFile, fmt.Errorf("a meta page is invalid, so it may be that %w", errLostCommit))
	case current && sealed.Stable != state.Stable:
		return damage(logFile, errors.New("the node's term, vote or identity has changed"))
	}
	return nil
}
