package ledger

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/sluice/sluice/internal/server/ledger/stored"
	"github.com/sluice/sluice/internal/wire"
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

func lead(store *Store, json string) (*Ledger, error) {
	return New(Config{Epoch: 1, Hold: 5 * second}, start, store, map[string]*RuleSet{"default": must(ParseRuleSet(1, []byte(json)))})
}

// spend has a new leader charge each key a token, and commit. It returns what the
// first key has left, and the entries.
func spend(t *testing.T, store *Store, keys ...string) (left int64, entries [][]byte) {
	t.Helper()
	l := must(lead(store, quota))
	st := must(l.Attach(start, &wire.Hello{ClientId: "c", Namespace: "default"}, func() {}))
	m := &wire.ClientMessage{Seq: must(l.Next(start, st)).GetAcked() + 1}
	for _, key := range keys {
		m.Asks = append(m.Asks, &wire.Ask{Rule: sortedKeys(l.books["default"].pools)[0], Key: key, Count: 1})
	}
	succeed(t, l.Receive(start, st, m))
	left = must(l.Next(start, st)).GetAnswers()[0].GetRemaining()
	return left, commit(t, l, store)
}

func commit(t *testing.T, l *Ledger, store *Store) [][]byte {
	t.Helper()
	entries := must(l.Checkpoint(l.now + second).Entries())
	for _, entry := range entries {
		succeed(t, store.Apply(entry))
	}
	return entries
}

func written(snapshot io.WriterTo) []byte {
	var b bytes.Buffer
	if n := must(snapshot.WriteTo(&b)); n != int64(b.Len()) {
		panic(fmt.Sprintf("it wrote %d bytes and reported %d", b.Len(), n))
	}
	return b.Bytes()
}

func TestASnapshotIsTheStoreAsItWasWhenTaken(t *testing.T) {
	store := NewStore()
	spend(t, store, "a", "a", "a")
	snapshot := store.Snapshot()
	spend(t, store, "a", "b")

	restored := NewStore()
	spend(t, restored, "b")
	rest := bytes.NewBuffer(append(written(snapshot), "what follows"...))
	succeed(t, restored.Restore(rest))
	if rest.String() != "what follows" {
		t.Errorf("Restore left %q unread", rest)
	}
	if seq := restored.clients["c"].GetSeq(); seq != 1 {
		t.Errorf("the client is counted up to message %d, want 1", seq)
	}
	for key, want := range map[string]int64{"a": 6, "b": 9} {
		if left, _ := spend(t, restored, key); left != want {
			t.Errorf("%s has %d left, want %d", key, left, want)
		}
	}
}

func TestALargeCheckpointIsCutIntoEntriesWithTheClientsLast(t *testing.T) {
	keys := make([]string, 10_000)
	for i := range keys {
		keys[i] = fmt.Sprintf("%0200d", i)
	}
	store := NewStore()
	_, entries := spend(t, store, keys...)
	if len(entries) < 4 {
		t.Errorf("%d entries", len(entries))
	}
	for i, entry := range entries {
		var part stored.Checkpoint
		succeed(t, proto.Unmarshal(entry, &part))
		if len(entry) > partSize*11/10 || (len(part.GetClients()) > 0) != (i == len(entries)-1) {
			t.Errorf("entry %d has %d bytes and %d clients", i, len(entry), len(part.GetClients()))
		}
	}

	restored := NewStore()
	succeed(t, restored.Restore(bytes.NewReader(written(store.Snapshot()))))
	id := store.ruleKeys()[0]
	if len(restored.budgets[id]) != len(keys) || !maps.Equal(restored.budgets[id], store.budgets[id]) {
		t.Errorf("%d keys were restored of %d, or they differ", len(restored.budgets[id]), len(keys))
	}
}

func TestTheStoreForgetsRemovedRulesAndExpiredKeys(t *testing.T) {
	for name, change := range map[string]func(*Store) *Ledger{
		"removed between leaders": func(store *Store) *Ledger { return must(lead(store, `{"rules":[]}`)) },
		"removed": func(store *Store) *Ledger {
			l := must(lead(store, quota))
			l.SetRules(start, "default", must(ParseRuleSet(2, []byte(`{"rules":[]}`))))
			return l
		},
		"expired": func(store *Store) *Ledger {
			l := must(lead(store, quota))
			l.Tick(start + 3601*second)
			l.Tick(start + 3602*second)
			return l
		},
	} {
		t.Run(name, func(t *testing.T) {
			store := NewStore()
			spend(t, store, "a", "b")
			if commit(t, change(store), store); len(store.budgets) > 0 {
				t.Errorf("it still holds %q", slices.Collect(maps.Values(store.budgets)))
			}
		})
	}
}

func TestDamagedOrNewerDataIsRefusedAndChangesNothing(t *testing.T) {
	store := NewStore()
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

func TestALeaderDoesNotStartFromABudgetItCannotRead(t *testing.T) {
	store := NewStore()
	spend(t, store, "a")
	store.budgets[store.ruleKeys()[0]]["a"] = "\x63"
	if _, err := lead(store, quota); err == nil || !strings.Contains(err.Error(), `rule "r"`) {
		t.Errorf("got %v, want an error that names the rule", err)
	}
}
