package ledger

import (
	"testing"

	"github.com/sluice/sluice/internal/keys"
	"github.com/sluice/sluice/internal/server/replica"
)

// Decisions wait for an edit. One key is locked during this one, so an edit that went
// over all keys would never end, whether they are 10,000 or 500,000.
func TestAnEditOfTheWindowVisitsNoKeyAndKeepsWhatEachSpent(t *testing.T) {
	const (
		before = `{"rules":[{"name":"r","resource":"r","limit":"5/5s","per":["user"]}]}`
		after  = `{"rules":[{"name":"r","resource":"r","limit":"5/m","per":["user"]}]}`
	)
	store, users := replica.NewStore(), manyKeys()
	l := lead(store, before)
	ask(t, l, users...)

	var locked keys.Txn
	n := l.namespaces["default"]
	locked.Add(n.rules[sortedKeys(n.rules)[0]].budgets, users[0], "")
	locked.Open(start)
	l.SetRules(start, "default", ruleSet(2, after))
	locked.Close()

	apply(t, store, entriesOf(t, l))
	if left := ask(t, lead(store, after), users[1]); left != 3 || stock(store) != len(users) {
		t.Errorf("the next leader has %d keys and leaves one of them %d, want %d and 3", stock(store), left, len(users))
	}
}
