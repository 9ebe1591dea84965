package ledger

import (
	"errors"
	"testing"

	"github.com/sluice/sluice/internal/server/replica"
	"github.com/sluice/sluice/internal/wire"
)

func TestAnOldMessageAfterASilenceDoesNotShortenTheHold(t *testing.T) {
	l := New(Config{Epoch: 1, Hold: 5 * second}, 0, replica.NewStore(), nil)
	var now int64
	pass := func(d int64) {
		for end := now + d; now < end; now += TickInterval {
			l.Tick(now)
			if c := l.Checkpoint(now); c != nil {
				l.Committed(now, c)
			}
		}
	}
	st, err := l.Attach(now, &wire.Hello{ClientId: "a", Namespace: "n"}, func() {})
	if err != nil {
		t.Fatal(err)
	}
	var welcome wire.ServerMessage
	must(st.Next(now, &welcome))
	say := func(seq uint64) {
		if err := st.Receive(now, &wire.ClientMessage{Seq: seq, SharesVersion: welcome.GetSharesVersion()}); err != nil {
			t.Fatal(err)
		}
	}
	say(1)
	pass(3 * second)
	// The partition heals: TCP delivers a message from before it, and then a reset.
	say(2)
	st.Detach(now, true)
	pass(2 * second)
	if clients := l.Clients("n"); len(clients) != 1 || !clients[0].Fallback {
		t.Errorf("its share is not kept aside: %+v", clients)
	}
}

func TestANewLeaderWaitsWithKeysForAClientThatHasLostItsStreamAgain(t *testing.T) {
	store := replica.NewStore()
	first := lead(store, quota)
	ask(t, first, "k")
	apply(t, store, entriesOf(t, first))

	l, now := lead(store, quota), int64(start)
	replay := func(seq uint64) *Stream {
		st := must(l.Attach(now, &wire.Hello{ClientId: "c", Namespace: "default"}, func() {}))
		succeed(t, st.Receive(now, &wire.ClientMessage{Seq: seq, Fallback: true}))
		return st
	}
	replay(10).Detach(now, true)
	now += 2 * shortestPending
	l.Tick(now)
	if !l.keysPending {
		t.Error("the leader has taken keys back from the stand-in that the client still asks")
	}
	replay(11)
	if l.Tick(now + TickInterval); l.keysPending {
		t.Error("the leader still waits")
	}
}

func TestAHelloThatWasHeldDoesNotEndALaterStream(t *testing.T) {
	l := lead(replica.NewStore(), quota)
	later := must(l.Attach(start, &wire.Hello{ClientId: "c", Namespace: "default", Seq: 8}, func() {}))
	_, err := l.Attach(start, &wire.Hello{ClientId: "c", Namespace: "default", Seq: 7}, func() {})
	if !errors.Is(err, ErrSuperseded) || later.Err() != nil {
		t.Errorf("the earlier hello got %v, and the later stream %v", err, later.Err())
	}
}
