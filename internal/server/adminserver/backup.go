package adminserver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/server/state"
	"github.com/sluice/sluice/rules"
)

const chunkSize = 256 << 10

// Backup implements [api.AdminServer].
func (s *Server) Backup(_ *api.BackupRequest, stream grpc.ServerStreamingServer[api.BackupChunk]) error {
	return cutOff(func() error { return s.backup(stream.Context(), chunkWriter(stream.Send)) })
}

// Restore implements [api.AdminServer].
func (s *Server) Restore(stream grpc.ClientStreamingServer[api.BackupChunk, api.RestoreResponse]) error {
	if err := cutOff(func() error { return s.restore(stream.Context(), &chunkReader{receive: stream.Recv}) }); err != nil {
		return err
	}
	return stream.SendAndClose(&api.RestoreResponse{})
}

// cutOff gives up on a caller who has stalled. Only the handler's return can
// interrupt a stream's Send or Recv, and that then ends the work.
func cutOff(work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	select {
	case err := <-done:
		return err
	case <-time.After(backupTimeout):
		return status.Errorf(codes.DeadlineExceeded, "a backup or restore may take at most %v", backupTimeout)
	}
}

func (s *Server) backup(ctx context.Context, w io.Writer) error {
	return s.stream(ctx,
		func(ctx context.Context) error { return s.cfg.Cluster.Backup(ctx, w) },
		func(ctx context.Context, leader api.AdminClient) error {
			stream, err := leader.Backup(ctx, &api.BackupRequest{})
			if err != nil {
				return err
			}
			_, err = io.Copy(w, &chunkReader{receive: stream.Recv})
			return err
		})
}

func (s *Server) restore(ctx context.Context, r io.Reader) error {
	return s.stream(ctx,
		func(ctx context.Context) error { return s.restoreHere(ctx, r) },
		func(ctx context.Context, leader api.AdminClient) error {
			stream, err := leader.Restore(ctx)
			if err != nil {
				return err
			}
			// Send gives io.EOF when the leader has refused, and CloseAndRecv says why.
			if _, err := io.Copy(chunkWriter(stream.Send), r); err != nil && !errors.Is(err, io.EOF) {
				return err
			}
			_, err = stream.CloseAndRecv()
			return err
		})
}

func (s *Server) restoreHere(ctx context.Context, r io.Reader) error {
	before := s.catalog()
	if err := s.cfg.Cluster.Restore(ctx, r, s.cfg.Scratch()); err != nil {
		return err
	}
	s.cfg.Logger.Warn("state restored from a backup", "author", auth.Name(ctx))
	// Clients keep their rules when a cluster has none for them, in case it has
	// lost them. So a namespace that the backup lacks is emptied in so many words.
	for _, name := range before.Namespaces() {
		if s.catalog()[name] != nil || before[name].Current().RuleCount == 0 {
			continue
		}
		empty, err := encode(name, new(rules.Set))
		if err == nil {
			empty.Number, empty.Time, empty.Author, empty.Action = 1, time.Now().UTC(), auth.Name(ctx), "restore"
			err = s.propose(ctx, empty)
		}
		if err != nil && !errors.Is(err, state.ErrConflict) {
			return fmt.Errorf("the backup is restored, but clients of namespace %q, which it lacks, keep their rules: %w", name, err)
		}
	}
	return nil
}

// stream runs a backup or a restore at the leader. Bytes that have flowed
// cannot flow again, so it first waits for a leader and then tries once.
func (s *Server) stream(ctx context.Context, here func(context.Context) error, there func(context.Context, api.AdminClient) error) error {
	if err := auth.Require(ctx, auth.RoleAdmin, ""); err != nil {
		return err
	}
	if !s.backingUp.tryEnter() {
		return status.Errorf(codes.ResourceExhausted, "a node runs at most %d backups or restores at once", cap(s.backingUp))
	}
	defer s.backingUp.leave()
	ctx, cancel := context.WithTimeout(ctx, backupTimeout)
	defer cancel()
	_, err := atLeader(ctx, s, changePatience, call[*api.ListMembersResponse]{
		here:  func(ctx context.Context) (*api.ListMembersResponse, error) { return nil, s.cfg.Cluster.Barrier(ctx) },
		there: via(api.AdminClient.ListMembers, &api.ListMembersRequest{}),
	})
	if err != nil {
		return err
	}
	_, err = atLeader(ctx, s, 0, call[any]{
		movesLeader: true,
		here:        func(ctx context.Context) (any, error) { return nil, here(ctx) },
		there:       func(ctx context.Context, leader api.AdminClient) (any, error) { return nil, there(ctx, leader) },
	})
	return err
}

type chunkWriter func(*api.BackupChunk) error

func (send chunkWriter) Write(p []byte) (written int, err error) {
	for chunk := range slices.Chunk(p, chunkSize) {
		if err := send(&api.BackupChunk{Data: bytes.Clone(chunk)}); err != nil {
			return written, err
		}
		written += len(chunk)
	}
	return written, nil
}

type chunkReader struct {
	receive func() (*api.BackupChunk, error)
	rest    []byte
}

func (r *chunkReader) Read(p []byte) (int, error) {
	for len(r.rest) == 0 {
		chunk, err := r.receive()
		if err != nil {
			return 0, err
		}
		r.rest = chunk.Data
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}
