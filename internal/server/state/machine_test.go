package state

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

// tape is a ledger that keeps its checkpoints end to end.
type tape struct{ data []byte }

func (t *tape) Apply(checkpoint []byte) error { t.data = append(t.data, checkpoint...); return nil }
func (t *tape) Snapshot() io.WriterTo         { return bytes.NewReader(slices.Clone(t.data)) }
func (t *tape) Restore(r io.Reader) (err error) {
	t.data, err = io.ReadAll(r)
	return err
}

func propose(t *testing.T, m *Machine, r Revision) error {
	t.Helper()
	entry, err := RevisionEntry(&r)
	if err != nil {
		t.Fatal(err)
	}
	return m.apply(entry)
}

func commit(t *testing.T, m *Machine, r Revision) {
	t.Helper()
	if err := propose(t, m, r); err != nil {
		t.Fatal(err)
	}
}

func catalogOf(m *Machine) Catalog {
	catalog, _ := m.Catalog()
	return catalog
}

func TestOneOfTwoWritersWins(t *testing.T) {
	m := New(new(tape))
	commit(t, m, Revision{Namespace: "a", Number: 1, Author: "first", RequestID: "x"})
	if err := propose(t, m, Revision{Namespace: "a", Number: 1, Author: "second", RequestID: "y"}); !errors.Is(err, ErrConflict) {
		t.Fatalf("second writer: %v", err)
	}
	if got := catalogOf(m)["a"].Current().Author; got != "first" {
		t.Fatalf("author is %q", got)
	}
}

func TestRepeatedRequestIsAppliedOnce(t *testing.T) {
	m := New(new(tape))
	commit(t, m, Revision{Namespace: "a", Number: 1, RequestID: "x"})
	commit(t, m, Revision{Namespace: "a", Number: 2})
	commit(t, m, Revision{Namespace: "a", Number: 3, RequestID: "x"})
	if got := catalogOf(m)["a"].Current().Number; got != 2 {
		t.Fatalf("revision is %d", got)
	}
}

func TestHistoryIsBoundedAndKeepsTheRevertTarget(t *testing.T) {
	m := New(new(tape))
	commit(t, m, Revision{Namespace: "a", Number: 1})
	for n := uint64(2); n <= 3*MaxHistory; n++ {
		commit(t, m, Revision{Namespace: "a", Number: n, RevertTo: 1})
	}
	history := catalogOf(m)["a"]
	if len(history) != MaxHistory || history.Find(1) == nil || history.Find(2) != nil {
		t.Fatalf("%d revisions, the oldest %d and %d", len(history), history[0].Number, history[1].Number)
	}
}

func TestSizeLimits(t *testing.T) {
	large := make([]byte, MaxSetBytes+1)
	with := func(c Catalog, namespace string, size int) (Catalog, error) {
		return c.With(&Revision{Namespace: namespace, Number: c[namespace].Current().Number + 1, Rules: large[:size]})
	}
	fill := func(c Catalog, times, size int, namespace func(int) string) Catalog {
		for i := range times {
			var err error
			if c, err = with(c, namespace(i), size); err != nil {
				t.Fatal(err)
			}
		}
		return c
	}
	numbered := func(i int) string { return fmt.Sprint(i) }

	if _, err := with(nil, "a", len(large)); !errors.Is(err, ErrLimit) {
		t.Errorf("large set: %v", err)
	}
	if got := len(fill(nil, 10, MaxSetBytes, func(int) string { return "a" })["a"]); got != MaxHistoryBytes/MaxSetBytes {
		t.Errorf("%d large revisions kept", got)
	}
	if _, err := with(fill(nil, MaxNamespaces, 1, numbered), "more", 1); !errors.Is(err, ErrLimit) {
		t.Errorf("one namespace too many: %v", err)
	}
	full := fill(nil, MaxStoredBytes/MaxSetBytes, MaxSetBytes, numbered)
	if _, err := with(full, "more", 1); !errors.Is(err, ErrLimit) {
		t.Errorf("growing a full cluster: %v", err)
	}
	if _, err := with(full, "0", 1); err != nil {
		t.Errorf("shrinking a set in a full cluster: %v", err)
	}
}

func TestFlowIDsAreUniqueAcrossNamespaces(t *testing.T) {
	m := New(new(tape))
	plain := []FlowID{{ID: 7}}
	commit(t, m, Revision{Namespace: "a", Number: 1, FlowIDs: plain})
	commit(t, m, Revision{Namespace: "b", Number: 1, FlowIDs: []FlowID{{ID: 7, Keyed: true}}})
	take := Revision{Namespace: "c", Number: 1, FlowIDs: plain}
	if err := propose(t, m, take); !errors.Is(err, ErrFlowID) || !strings.Contains(err.Error(), `"a"`) {
		t.Fatalf("id in use: %v", err)
	}
	commit(t, m, Revision{Namespace: "a", Number: 2, RevertTo: 1})
	if err := propose(t, m, take); !errors.Is(err, ErrFlowID) {
		t.Fatalf("id that a revert needs: %v", err)
	}
	commit(t, m, Revision{Namespace: "a", Number: 3})
	commit(t, m, take)
}

func TestSnapshotRoundTripIgnoresLaterEntries(t *testing.T) {
	m := New(new(tape))
	at := time.Date(2030, 1, 2, 3, 4, 5, 6, time.UTC)
	commit(t, m, Revision{Namespace: "预约", Number: 1, Time: at, Reason: "two\nlines", Rules: []byte(`{"a":"<b>"}`)})
	commit(t, m, Revision{Namespace: "预约", Number: 2, Time: at, RevertAt: at, RevertTo: 1, FlowIDs: []FlowID{{ID: 1}}})
	m.Apply(CheckpointEntry([]byte("spent")))
	want, snapshot := catalogOf(m), m.Snapshot()
	commit(t, m, Revision{Namespace: "later", Number: 1})

	var stored bytes.Buffer
	if n, err := snapshot.WriteTo(&stored); err != nil || n != int64(stored.Len()) {
		t.Fatalf("wrote %d of %d bytes: %v", n, stored.Len(), err)
	}
	ledger := new(tape)
	restored := New(ledger)
	commit(t, restored, Revision{Namespace: "replaced", Number: 1})
	if err := restored.Restore(&stored); err != nil {
		t.Fatal(err)
	}
	if got := catalogOf(restored); !reflect.DeepEqual(got, want) || string(ledger.data) != "spent" {
		t.Fatalf("restored %v and %q", got, ledger.data)
	}
}

func TestUnreadableSnapshotChangesNothing(t *testing.T) {
	for snapshot, cause := range map[string]string{
		`{"sluice_state":2,"revisions":0}` + "\n": "version 2",
		`{"sluice_state":1,"revisions":1}` + "\n": "damaged",
		"": "damaged",
	} {
		m := New(new(tape))
		commit(t, m, Revision{Namespace: "a", Number: 1})
		if err := m.Restore(strings.NewReader(snapshot)); !errors.Is(err, ErrUnreadable) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: %v", snapshot, err)
		}
		if catalogOf(m)["a"].Current().Number != 1 {
			t.Errorf("%q: the rules are gone", snapshot)
		}
	}
}

func TestUnknownEntryStopsTheMachine(t *testing.T) {
	for _, entry := range []string{"\x02r{}", "\x01?", "\x01r{", ""} {
		m := New(new(tape))
		_, changed := m.Catalog()
		if err := m.apply([]byte(entry)); !errors.Is(err, ErrUnreadable) {
			t.Fatalf("%q: %v", entry, err)
		}
		<-changed
		if err := propose(t, m, Revision{Namespace: "a", Number: 1}); !errors.Is(err, ErrUnreadable) {
			t.Errorf("%q: the next entry gave %v", entry, err)
		}
		if _, err := m.Snapshot().WriteTo(io.Discard); !errors.Is(err, ErrUnreadable) {
			t.Errorf("%q: a snapshot gave %v", entry, err)
		}
	}
}
