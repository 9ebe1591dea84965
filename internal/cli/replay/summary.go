package replay

import (
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/sluice/sluice/flow"
)

// Summary is the outcome of a whole replay. Its own counts are of rows.
type Summary struct {
	Requests      int64            `json:"requests"`
	Admitted      int64            `json:"admitted"`
	Refused       int64            `json:"refused"`
	Queued        int64            `json:"queued"` // admitted after a wait
	LongestWaitUS int64            `json:"longest_wait_us"`
	Uncovered     int64            `json:"uncovered"` // for resources that nothing in the set selects
	SystemRefused uint64           `json:"system_refused"`
	AccessRefused uint64           `json:"access_refused"`
	Rules         []RuleSummary    `json:"rules"`
	Breakers      []BreakerSummary `json:"breakers,omitempty"`
	// Notes say where the replay may differ from what its user meant.
	Notes []string `json:"notes,omitempty"`

	firstUncovered string
}

// RuleSummary counts one rule's tokens.
type RuleSummary struct {
	Name          string `json:"name"`
	Admitted      uint64 `json:"admitted"`
	Refused       uint64 `json:"refused"`
	Queued        uint64 `json:"queued"`
	ShadowRefused uint64 `json:"shadow_refused"`
}

// BreakerSummary is one breaker at the time of the last row.
type BreakerSummary struct {
	Name     string `json:"name"`
	Resource string `json:"resource"`
	State    string `json:"state"`
	Refused  uint64 `json:"refused"`
}

func (s *Summary) add(r Result) {
	s.Requests++
	if !r.Allowed {
		s.Refused++
		return
	}
	s.Admitted++
	if r.Wait > 0 {
		s.Queued++
		s.LongestWaitUS = max(s.LongestWaitUS, r.Wait.Microseconds())
	}
}

func (s *Summary) addUncovered(resource string) {
	if s.Uncovered++; s.Uncovered == 1 {
		s.firstUncovered = resource
	}
}

func (s *Summary) finish(stats flow.Stats) {
	s.SystemRefused, s.AccessRefused = stats.SystemRefused, stats.AccessRefused
	s.Rules = make([]RuleSummary, 0, len(stats.Rules))
	for _, r := range stats.Rules {
		s.Rules = append(s.Rules, RuleSummary{r.Name, r.Admitted, r.Refused, r.Queued, r.ShadowRefused})
		if r.Overflow > 0 {
			s.Notes = append(s.Notes, fmt.Sprintf("rule %q reached max_keys: %d tokens were decided on hashed budgets", r.Name, r.Overflow))
		}
	}
	for _, b := range stats.Breakers {
		s.Breakers = append(s.Breakers, BreakerSummary{b.Name, b.Resource, b.State, b.Refused})
	}
	if s.Uncovered > 0 {
		s.Notes = append(s.Notes, fmt.Sprintf("no rule selects the resource of %d of the requests, such as %.60q", s.Uncovered, s.firstUncovered))
	}
}

// String lays the summary out for a terminal, ending in a newline.
func (s *Summary) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%d requests: %d admitted, %d refused", s.Requests, s.Admitted, s.Refused)
	if s.Queued > 0 {
		fmt.Fprintf(&b, "; %d queued, for at most %v", s.Queued, time.Duration(s.LongestWaitUS)*time.Microsecond)
	}
	b.WriteString("\n")
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	if len(s.Rules) > 0 {
		fmt.Fprint(w, "\nRULE (tokens)\tADMITTED\tREFUSED\tQUEUED\tSHADOW-REFUSED\n")
	}
	for _, r := range s.Rules {
		fmt.Fprintf(w, "%s\t%d\t%d\t%d\t%d\n", printable(r.Name), r.Admitted, r.Refused, r.Queued, r.ShadowRefused)
	}
	if len(s.Breakers) > 0 {
		fmt.Fprint(w, "\nBREAKER\tRESOURCE\tREFUSED\tLAST STATE\n")
	}
	for _, br := range s.Breakers {
		fmt.Fprintf(w, "%s\t%s\t%d\t%s\n", printable(br.Name), printable(br.Resource), br.Refused, br.State)
	}
	w.Flush()
	if s.SystemRefused+s.AccessRefused > 0 {
		fmt.Fprintf(&b, "\nrefused by system protection: %d; by access lists: %d\n", s.SystemRefused, s.AccessRefused)
	}
	for _, note := range s.Notes {
		fmt.Fprintf(&b, "note: %s\n", note)
	}
	return b.String()
}

// printable quotes a name that a terminal would not show as plain text.
func printable(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(name)
	}
	return name
}
