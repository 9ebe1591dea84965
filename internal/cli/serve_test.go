package cli

import (
	"testing"
	"time"
)

func TestANodeDrainsByDefaultOnlyWhereAServiceMayLeadToIt(t *testing.T) {
	for _, c := range []struct {
		command      serveCommand
		inKubernetes bool
		want         time.Duration
	}{
		{serveCommand{Listen: ":7410"}, true, 5 * time.Second},
		{serveCommand{Listen: ":7410"}, false, 0},
		{serveCommand{Listen: "127.0.0.1:7410"}, true, 0},
		{serveCommand{Listen: ":7410", Drain: new(time.Duration(0))}, true, 0},
		{serveCommand{Listen: "127.0.0.1:7410", Drain: new(time.Second)}, false, time.Second},
	} {
		if got := c.command.drain(c.inKubernetes); got != c.want {
			t.Errorf("%s, in Kubernetes %v: %v, want %v", c.command.Listen, c.inKubernetes, got, c.want)
		}
	}
}
