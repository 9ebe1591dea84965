package grant

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/client/link"
)

func TestARuleForOneOriginIsNotChargedForAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1, "{resource: r, limit: 10/s, match: {origin: a}}")
		one, other := c.join(link.Config{}), c.join(link.Config{})
		if b, a := one.take("origin", "b"), other.take("origin", "a"); b != 100 || a != 10 {
			t.Errorf("b got %d of 100, and a %d of 10", b, a)
		}
	})
}

func TestPeekSpendsNothingAndCancelGivesBack(t *testing.T) {
	for _, fields := range []string{"limit: 10/s", "limit: 10/h, per: user", "limit: 10/h, strict: true", "limit: 10, mode: concurrency"} {
		t.Run(fields, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := newCluster(t, 1, "{resource: r, "+fields+"}")
				one, other := c.join(link.Config{}), c.join(link.Config{})
				request := flow.Request{Resource: "r", Count: 10}
				for range 3 {
					peeked, reserved := one.Controller().Peek(t.Context(), request), one.Controller().Reserve(t.Context(), request)
					if !peeked.Allowed || !reserved.Allowed || reserved.Source != flow.SourceCluster {
						t.Fatalf("peeked %+v, reserved %+v", peeked, reserved)
					}
					reserved.Cancel()
				}
				synctest.Wait()
				if got := other.take(); got != 10 {
					t.Errorf("%d of 10 were left", got)
				}
			})
		})
	}
}

func TestACallCancelledOnItsWayKeepsNoSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1, "{resource: r, limit: 3, mode: concurrency}")
		client := c.join(link.Config{})
		c.askCost.Store(int64(20 * time.Millisecond))
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(10*time.Millisecond, cancel)
		if d := client.Controller().Acquire(ctx, flow.Request{Resource: "r"}); d.Reason != flow.ReasonCancelled {
			t.Errorf("the cancelled call: %+v", d)
		}
		time.Sleep(time.Second)
		if got := client.take(); got != 3 {
			t.Errorf("%d of 3 slots are free", got)
		}
	})
}

func TestAnOverrideExpiresUnlessAnotherReplacedIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1, "{resource: r, limit: 10/s}")
		client := c.join(link.Config{})
		c.must(client.Override(c.parse("{resource: r, limit: 2/s}"), 10*time.Second))
		time.Sleep(5 * time.Second)
		c.must(client.Override(c.parse("{resource: r, limit: 3/s}"), 10*time.Second))
		c.push(2, "{resource: r, limit: 20/s}")
		time.Sleep(9 * time.Second)
		if got, left := client.take(), client.Status().OverrideLeft; got != 3 || left != time.Second {
			t.Errorf("under the second override: %d of 3 admitted, with %v left", got, left)
		}
		time.Sleep(2 * time.Second)
		if got, left := client.take(), client.Status().OverrideLeft; got != 20 || left != 0 {
			t.Errorf("after it: %d of 20 admitted, with %v left", got, left)
		}
	})
}

func TestClientsTakeTheLowerRevisionOfARestoredCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1, "{resource: r, limit: 10/s}")
		c.push(7, "{resource: r, limit: 20/s}")
		client := c.join(link.Config{})
		c.depose()
		c.push(3, "{resource: r, limit: 5/s}")
		c.elect(c.nodes[0])
		time.Sleep(time.Second)
		if got, s := client.take(), client.Status(); got != 5 || s.Revision != 3 || s.Fallback {
			t.Errorf("%d of 5 admitted; %+v", got, s)
		}
	})
}

func TestPerNodeFollowsClientsAndCallersButNotDoors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1, "{resource: r, limit: 3/s, per_node: true}")
		client, leaving := c.join(link.Config{}), c.join(link.Config{})
		c.join(link.Config{Door: true}).SetCallers(2)
		for _, want := range []int{12, 9} {
			time.Sleep(2 * time.Second)
			if got := client.take(); got != want {
				t.Errorf("%d admitted, want %d", got, want)
			}
			c.must(leaving.Close())
		}
	})
}

func TestCloseDecidesWaitingCallsAndEndsSoon(t *testing.T) {
	states := map[string]func(*cluster){
		"connected":     func(*cluster) {},
		"black-holed":   func(c *cluster) { c.nodes[0].silent.Store(true) },
		"slow":          func(c *cluster) { c.askCost.Store(int64(time.Minute)) },
		"cannot commit": func(c *cluster) { c.stuck.Store(true) },
		"no leader":     func(c *cluster) { c.depose() },
		"handing over":  func(c *cluster) { c.must(c.nodes[0].HandOver(context.Background())) },
	}
	for name, enter := range states {
		for _, strict := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", strict ", strict), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					c := newCluster(t, 1, fmt.Sprintf("{resource: r, limit: 10/h, strict: %t}", strict))
					client := c.join(link.Config{})
					enter(c)
					decided := make(chan flow.Decision, 1)
					go func() { decided <- client.ask() }()
					synctest.Wait()
					began := time.Now()
					c.must(client.Close())
					synctest.Wait()
					if took := time.Since(began); took > 500*time.Millisecond || len(decided) != 1 {
						t.Errorf("Close took %v, and left %d calls waiting", took, 1-len(decided))
					}
					if d := client.ask(); d.Source != flow.SourceFallback || d.Allowed == strict {
						t.Errorf("a later call: %+v", d)
					}
				})
			})
		}
	}
}
