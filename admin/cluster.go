package admin

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sluice/sluice/api"
)

const chunkSize = 256 << 10

// Members lists the nodes of the cluster. It needs no quorum.
func (c *Client) Members(ctx context.Context) (*Members, error) {
	r, err := c.rpc.ListMembers(ctx, &api.ListMembersRequest{})
	if err != nil {
		return nil, toError(err)
	}
	return &Members{Members: each(r.Members, toMember), Stale: r.Stale}, nil
}

// RemoveMember takes the node with this id or address out of the cluster.
func (c *Client) RemoveMember(ctx context.Context, member string) error {
	_, err := c.rpc.RemoveMember(ctx, &api.RemoveMemberRequest{Member: member})
	return toError(err)
}

// TransferLeadership hands leadership to the node with this id or address, or
// if that is empty to one that the leader chooses. It returns the new
// leader's address.
func (c *Client) TransferLeadership(ctx context.Context, member string) (leader string, err error) {
	r, err := c.rpc.TransferLeadership(ctx, &api.TransferLeadershipRequest{Member: member})
	return r.GetLeader(), toError(err)
}

// Backup writes the cluster's rules, history, pending reverts and stored keys
// to w. After an error, what was written is of no use.
func (c *Client) Backup(ctx context.Context, w io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.rpc.Backup(ctx, &api.BackupRequest{})
	if err != nil {
		return toError(err)
	}
	for {
		chunk, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return toError(err)
		}
		if _, err := w.Write(chunk.Data); err != nil {
			return fmt.Errorf("writing the backup: %w", err)
		}
	}
}

// Restore replaces all that [Client.Backup] writes, so what was spent or changed
// since the backup is forgotten. A damaged backup is refused, and changes nothing.
func (c *Client) Restore(ctx context.Context, r io.Reader) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.rpc.Restore(ctx)
	if err != nil {
		return toError(err)
	}
	for {
		data, err := io.ReadAll(io.LimitReader(r, chunkSize))
		if err != nil {
			return fmt.Errorf("reading the backup: %w", err)
		}
		// The cause of a failed Send comes from CloseAndRecv.
		if len(data) == 0 || stream.Send(&api.BackupChunk{Data: data}) != nil {
			_, err := stream.CloseAndRecv()
			return toError(err)
		}
	}
}
