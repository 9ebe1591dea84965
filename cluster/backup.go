package cluster

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluice/sluice/cluster/internal/raftlog"
	"github.com/sluice/sluice/cluster/internal/store"
)

// A backup is one line that gives its format, then the state in gzip, whose checksum
// and length cover all of it.
const (
	backupLine = "sluice backup %d\n"
	maxBackup  = 1 << 30 // unpacked
)

// Backup writes the state, with every command acknowledged before the call. It holds
// no membership, so any cluster can restore it. Only the leader can do it.
func (n *Node) Backup(ctx context.Context, w io.Writer) error {
	if err := n.Barrier(ctx); err != nil {
		return err
	}
	snapshot, err := n.machine.snapshot()
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintf(w, backupLine, n.store.Format()); err != nil {
		return err
	}
	packed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
	if _, err := snapshot.state.WriteTo(packed); err != nil {
		return err
	}
	return packed.Close()
}

// readBackup returns the state in a backup whose format is at most reads.
func readBackup(r io.Reader, reads int) (state []byte, format int, err error) {
	buffered := bufio.NewReader(r)
	line, err := buffered.ReadSlice('\n')
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
		return nil, 0, fmt.Errorf("cannot read the backup: %w", err)
	}
	if _, err := fmt.Sscanf(string(line), backupLine, &format); err != nil || format < 1 {
		return nil, 0, errors.New("this is not a Sluice backup")
	}
	if format > reads {
		return nil, 0, fmt.Errorf("the backup has format %d, which is newer than this version's %d", format, reads)
	}
	packed, err := gzip.NewReader(buffered)
	if err == nil {
		state, err = io.ReadAll(io.LimitReader(packed, maxBackup+1))
	}
	if err != nil {
		return nil, 0, fmt.Errorf("the backup is damaged or incomplete: %w", err)
	}
	if len(state) > maxBackup {
		return nil, 0, errors.New("the backup is over the limit of 1 GiB, unpacked")
	}
	return state, format, nil
}

// Restore replaces the whole cluster's state with a backup. The backup is first tried
// on scratch, a state machine that is then of no further use, so that a bad one
// changes nothing. The context from [Node.Leadership] ends, and a new one follows.
// Only the leader can do it.
func (n *Node) Restore(ctx context.Context, backup io.Reader, scratch StateMachine) error {
	if _, err := n.reigning(ctx); err != nil {
		return err
	}
	state, format, err := readBackup(backup, n.cfg.reads)
	if err != nil {
		return err
	}
	if err := scratch.Restore(bytes.NewReader(state)); err != nil {
		return fmt.Errorf("the state in the backup is unusable: %w", err)
	}
	return n.govern(ctx, func(r *reign) error {
		if err := n.useFormat(format); err != nil {
			return fmt.Errorf("the backup has format %d: %w", format, err)
		}
		// No command may be on its way, or it would be applied to the restored state.
		held := 0
		release := func() {
			for range held {
				<-n.proposing
			}
		}
		for ; held < maxProposals; held++ {
			if err := n.take(ctx, n.proposing); err != nil {
				release()
				return err
			}
		}
		return n.await(ctx, func() error { return n.install(r, state) }, release)
	})
}

// install replaces the state. The term that callers see ends only afterwards, so that
// the leader's work goes on meanwhile, with its commands held back.
func (n *Node) install(r *reign, state []byte) error {
	n.compact.Lock()
	defer n.compact.Unlock()
	defer func() {
		_ = n.machine.settle() // await reports a failure
		n.mu.Lock()
		r.endPublic()
		n.mu.Unlock()
		n.publish(r)
	}()
	head, _ := binary.Append(nil, binary.BigEndian, snapshotHead{snapshotFormat, n.raft.LastIndex() + 1}) // of fixed size
	meta := &raft.SnapshotMeta{Version: raft.SnapshotVersionMax, Size: int64(len(head) + len(state))}
	if err := n.raft.Restore(meta, io.MultiReader(bytes.NewReader(head), bytes.NewReader(state)), 0); err != nil {
		// Not wrapped: even ErrNotLeader may come after the state was replaced.
		return errors.New(err.Error())
	}
	n.log.Info("restored a backup", "bytes", len(state))
	return nil
}

// Recover turns the data directory of a stopped node into a cluster of one, for when
// a quorum is lost for good. It keeps every command in the directory, committed or
// not, and lacks those that had not reached it or that the disk lost last.
// The cluster gets a new identity, so
// the other nodes can join it only with empty directories. scratch is an empty state
// machine that is then of no further use.
func Recover(dataDir string, scratch StateMachine) (err error) {
	if dataDir == "" || !store.Exists(dataDir) {
		return fmt.Errorf("%q is not the data directory of a node", dataDir)
	}
	s, err := store.Salvage(dataDir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	if snapshots, _ := s.Snapshots.List(); len(snapshots) == 0 && s.Log.Fitting(1<<62) == 0 {
		return fmt.Errorf("data directory %s holds no state: recover from another node's", dataDir)
	}
	// The identity comes first: under the old one, a node that votes alone could
	// overwrite the others.
	if err := s.SetCluster(store.Random()); err != nil {
		return err
	}
	c := raftConfig(s.ID, time.Second, raftlog.NewSparing(slog.New(slog.DiscardHandler), 0))
	_, nowhere := raft.NewInmemTransport("")
	alone := raft.Configuration{Servers: []raft.Server{server(s.ID, "", true)}} // the address is set at the next start
	m := &machine{state: scratch, store: s, failed: func(error) {}}
	err = raft.RecoverCluster(c, m, s.Log, s.Stable, s.Snapshots, nowhere, alone)
	if err = cmp.Or(m.settle(), err); err != nil {
		return fmt.Errorf("cannot recover %s: %w", dataDir, err)
	}
	return nil
}
