package fleet

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/api"
)

const (
	namesPeriod = 60 * second
	keptNames   = 256 // in each period
	shownNames  = 20
)

// recentNames counts requests by name over the present period and the one before,
// so that even one request stays in view for a minute. Its memory is bounded:
// when a period's table is full, the quieter half makes room.
type recentNames struct {
	older, newer period
}

type period struct {
	from   int64
	total  float64
	counts map[string]float64 // nil until the period has a request
}

// A NameCount is a resource or a namespace, and its recent requests.
type NameCount struct {
	Name           string
	Requests, Rate float64 // in all, and a second
}

// advance drops what is older than two periods.
func (r *recentNames) advance(now int64) {
	switch age := now - r.newer.from; {
	case r.older.counts == nil && r.newer.counts == nil, age >= 2*namesPeriod:
		*r = recentNames{newer: period{from: now}}
	case age >= namesPeriod:
		r.older, r.newer = r.newer, period{from: r.newer.from + namesPeriod}
	}
}

// addTotal counts requests, whether or not their names are known. They were made
// between the instants from and now.
func (r *recentNames) addTotal(from, now int64, requests uint64) {
	r.advance(now)
	if r.newer.counts == nil {
		r.newer.counts = map[string]float64{}
		if r.older.counts == nil {
			r.newer.from = max(from, now-namesPeriod/2)
		}
	}
	r.newer.total += float64(requests)
}

// addName gives a name to some of the requests that addTotal has just counted.
func (r *recentNames) addName(name string, requests uint64) {
	counts := r.newer.counts
	name = clip(name)
	if _, known := counts[name]; !known && len(counts) >= keptNames {
		for _, quiet := range ranked(counts, 1)[keptNames/2:] {
			delete(counts, quiet.Name)
		}
	}
	counts[name] += float64(requests)
}

// list returns the busiest names that pass, and the rate of all requests.
func (r *recentNames) list(now int64, passes func(name string) bool) (busiest []NameCount, rate float64) {
	r.advance(now)
	from := r.newer.from
	if r.older.counts != nil {
		from = r.older.from
	}
	seconds := float64(max(now-from, second)) / float64(second)
	counts := map[string]float64{}
	maps.Copy(counts, r.older.counts)
	for name, n := range r.newer.counts {
		counts[name] += n
	}
	total := r.older.total + r.newer.total
	for _, n := range ranked(counts, seconds) {
		switch {
		case len(busiest) == shownNames:
		case passes(n.Name):
			busiest = append(busiest, n)
		default:
			total -= n.Requests
		}
	}
	return busiest, max(total, 0) / seconds
}

func ranked(counts map[string]float64, seconds float64) []NameCount {
	names := make([]NameCount, 0, len(counts))
	for name, n := range counts {
		names = append(names, NameCount{name, n, n / seconds})
	}
	slices.SortFunc(names, func(a, b NameCount) int {
		return cmp.Or(cmp.Compare(b.Requests, a.Requests), strings.Compare(a.Name, b.Name))
	})
	return names
}

func namesForAPI(names []NameCount) (out []*api.FleetName) {
	for _, n := range names {
		out = append(out, &api.FleetName{Name: n.Name, Rate: n.Rate})
	}
	return out
}
