package wallet

import (
	"fmt"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/wire"
)

func TestKeysThatComeAndGoInALongOutageDoNotPileUp(t *testing.T) {
	f := newFleet(t, "{name: r, resource: r, limit: 5/s, per: user, max_keys: 1000}", 1)
	c := f.clients[0]
	c.cutOff()
	for i := range 20_000 {
		if !c.ask(fmt.Sprint(i)).Admitted() {
			t.Fatalf("new key %d was refused, though only 100 are in use", i)
		}
		f.run(10 * time.Millisecond)
	}
	if n := c.log.Bytes(); n > 100<<10 {
		t.Errorf("the log holds %d bytes", n)
	}

	// What still counts is reported all the same.
	spent := c.take("last")
	c.connect()
	if more := c.take("last"); spent != 5 || more != 0 {
		t.Errorf("a key got %d in the outage and %d after it, want 5 and 0", spent, more)
	}
}

func TestRulesThatTheLeaderLacksCostNoMessagePerCall(t *testing.T) {
	f := newFleet(t, "{name: r, resource: r, limit: 10000/s}", 1)
	c := f.clients[0]
	c.SetRevision(0, true)
	before := c.Messages()
	for range 1000 {
		if made := c.ask(""); !made.Fallback || !made.Admitted() {
			t.Fatal("fallback should admit it")
		}
		f.run(time.Millisecond)
	}
	if sent := c.Messages() - before; sent > 10 {
		t.Errorf("%d messages in a second", sent)
	}
}

func TestACallWhoseStreamEndsBetweenItsAnswersIsDecidedOnce(t *testing.T) {
	f := newFleet(t, `{name: a, resource: r, limit: 5/s}, {name: b, resource: r, limit: 6/s}, {name: c, resource: r, limit: 7/s},
		{name: d, resource: r, limit: 8/s}, {name: e, resource: r, limit: 9/s}`, 1)
	c := f.clients[0]
	made := c.begin("")
	var m wire.ClientMessage
	c.Next(f.now, Leader, &m)
	asks := m.GetAsks()
	c.Receive(f.now, Leader, &wire.ServerMessage{Answers: []*wire.Answer{{Id: asks[0].GetId()}, {Id: asks[1].GetId()}, {Id: asks[2].GetId()}}})
	c.cutOff()
	if made.decided != 1 {
		t.Errorf("it was decided %d times", made.decided)
	}
}

func TestCallersQueuedAtALowerRateKeepTheirPlaces(t *testing.T) {
	f := newFleet(t, "{name: r, resource: r, limit: 5/s, mode: leaky-bucket, burst: 100}", 1)
	c := f.clients[0]
	var last int64
	for range 11 {
		last = c.ask("").Claims[0].Wait
	}
	f.push("{name: r, resource: r, limit: 10/s, mode: leaky-bucket, burst: 100}")
	c.exchange()
	if next := c.ask("").Claims[0]; !next.OK || next.Wait < last || next.Wait > last+300*millisecond {
		t.Errorf("the last caller waits %v, and the next got %+v", time.Duration(last), next.Verdict)
	}
}
