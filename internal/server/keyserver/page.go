package keyserver

import (
	"cmp"
	"context"
	"encoding/base64"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/keys"
)

// A cursor begins with the order of its listing.
const (
	inTableOrder = "t"
	inOrderOfUse = "u"
)

// query selects one page of a rule's keys. A cursor holds all that the next page
// needs, so the leader keeps nothing between pages, and another can go on.
type query struct {
	filter  string
	blocked bool
	byUse   bool
	size    int

	position string       // where the key table goes on, unless byUse
	last     *keys.Listed // of the page before, if byUse
}

// resume reports whether the cursor is one that a page in this order gave, or is empty.
func (q *query) resume(cursor string) bool {
	if cursor == "" {
		return true
	}
	data, err := base64.RawURLEncoding.DecodeString(cursor[1:])
	if err != nil {
		return false
	}
	if !q.byUse {
		q.position = string(data)
		return cursor[:1] == inTableOrder
	}
	used, key, _ := strings.Cut(string(data), " ")
	q.last = &keys.Listed{Key: key}
	q.last.Usage.Used, err = strconv.ParseInt(used, 10, 64)
	return cursor[:1] == inOrderOfUse && err == nil
}

func (q *query) cursorAfter(l keys.Listed) string {
	if q.byUse {
		return inOrderOfUse + base64.RawURLEncoding.EncodeToString([]byte(strconv.FormatInt(l.Usage.Used, 10)+" "+l.Key))
	}
	return inTableOrder + base64.RawURLEncoding.EncodeToString([]byte(l.Cursor))
}

// page returns the page and the cursor of the next, or "" if there is none. It
// gives up when ctx ends.
func (q *query) page(ctx context.Context, all iter.Seq[keys.Listed]) (page []keys.Listed, next string) {
	// One key more than the page holds shows that another page follows.
	if q.byUse {
		page = mostUsed(q.selected(ctx, all), q.size+1)
	} else {
		for l := range q.selected(ctx, all) {
			if page = append(page, l); len(page) > q.size {
				break
			}
		}
	}
	if len(page) <= q.size {
		return page, ""
	}
	return page[:q.size], q.cursorAfter(page[q.size-1])
}

func (q *query) selected(ctx context.Context, all iter.Seq[keys.Listed]) iter.Seq[keys.Listed] {
	return func(yield func(keys.Listed) bool) {
		for l := range all {
			if ctx.Err() != nil || q.selects(l) && !yield(l) {
				return
			}
		}
	}
}

func (q *query) selects(l keys.Listed) bool {
	if q.blocked && l.Usage.BlockedUntil == 0 {
		return false
	}
	if q.last != nil && byUse(l, *q.last) <= 0 {
		return false
	}
	return strings.Contains(l.Key, q.filter)
}

// mostUsed returns the first n keys in order of use, in memory for 2n.
func mostUsed(all iter.Seq[keys.Listed], n int) []keys.Listed {
	var best []keys.Listed
	cut := false // then best[n-1] is the last that can still be among them
	for l := range all {
		if cut && byUse(l, best[n-1]) > 0 {
			continue
		}
		if best = append(best, l); len(best) == 2*n {
			slices.SortFunc(best, byUse)
			best, cut = best[:n], true
		}
	}
	slices.SortFunc(best, byUse)
	return best[:min(n, len(best))]
}

func byUse(a, b keys.Listed) int {
	if order := cmp.Compare(b.Usage.Used, a.Usage.Used); order != 0 {
		return order
	}
	return strings.Compare(a.Key, b.Key)
}
