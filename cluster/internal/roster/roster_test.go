package roster

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

const deadAfter = time.Minute

// seats reads a roster, a word for each member: L leader, V voter, n nonvoter; then
// "-" silent for 1 s, "!" for 15 s, "x" dead, "~" catching up, ">" leaving.
func seats(words string) (r Roster) {
	for i, w := range strings.Fields(words) {
		s := Seat{ID: strconv.Itoa(i), Leader: w[0] == 'L', Voter: w[0] != 'n', Leaving: w[1:] == ">"}
		s.Silent = map[string]time.Duration{"-": time.Second, "!": 15 * time.Second, "x": deadAfter}[w[1:]]
		s.Live = s.Silent == 0
		s.CaughtUp = s.Live && w[1:] != "~"
		r = append(r, s)
	}
	return r
}

// play applies steps until there are none, and fails if one costs the quorum.
func play(t *testing.T, r Roster, next func(Roster) Step) (string, Roster) {
	t.Helper()
	r = slices.Clone(r)
	var story []string
	for range 30 {
		step := next(r)
		i := slices.IndexFunc(r, func(s Seat) bool { return s.ID == step.Seat.ID })
		switch step.Change {
		case None:
			return strings.Join(story, " "), r
		case Wait:
			return "wait", r
		case Remove:
			r = slices.Delete(r, i, i+1)
		default:
			r[i].Voter = step.Change == Promote
		}
		story = append(story, map[Change]string{Promote: "+", Demote: "-", Remove: "x"}[step.Change]+step.Seat.ID)
		if !quorate(r) {
			t.Fatalf("%v lost the quorum: %+v", story, r)
		}
	}
	t.Fatalf("no end to %v", story)
	return "", nil
}

func quorate(r Roster) bool {
	return 2*r.count(func(s Seat) bool { return s.Voter && s.Live }) > r.count(votes)
}

func tend(r Roster) Step { return r.Tend(deadAfter) }

func TestTend(t *testing.T) {
	for roster, want := range map[string]string{
		"L n n":         "+1 +2",
		"L n~ n-":       "",
		"L V V n":       "",
		"L V V n n n n": "+3 +4",
		"L V V n n>":    "",
		"L V V- n":      "",
		"L V V! n":      "-2 +3",
		"L V Vx":        "",
		"L V Vx n":      "-2 x2 +3",
		"L V V nx n!":   "x3",
		"L V V V V!":    "",
		"L V V V Vx":    "-4 x4 -1",
		"L V V V-":      "-3",
	} {
		if got, _ := play(t, seats(roster), tend); got != want {
			t.Errorf("%s: got %q, want %q", roster, got, want)
		}
	}
}

func TestRelease(t *testing.T) {
	for _, c := range []struct{ roster, withDisk, forGood string }{
		{"L n> V V", "x1", "x1"},
		{"L V>", "x1", "x1"},
		{"L V> V", "", "x1"},
		{"L V> V n", "+3 x1", "+3 x1"},
		{"L V> V n>", "", "x1"},
		{"L V> V n~", "wait", "wait"},
		{"L V> V- n", "+3 x1", "+3 x1"},
		{"L V> V-", "", "-2 x1"},
		{"L V> V V V", "", "x1"},
	} {
		for forGood, want := range map[bool]string{false: c.withDisk, true: c.forGood} {
			if got, _ := play(t, seats(c.roster), func(r Roster) Step { return r.Release("1", forGood, true) }); got != want {
				t.Errorf("%s, for good %v: got %q, want %q", c.roster, forGood, got, want)
			}
		}
	}
}

func TestEverySmallRosterSettlesWithItsQuorum(t *testing.T) {
	kinds := strings.Fields("V V- V! Vx V> n n~ nx n>")
	var grow func(words string, from, left int)
	grow = func(words string, from, left int) {
		if r := seats(words); quorate(r) {
			if _, end := play(t, r, tend); end.count(votes) > 5 {
				t.Fatalf("%s ends with %d voters", words, end.count(votes))
			}
			for _, s := range r {
				if s.Leaving {
					play(t, r, func(r Roster) Step { return r.Release(s.ID, false, false) })
					if _, end := play(t, r, func(r Roster) Step { return r.Release(s.ID, true, false) }); slices.Contains(end, s) {
						t.Fatalf("%s: %s left for good and is still a member", words, s.ID)
					}
				}
			}
		}
		for i := from; i < len(kinds) && left > 0; i++ {
			grow(words+" "+kinds[i], i, left-1)
		}
	}
	grow("L", 0, 6)
}

func TestSuccessor(t *testing.T) {
	for roster, want := range map[string]string{
		"L":         " false false",
		"L V- n V":  "3 true false",
		"L V> V- n": "3 true false",
		"L V~ V-":   " false true",
		"L V> n>":   " false false",
	} {
		if s, ok, coming := seats(roster).Successor(); fmt.Sprint(s.ID, " ", ok, coming) != want {
			t.Errorf("%s: got %q %v %v, want %s", roster, s.ID, ok, coming, want)
		}
	}
}

func TestDecide(t *testing.T) {
	at := func(id, cluster, leader string) Sighting {
		return Sighting{Listed: true, ID: id, Address: id, Cluster: cluster, Leader: leader}
	}
	a, b, down := at("a", "", ""), at("b", "", ""), Sighting{Listed: true, Err: errors.New("down")}
	fresh := Seeker{ID: "a", MayFound: true}
	for _, c := range []struct {
		seeker Seeker
		seen   []Sighting
		want   string
	}{
		{fresh, []Sighting{b, a, a}, "found a b"},
		{fresh, []Sighting{a, b, down}, "wait a cluster is founded only when every peer answers: down"},
		{fresh, []Sighting{b}, "wait no peer has a cluster, and this node is not among"},
		{Seeker{ID: "a"}, []Sighting{a, b}, "wait no peer has a cluster, and founding one by a DNS name"},
		{Seeker{ID: "a", Expect: 3, MayFound: true}, []Sighting{a, b, b}, "wait 2 of the 3"},
		{fresh, []Sighting{a, b, at("c", "X", "")}, "wait the cluster has no leader"},
		{fresh, []Sighting{a, down, at("c", "X", "d")}, "join d"},
		{fresh, []Sighting{at("c", "X", "c"), at("d", "X", "old")}, "join c"},
		{fresh, []Sighting{at("c", "X", "c"), at("d", "Y", "d")}, "wait the peers are of different clusters"},
		{fresh, []Sighting{at("c", "X", "c"), at("d", "Y", "d"), at("e", "Y", "")}, "join d"},
		{Seeker{ID: "a", Cluster: "X", MayFound: true}, []Sighting{b, at("d", "Y", "d")}, "wait the cluster has no leader; b has no data; d is of another"},
	} {
		course := c.seeker.Decide(c.seen)
		got := "wait " + course.Wait
		if course.Join != "" {
			got = "join " + course.Join
		} else if course.Found != nil {
			got = "found"
			for _, o := range course.Found {
				got += " " + o.ID
			}
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%+v seeing %+v: got %q, want %q", c.seeker, c.seen, got, c.want)
		}
	}
}

func TestOneName(t *testing.T) {
	a, b, down := Sighting{ID: "a"}, Sighting{ID: "b"}, Sighting{Err: errors.New("down")}
	for _, c := range []struct {
		seen        []Sighting
		only, group bool
		count       int
	}{
		{[]Sighting{down, a, a}, false, false, 1},
		{[]Sighting{down, down}, false, false, 2},
		{[]Sighting{a, b, down}, false, true, 3},
		{[]Sighting{a}, true, true, 1},
	} {
		if got, group := OneName(c.seen, c.only); len(got) != c.count || group != c.group {
			t.Errorf("%+v: got %v, %v", c, got, group)
		}
	}
}
