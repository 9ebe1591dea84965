package replay_test

import (
	"archive/zip"
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/cli/replay"
	"github.com/sluice/sluice/rules"
)

const (
	kindFlow         = "sentinel-flow"
	kindParam        = "sentinel-param"
	kindClusterFlow  = "sentinel-cluster-flow"
	kindClusterParam = "sentinel-cluster-param"
	kindBursty       = "guava-bursty"
	kindWarmingUp    = "guava-warming-up"
	kindNginx        = "nginx-limit-req"
)

// referenceCase is a rule of another limiter, some arrivals, and what that limiter decided.
type referenceCase struct {
	File, Kind, Defect string
	Clients            int             `json:"connected_clients"`
	RuleJSON           json.RawMessage `json:"rule"`

	Rule     referenceRule `json:"-"`
	trace    []byte
	arrivals []arrival
	want     []verdict
}

// referenceRule has the fields of Sentinel's, Guava's and nginx's rules.
type referenceRule struct {
	Count                              float64
	ControlBehavior                    int
	MaxQueueingTimeMs, WarmUpPeriodSec int64
	DurationInSec, BurstCount          int64
	ParamFlowItemList                  []struct {
		Object string
		Count  int64
	}
	ClusterConfig struct{ ThresholdType, SampleCount, WindowIntervalMs int64 }

	Call                         string
	PermitsPerSecond, ColdFactor float64
	TimeoutUs, WarmupPeriodUs    int64

	RatePerSecond, Burst, Delay int64
	NoDelay                     bool
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func recordedCases(t *testing.T) (cases []referenceCase) {
	t.Helper()
	archive, err := zip.OpenReader("testdata/traces.zip")
	check(t, err)
	defer archive.Close()
	index, err := fs.ReadFile(archive, "cases.json")
	check(t, err)
	check(t, json.Unmarshal(index, &cases))
	for i := range cases {
		c := &cases[i]
		check(t, json.Unmarshal(c.RuleJSON, &c.Rule))
		c.trace, err = fs.ReadFile(archive, c.File)
		check(t, err)
		header, rows := readCSV(t, c.trace)
		for _, row := range rows {
			a := arrival{us: integer(t, row[0]), count: integer(t, row[1]), priority: row[2] == "1"}
			if at := slices.Index(header, "key"); at >= 0 {
				a.key = row[at]
			}
			c.arrivals = append(c.arrivals, a)
			c.want = append(c.want, verdict{row[3] == "1", integer(t, row[4])})
		}
	}
	return cases
}

func readCSV(t *testing.T, data []byte) (header []string, rows [][]string) {
	t.Helper()
	rows, err := csv.NewReader(bytes.NewReader(data)).ReadAll()
	check(t, err)
	return rows[0], rows[1:]
}

func integer(t *testing.T, s string) int64 {
	v, err := strconv.ParseInt(s, 10, 64)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

// set is the case's rule as a user would bring it: Sentinel's through the
// importer, Guava's and nginx's by the names that the manual gives.
func (c referenceCase) set(t *testing.T) *rules.Set {
	t.Helper()
	r := c.Rule
	rule := rules.Rule{Resource: "r", Limit: rules.Limit{Count: r.PermitsPerSecond, Window: time.Second}}
	switch c.Kind {
	case kindNginx:
		rule.Mode, rule.Limit.Count = rules.ModeLeakyBucket, float64(r.RatePerSecond)
		rule.Burst, rule.Delay, rule.NoDelay = r.Burst, r.Delay, r.NoDelay
	case kindBursty, kindWarmingUp:
		rule.Mode, rule.MaxWait = rules.ModeSmooth, new(time.Duration(r.TimeoutUs)*time.Microsecond)
		if r.Call == "acquire" {
			rule.MaxWait = new(24 * time.Hour)
		}
		if c.Kind == kindWarmingUp {
			rule.Mode, rule.ColdFactor = rules.ModeSmoothWarmUp, r.ColdFactor
			rule.WarmUp = time.Duration(r.WarmupPeriodUs) * time.Microsecond
		}
	default:
		set, err := rules.Parse(fmt.Appendf(nil, "[%s]", c.RuleJSON))
		check(t, err)
		return set
	}
	return &rules.Set{Rules: []rules.Rule{rule}}
}

// replay returns what the command prints for the case.
func (c referenceCase) replay(t *testing.T) (got []verdict) {
	t.Helper()
	var out bytes.Buffer
	_, err := replay.Run(t.Context(), c.set(t), bytes.NewReader(c.trace), &out, replay.Options{Clients: c.Clients})
	check(t, err)
	_, rows := readCSV(t, out.Bytes())
	if len(rows) != len(c.arrivals) {
		t.Fatalf("%d rows out for %d in", len(rows), len(c.arrivals))
	}
	for _, row := range rows {
		got = append(got, verdict{row[1] == "1", integer(t, row[2])})
	}
	return got
}

func (c referenceCase) decisions(decide model) (verdicts []verdict) {
	for _, a := range c.arrivals {
		verdicts = append(verdicts, decide(a))
	}
	return verdicts
}

// permits sums the admitted counts of arrivals from one second up to another.
func (c referenceCase) permits(verdicts []verdict, from, to float64) (n float64) {
	for i, a := range c.arrivals {
		if at := float64(a.us) / 1e6; verdicts[i].allowed && at >= from && at < to {
			n += float64(a.count)
		}
	}
	return n
}
