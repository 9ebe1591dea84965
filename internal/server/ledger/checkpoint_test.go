package ledger

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/sluice/sluice/internal/server/replica"
	"github.com/sluice/sluice/internal/server/replica/stored"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/rules"
)

const (
	start = 1_800_057_600 * second
	quota = `{"rules":[{"name":"r","resource":"r","limit":"10/h","per":["user"],"fallback":"block"}]}`
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func ruleSet(revision uint64, json string) *RuleSet {
	return NewRuleSet(revision, []byte(json), must(must(rules.Parse([]byte(json))).Resolved()))
}

func lead(store *replica.Store, json string) *Ledger {
	config := Config{Epoch: store.Progress().Version<<20 | 1, Hold: 5 * second}
	return New(config, start, store, map[string]*RuleSet{"default": ruleSet(1, json)})
}

// ask charges each key of the first rule a token, and returns what the first has left.
func ask(t *testing.T, l *Ledger, keys ...string) (left int64) {
	t.Helper()
	st := must(l.Attach(start, &wire.Hello{ClientId: "c", Namespace: "default"}, func() {}))
	var in wire.ServerMessage
	must(st.Next(start, &in))
	m := &wire.ClientMessage{Seq: in.GetAcked() + 1}
	for _, key := range keys {
		m.Asks = append(m.Asks, &wire.Ask{Rule: sortedKeys(l.namespaces["default"].rules)[0], Key: key, Count: 1})
	}
	succeed(t, st.Receive(start, m))
	must(st.Next(start, &in))
	return in.GetAnswers()[0].GetRemaining()
}

// entriesOf returns the entries of the next checkpoint.
func entriesOf(t *testing.T, l *Ledger) (entries [][]byte) {
	t.Helper()
	succeed(t, l.Checkpoint(l.now+second).Write(func(entry []byte) error {
		entries = append(entries, entry)
		return nil
	}))
	return entries
}

func apply(t *testing.T, store *replica.Store, entries [][]byte) {
	t.Helper()
	for _, entry := range entries {
		succeed(t, store.Apply(entry))
	}
}

// spend has a new leader charge each key a token, and commit.
func spend(t *testing.T, store *replica.Store, keys ...string) [][]byte {
	t.Helper()
	l := lead(store, quota)
	ask(t, l, keys...)
	entries := entriesOf(t, l)
	apply(t, store, entries)
	return entries
}

func written(snapshot io.WriterTo) []byte {
	var b bytes.Buffer
	if n := must(snapshot.WriteTo(&b)); n != int64(b.Len()) {
		panic(fmt.Sprintf("it wrote %d bytes and reported %d", b.Len(), n))
	}
	return b.Bytes()
}

func stock(store *replica.Store) (n int) {
	for _, r := range store.Rules() {
		n += store.Table(r).Len()
	}
	return n
}

func manyKeys() []string {
	keys := make([]string, 10_000)
	for i := range keys {
		keys[i] = fmt.Sprintf("%0200d", i)
	}
	return keys
}

func TestASnapshotAndTheEntriesAfterItGiveTheSameStoreWheneverItWasWritten(t *testing.T) {
	store := replica.NewStore()
	spend(t, store, "a", "a", "a")
	snapshot := store.Snapshot()
	early := written(snapshot)
	later := spend(t, store, "a", "b")

	for _, image := range [][]byte{early, written(snapshot)} {
		restored := replica.NewStore()
		spend(t, restored, "b", "c")
		rest := bytes.NewBuffer(append(image, "what follows"...))
		succeed(t, restored.Restore(rest))
		if rest.String() != "what follows" {
			t.Errorf("Restore left %q unread", rest)
		}
		if seq := restored.Counted("c"); seq != 1 {
			t.Errorf("the client is counted up to message %d, want 1", seq)
		}
		apply(t, restored, later)
		for key, want := range map[string]int64{"a": 5, "b": 8, "c": 9} {
			if left := ask(t, lead(restored, quota), key); left != want {
				t.Errorf("%s has %d left, want %d", key, left, want)
			}
		}
	}
}

func TestACheckpointOfSeveralEntriesCountsWholeOrNotAtAll(t *testing.T) {
	keys, store := manyKeys(), replica.NewStore()
	l := lead(store, quota)
	ask(t, l, keys...)
	entries := entriesOf(t, l)
	if last := len(entries) - 1; last < 3 || slices.ContainsFunc(entries, func(e []byte) bool { return len(e) > 600<<10 }) {
		t.Fatalf("it was cut into %d entries, or one is too large", len(entries))
	}
	apply(t, store, entries[:2])
	if n := stock(store); n > 0 || store.Counted("c") > 0 {
		t.Errorf("half a checkpoint stored %d keys, which their client would tell again", n)
	}

	// A snapshot between two entries keeps the first ones.
	restored := replica.NewStore()
	succeed(t, restored.Restore(bytes.NewReader(written(store.Snapshot()))))
	apply(t, restored, entries[2:])
	if n := stock(restored); n != len(keys) || restored.Counted("c") != 1 {
		t.Errorf("%d keys of %d were stored", n, len(keys))
	}

	// The next leader's first checkpoint ends one that was left half done.
	next := New(Config{Epoch: 7 << 40}, start, store, map[string]*RuleSet{"default": ruleSet(1, quota)})
	ask(t, next, "a")
	if apply(t, store, entriesOf(t, next)); stock(store) != 1 {
		t.Errorf("%d keys are stored, want 1", stock(store))
	}
}

func TestACheckpointHoldsItsInstantWhileDecisionsGoOn(t *testing.T) {
	store := replica.NewStore()
	l := lead(store, quota)
	ask(t, l, "a", "a")
	c := l.Checkpoint(start + second)
	if left := ask(t, l, "a"); left != 7 {
		t.Errorf("during the commit the key has %d left, want 7", left)
	}
	succeed(t, c.Write(store.Apply))
	l.Committed(start+second, c)
	if left := ask(t, lead(store, quota), "a"); left != 7 || store.Counted("c") != 1 {
		t.Errorf("a new leader leaves %d after message %d, want 7 after message 1", left, store.Counted("c"))
	}
	if left := ask(t, l, "a"); left != 6 {
		t.Errorf("after the commit the key has %d left, want 6", left)
	}
}

func TestTheStoreForgetsRemovedRulesAndExpiredKeys(t *testing.T) {
	for name, change := range map[string]func(*replica.Store) *Ledger{
		"removed between leaders": func(store *replica.Store) *Ledger { return lead(store, `{"rules":[]}`) },
		"removed": func(store *replica.Store) *Ledger {
			l := lead(store, quota)
			l.SetRules(start, "default", ruleSet(2, `{"rules":[]}`))
			return l
		},
		"expired": func(store *replica.Store) *Ledger {
			l := lead(store, quota)
			l.Tick(start + 3601*second)
			l.Tick(start + 3602*second)
			return l
		},
	} {
		t.Run(name, func(t *testing.T) {
			store := replica.NewStore()
			spend(t, store, "a", "b")
			if apply(t, store, entriesOf(t, change(store))); stock(store) > 0 {
				t.Errorf("it still holds %d keys", stock(store))
			}
		})
	}
}

func TestARuleThatIsRemovedAndAddedAtOnceKeepsWhatItSpendsNext(t *testing.T) {
	store := replica.NewStore()
	spend(t, store, "a", "a")
	l := lead(store, quota)
	l.SetRules(start, "default", ruleSet(2, `{"rules":[]}`))
	l.SetRules(start, "default", ruleSet(3, quota))
	for want := int64(9); want > 6; want-- {
		c := l.Checkpoint(l.now + second)
		succeed(t, c.Write(store.Apply))
		l.Committed(l.now, c)
		if left := ask(t, l, "a"); left != want {
			t.Fatalf("the key has %d left, want %d", left, want)
		}
	}
}

func TestDamagedOrNewerDataIsRefusedAndChangesNothing(t *testing.T) {
	store := replica.NewStore()
	spend(t, store, "a")
	good := written(store.Snapshot())
	refused := func(err error, cause string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want an error with %q", err, cause)
		}
		if !bytes.Equal(written(store.Snapshot()), good) {
			t.Fatal("the store changed")
		}
	}

	newer := must(proto.Marshal(&stored.Checkpoint{Version: 2, Clients: []*stored.Client{{Id: "c", Dropped: true}}}))
	for cause, entry := range map[string][]byte{"format 2": newer, "damaged": {0xff, 0xff, 0xff}} {
		refused(store.Apply(entry), cause)
		snapshot := slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(entry))), entry, make([]byte, 4))
		refused(store.Restore(bytes.NewReader(snapshot)), cause)
	}
	refused(store.Restore(strings.NewReader("\xff\xff\xff\xff")), "damaged")
	for n := range good {
		refused(store.Restore(bytes.NewReader(good[:n])), "cut short")
	}
}

func TestALeaderCommitsNothingAfterABudgetItCannotRead(t *testing.T) {
	store := replica.NewStore()
	spend(t, store, "a")
	store.Table(store.Rules()[0]).Put("a", []byte{0x63})
	l := lead(store, quota)
	ask(t, l, "a")
	if err := l.Checkpoint(start + 2*second).Write(store.Apply); err == nil || !strings.Contains(err.Error(), `rule "r"`) {
		t.Errorf("got %v, want an error that names the rule", err)
	}
}
