package keyserver

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/keys"
)

// after yields a table's keys as the key table does: those after a position.
func after(table []keys.Listed, position string) iter.Seq[keys.Listed] {
	return slices.Values(table[1+slices.IndexFunc(table, func(l keys.Listed) bool { return l.Cursor == position }):])
}

func TestPagesHoldEachSelectedKeyOnceAndInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		table := make([]keys.Listed, rapid.IntRange(0, 60).Draw(t, "keys"))
		for i := range table {
			table[i] = keys.Listed{Key: fmt.Sprintf("%d é", (i*37)%61), Cursor: fmt.Sprintf("\xff%d", i)}
			table[i].Usage.Used = rapid.Int64Range(0, 5).Draw(t, "used")
			table[i].Usage.BlockedUntil = rapid.Int64Range(0, 1).Draw(t, "blocked until")
		}
		asked := query{
			filter: rapid.SampledFrom([]string{"", "1"}).Draw(t, "filter"), blocked: rapid.Bool().Draw(t, "blocked"),
			byUse: rapid.Bool().Draw(t, "by use"), size: rapid.IntRange(1, 12).Draw(t, "size"),
		}
		want := slices.DeleteFunc(slices.Clone(table), func(l keys.Listed) bool {
			return !strings.Contains(l.Key, asked.filter) || asked.blocked && l.Usage.BlockedUntil == 0
		})
		if asked.byUse {
			slices.SortFunc(want, func(a, b keys.Listed) int { return strings.Compare(a.Key, b.Key) })
			slices.SortStableFunc(want, func(a, b keys.Listed) int { return int(b.Usage.Used - a.Usage.Used) })
		}

		var got []keys.Listed
		for cursor, more := "", true; more; more = cursor != "" {
			q := asked
			if !q.resume(cursor) {
				t.Fatalf("the cursor %q is refused", cursor)
			}
			page, next := q.page(t.Context(), after(table, q.position))
			if next != "" && len(page) != asked.size || cursor != "" && len(page) == 0 {
				t.Fatalf("a page of %d between %q and %q", len(page), cursor, next)
			}
			got, cursor = append(got, page...), next
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
