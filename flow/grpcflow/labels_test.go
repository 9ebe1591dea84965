package grpcflow_test

import (
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/internal/server/door/doortest"
)

func TestLabelsThatARuleNamesAreReadFromTheCall(t *testing.T) {
	const both = "method: POST, path: /grpc.health.v1.Health/Check, header.X-Key: k, cookie.id: '7'"
	for side, match := range map[string]string{"client": both, "server": both + ", ip: 127.0.0.0/8, host: 127.0.0.1"} {
		client := dial(t, side, doortest.New(t, "rules: [{pattern: .*, limit: 0/s, match: {"+match+"}}]").Ctl)
		if err := check(t, client, "x-key", "k", "cookie", "a=1; id=7"); status.Code(err) != codes.ResourceExhausted {
			t.Errorf("%s: %v", side, err)
		}
		if err := check(t, client, "x-key", "other", "cookie", "id=7"); err != nil {
			t.Errorf("%s: %v", side, err)
		}
	}
}
