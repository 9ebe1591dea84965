package admin_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/tokenserver"
)

func TestANilSetEndsAnOverrideWhateverTheTTL(t *testing.T) {
	node, err := tokenserver.Start(tokenserver.Config{Listen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer node.Close()
	emergency := &rules.Set{Rules: []rules.Rule{{Resource: "checkout", Limit: rules.Limit{Count: 1, Window: time.Second}}}}
	for _, ttl := range []time.Duration{0, time.Hour} {
		if _, err := node.Admin().Override(t.Context(), "", emergency, time.Hour); err != nil || node.Controller().Rules().Empty() {
			t.Fatalf("the override did not begin: %v", err)
		}
		if _, err := node.Admin().Override(t.Context(), "", nil, ttl); err != nil || !node.Controller().Rules().Empty() {
			t.Errorf("with a ttl of %v the override did not end: %v", ttl, err)
		}
	}
}

// firstRelease answers as a leader that knows no list of pending reverts.
type firstRelease struct {
	grpc.ClientConnInterface
	current *api.RevisionInfo
}

func (f firstRelease) Invoke(_ context.Context, _ string, _, reply any, _ ...grpc.CallOption) error {
	switch r := reply.(type) {
	case *api.GetHistoryResponse:
		r.Revisions = []*api.RevisionInfo{f.current, {Revision: 1}}
	case *api.NodeStatus:
		r.Namespaces = []*api.NamespaceStatus{{Name: "default", Current: f.current}}
	}
	return nil
}

func TestARevertIsListedUnderALeaderOfTheFirstRelease(t *testing.T) {
	due := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	client := admin.New(firstRelease{current: &api.RevisionInfo{Revision: 2, RevertAt: timestamppb.New(due)}})
	history, err := client.History(t.Context(), "")
	if err != nil {
		t.Fatal(err)
	}
	status, err := client.Status(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, pending := range [][]admin.PendingRevert{history.Pending, status.Namespaces[0].Pending} {
		if len(pending) != 1 || pending[0].Revision != 2 || !pending[0].RevertAt.Equal(due) {
			t.Errorf("pending = %+v", pending)
		}
	}
}
