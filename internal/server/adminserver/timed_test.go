package adminserver

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/internal/server/state"
	"github.com/sluice/sluice/rules"
)

const forGood = time.Duration(0)

// A story is a catalog and a clock, changed as a leader would change them.
type story struct {
	t         *testing.T
	catalog   state.Catalog
	sets      currentSets
	now       time.Time
	namespace string
	lagging   error
}

func newStory(t *testing.T, file string) *story {
	s := &story{t: t, now: time.Date(2030, 1, 2, 3, 0, 0, 0, time.UTC), namespace: "default"}
	s.do(push(s.parse(file)), forGood)
	return s
}

func (s *story) parse(file string) *rules.Set {
	s.t.Helper()
	set, err := rules.Parse([]byte(file))
	s.check(err)
	return set
}

func (s *story) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *story) try(e edit, after time.Duration) (*api.ChangeResult, error) {
	options := &api.ChangeOptions{Namespace: s.namespace, RevertAfter: durationpb.New(after)}
	next, result, err := planner{catalog: s.catalog, sets: &s.sets, now: s.now, lagging: s.lagging, options: options}.plan(e)
	if err != nil || next == nil {
		return result, err
	}
	// Through JSON, as in the log.
	entry, err := json.Marshal(next)
	s.check(err)
	stored := new(state.Revision)
	s.check(json.Unmarshal(entry, stored))
	s.catalog, err = s.catalog.With(stored)
	s.check(err)
	return result, nil
}

func (s *story) do(e edit, after time.Duration) *api.ChangeResult {
	s.t.Helper()
	result, err := s.try(e, after)
	s.check(err)
	return result
}

func (s *story) limit(name string, count int) edit {
	return setRule(s.parse(fmt.Sprintf("rules: [{resource: %s, limit: %d/s}]", name, count)))
}

func (s *story) current() *state.Revision { return s.catalog[s.namespace].Current() }

// wait moves the clock, and makes the reverts that are then due.
func (s *story) wait(d time.Duration) {
	s.t.Helper()
	s.now = s.now.Add(d)
	for number := range dueTimes(s.current()) {
		s.do(expire(number), forGood)
	}
}

// want checks the limits, as in "a=1 b=2", and the revisions that are pending.
func (s *story) want(limits string, pending ...uint64) {
	s.t.Helper()
	set, err := decode(s.current())
	s.check(err)
	var got []string
	for _, r := range set.Rules {
		got = append(got, fmt.Sprintf("%s=%v", r.Resource, r.Limit.Count))
	}
	list, err := pendingInfo(s.catalog[s.namespace])
	s.check(err)
	var numbers []uint64
	for _, p := range list {
		numbers = append(numbers, p.Revision)
	}
	if strings.Join(got, " ") != limits || !slices.Equal(numbers, pending) {
		s.t.Fatalf("the limits are %q with %v pending, want %q with %v", got, numbers, limits, pending)
	}
}

const twoRules = "rules: [{resource: a, limit: 1/s}, {resource: b, limit: 1/s}]"

func TestATimedChangeOutlivesEditsOfOtherRules(t *testing.T) {
	s := newStory(t, twoRules)
	s.do(s.limit("a", 2), 5*time.Minute)
	for i := range 2 * state.MaxHistory {
		if result := s.do(s.limit("b", i+2), forGood); result.RevertCancelled {
			t.Fatal("an edit of another rule cancelled the revert")
		}
	}
	s.do(push(s.parse("rules: [{resource: a, limit: 2/s}, {resource: b, limit: 7/s}]")), forGood)
	s.wait(5*time.Minute - 1)
	s.want("a=2 b=7", 2)
	s.wait(1)
	s.want("a=1 b=7")
	if i := slices.IndexFunc(s.catalog["default"], func(r *state.Revision) bool { return r.Reverts != nil }); i >= 0 {
		t.Errorf("revision %d still holds saved entries", s.catalog["default"][i].Number)
	}
}

func TestEachTimedChangeHasItsOwnTime(t *testing.T) {
	s := newStory(t, twoRules)
	s.do(s.limit("a", 2), 5*time.Minute)
	s.do(s.limit("b", 3), time.Hour)
	s.do(s.limit("c", 4), time.Minute)
	s.want("a=2 b=3 c=4", 4, 2, 3)
	s.wait(time.Minute)
	s.want("a=2 b=3", 2, 3)
	s.wait(4 * time.Minute)
	s.want("a=1 b=3", 3)
	s.wait(time.Hour)
	s.want("a=1 b=1")
}

func TestAnEntryThatWasChangedSinceStays(t *testing.T) {
	s := newStory(t, twoRules)
	s.do(push(s.parse("rules: [{resource: a, limit: 2/s}, {resource: b, limit: 2/s}]")), time.Minute)
	if result := s.do(s.limit("a", 3), forGood); !result.RevertCancelled || !slices.Equal(result.Cancelled, []string{"a"}) {
		t.Fatalf("the answer is %v", result)
	}
	s.do(s.limit("a", 2), forGood)
	s.wait(time.Minute)
	s.want("a=2 b=1")
}

func TestTimedChangesOfOneRule(t *testing.T) {
	begin := func(first, second time.Duration) *story {
		s := newStory(t, twoRules)
		s.do(s.limit("a", 2), first)
		s.do(s.limit("a", 3), second)
		return s
	}
	s := begin(time.Hour, time.Minute)
	s.wait(time.Minute)
	s.want("a=2 b=1", 2)
	s.wait(time.Hour)
	s.want("a=1 b=1")

	s = begin(time.Minute, time.Hour)
	s.wait(time.Minute)
	s.want("a=3 b=1", 3)
	s.wait(time.Hour)
	s.want("a=1 b=1")

	s = begin(time.Minute, time.Hour)
	s.do(keep(2), forGood)
	s.wait(time.Hour)
	s.want("a=2 b=1")

	s = begin(time.Hour, time.Minute)
	s.do(keep(3), forGood)
	s.want("a=3 b=1")
}

func TestKeepRevertAndPostpone(t *testing.T) {
	s := newStory(t, twoRules)
	s.do(s.limit("a", 2), time.Minute)
	s.do(s.limit("b", 2), time.Minute)
	s.do(s.limit("c", 2), time.Minute)
	s.do(keep(2), forGood)
	s.do(revert(3), forGood)
	if result := s.do(postpone(4, time.Hour), time.Hour); !result.RevertAt.AsTime().Equal(s.now.Add(time.Hour)) {
		t.Fatalf("the answer is %v", result)
	}
	s.wait(time.Minute)
	s.want("a=2 b=1 c=2", 7)
	for _, e := range []edit{keep(3), revert(3), revert(0), revert(99)} {
		if _, err := s.try(e, forGood); err == nil {
			t.Error("a revision with nothing to keep or revert was accepted")
		}
	}
	s.wait(time.Hour)
	s.want("a=2 b=1")
}

func TestGivingARuleAgainKeepsItOrMovesItsTime(t *testing.T) {
	s := newStory(t, twoRules)
	s.do(s.limit("a", 2), time.Minute)
	if !s.do(s.limit("b", 1), forGood).Unchanged {
		t.Error("giving another rule again made a revision")
	}
	s.do(s.limit("b", 2), time.Minute)
	s.do(s.limit("a", 2), time.Hour)
	s.want("a=2 b=2", 3, 4)
	s.do(s.limit("b", 2), forGood)
	s.wait(time.Hour)
	s.want("a=1 b=2")
}

func TestRevertOfOneOldChange(t *testing.T) {
	s := newStory(t, twoRules)
	s.do(push(s.parse("rules: [{resource: b, limit: 2/s}, {resource: c, limit: 2/s}]")), forGood)
	s.do(s.limit("c", 3), forGood)
	s.do(revert(2), forGood)
	s.want("a=1 b=1 c=3")
}

func TestEveryKindOfEntryComesBackAsItWasWritten(t *testing.T) {
	s := newStory(t, `
rules: [{resource: "<a>", limit: 1/s}, {resource: b, limit: 1/s}, {name: x, resource: c, limit: 1/s, flow_id: 9007199254740993}]
breakers: [{resource: db, strategy: error-count, threshold: 1}]
access: [{name: office, resource: b, label: ip, deny: [bad]}]
system: {max_concurrency: 10}`)
	want := s.current().Rules
	s.do(push(s.parse(`
rules: [{resource: b, limit: 1/s}, {resource: new, limit: 1/s}]
breakers: [{name: x, resource: c, strategy: error-count, threshold: 1}]`)), time.Minute)
	s.wait(time.Minute)
	if got := s.current().Rules; string(got) != string(want) {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestATimedFirstRevisionLeavesNoRules(t *testing.T) {
	s := newStory(t, twoRules)
	s.namespace = "new"
	s.do(s.limit("a", 1), time.Minute)
	s.wait(time.Minute)
	s.want("")
}

func TestAFlowIDStaysFreeForItsRevert(t *testing.T) {
	s := newStory(t, "rules: [{resource: a, limit: 1/s, flow_id: 7}, {resource: b, limit: 1/s}]")
	s.do(deleteRule("a"), time.Minute)
	take := setRule(s.parse("rules: [{resource: c, limit: 1/s, flow_id: 7}]"))
	for _, s.namespace = range []string{"other", "default"} {
		if _, err := s.try(take, forGood); err == nil || !strings.Contains(err.Error(), "flow_id") || !strings.Contains(err.Error(), "revision 2") {
			t.Errorf("in namespace %s: %v", s.namespace, err)
		}
	}
	s.do(keep(2), forGood)
	s.do(take, forGood)
}

func TestNoRuleComesToDependOnOneThatARevertRemoves(t *testing.T) {
	const first = `{name: first, resource: "descriptor(a)", limit: 1/s}`
	s := newStory(t, twoRules)
	s.do(push(s.parse("rules: ["+first+"]")), time.Minute)
	depend := push(s.parse("rules: [" + first + `, {resource: "descriptor(b)", limit: 1/s, replaces: [first]}]`))
	for _, after := range []time.Duration{forGood, time.Hour} {
		if _, err := s.try(depend, after); err == nil || !strings.Contains(err.Error(), "revert of revision 2") {
			t.Errorf("for %v: %v", after, err)
		}
	}
	s.do(depend, time.Second)
}

// The entries are as the machine of format 1 stored them.
func TestARevertPendingInFormat1DataHappens(t *testing.T) {
	machine := state.New(nil)
	for i, limit := range []string{"1/s", "2/s"} {
		set := base64.StdEncoding.EncodeToString(fmt.Appendf(nil, `{"namespace":"default","rules":[{"resource":"a","limit":%q}]}`, limit))
		timed := []string{"", `,"revert_at":"2030-01-02T03:05:00Z","revert_to":1`}[i]
		entry := fmt.Appendf([]byte{1, 'r'}, `{"namespace":"default","number":%d,"time":"2030-01-02T03:00:00Z","rules":%q,"rule_count":1%s}`, i+1, set, timed)
		if verdict := machine.Apply(entry); verdict != nil {
			t.Fatal(verdict)
		}
	}
	s := newStory(t, twoRules)
	s.catalog, _ = machine.Catalog()
	s.wait(4 * time.Minute)
	s.want("a=2", 2)
	s.wait(time.Minute)
	s.want("a=1")
}

func TestPendingRevertsAreBounded(t *testing.T) {
	s := newStory(t, twoRules)
	for i := range maxReverts {
		s.do(s.limit("a", i+2), time.Hour)
	}
	if _, err := s.try(s.limit("b", 2), time.Hour); !errors.Is(err, state.ErrLimit) {
		t.Errorf("one too many: %v", err)
	}
	s.do(s.limit("b", 2), forGood)
	s.wait(time.Hour)
	s.want("a=1 b=2")
}

func TestBesideNodesOfFormat1(t *testing.T) {
	s := newStory(t, twoRules)
	s.lagging = errors.New("n2 reads format 1")
	s.do(s.limit("a", 2), time.Minute)
	s.do(s.limit("b", 2), time.Hour)
	if r := s.current(); r.Reverts != nil || r.RevertTo != 1 || !r.RevertAt.Equal(s.now.Add(time.Hour)) {
		t.Fatalf("a node of format 1 would not make the revert of %+v", r)
	}
	if result := s.do(s.limit("c", 1), forGood); !slices.Equal(result.Cancelled, []string{"a", "b"}) {
		t.Fatalf("the answer is %v", result)
	}
	s.want("a=2 b=2 c=1")

	s.do(s.limit("a", 3), time.Minute)
	s.wait(time.Minute)
	s.want("a=2 b=2 c=1")

	// What format 1 left pending becomes independent once every node is upgraded.
	s.do(s.limit("a", 4), time.Minute)
	s.lagging = nil
	s.do(s.limit("b", 5), forGood)
	s.want("a=4 b=5 c=1", 7)
	s.wait(time.Minute)
	s.want("a=2 b=5 c=1")
}

func TestAFormat1RevertThatUndoesNothingEnds(t *testing.T) {
	s := newStory(t, twoRules)
	s.lagging = errors.New("n2 reads format 1")
	s.do(s.limit("a", 2), time.Minute)
	s.do(s.limit("a", 1), time.Minute)
	s.wait(time.Minute)
	s.want("a=1 b=1")
}

// Whatever timed changes come between, each rule ends as the last change for good left it.
func TestOnlyChangesForGoodLast(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := newStory(t, twoRules)
		lasting := map[string]int{"a": 1, "b": 1}
		for step := range 25 {
			name, count := []string{"a", "b"}[random.IntN(2)], step+2
			if random.IntN(4) == 0 {
				s.do(s.limit(name, count), forGood)
				lasting[name] = count
			} else {
				s.do(s.limit(name, count), time.Duration(1+random.IntN(10))*time.Minute)
			}
			s.wait(time.Duration(random.IntN(3)) * time.Minute)
		}
		s.wait(time.Hour)
		s.want(fmt.Sprintf("a=%d b=%d", lasting["a"], lasting["b"]))
	}
}

func TestAPushedSetIsNotParsedAgain(t *testing.T) {
	s := newStory(t, twoRules)
	pushed := s.parse("rules: [{resource: a, limit: 5/s}]")
	s.do(push(pushed), forGood)
	got, err := s.sets.decode(s.current())
	s.check(err)
	if &got.Rules[0] != &pushed.Rules[0] || got.Namespace != "default" {
		t.Errorf("got another set: %+v", got)
	}
}
