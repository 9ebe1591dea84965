package rules

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/rules/internal/sentinel"
)

// A SentinelKind is one of the files from which a Sentinel client reads rules.
type SentinelKind string

// The kinds of rule that Sentinel's clients send to a token server.
const (
	SentinelFlow      SentinelKind = "flow"       // rules without Per
	SentinelParamFlow SentinelKind = "param-flow" // rules with Per
)

// SentinelJSON returns the rule file that makes Sentinel's Java clients ask a
// Sluice node about each rule of this kind that has a FlowID. With no such rule
// it is an empty array.
//
// Those clients use a rule's count only when no node answers, so it is written
// as the part of one of the given number of processes, or as the rule's Fallback
// says. They never return a slot to a server, so under ModeConcurrency each always
// keeps to that count. It fails on a rule with a Pattern, which they cannot ask for.
func (s *Set) SentinelJSON(kind SentinelKind, processes int) ([]byte, error) {
	if kind != SentinelFlow && kind != SentinelParamFlow {
		return nil, errors.New(unknown("kind of Sentinel rule", kind, []SentinelKind{SentinelFlow, SentinelParamFlow}))
	}
	if processes < 1 {
		return nil, fmt.Errorf("the number of Java processes must be at least 1, not %d", processes)
	}
	set, err := s.Resolved()
	if err != nil {
		return nil, err
	}
	exported := []exportedRule{}
	var errs errorList
	for i := range set.Rules {
		r, at := &set.Rules[i], place{path: entry{sectionRules, i}.path()}
		switch at.about = "rule " + quote(r.Name); {
		case r.FlowID == 0 || (len(r.Per) > 0) != (kind == SentinelParamFlow):
		case r.Pattern != "":
			errs.add(at.error("pattern", "Sentinel's clients cannot ask a server about a pattern; name a resource or remove flow_id"))
		case kind == SentinelFlow:
			exported = append(exported, exportFlow(r, processes))
		default:
			exported = append(exported, exportParam(r, processes))
		}
	}
	if err := errs.err(); err != nil {
		return nil, err
	}
	data, err := json.MarshalIndent(exported, "", "  ")
	return append(data, '\n'), err
}

type exportedRule struct {
	Resource          string          `json:"resource"`
	LimitApp          string          `json:"limitApp"`
	ParamIdx          *int64          `json:"paramIdx,omitempty"`
	Grade             int             `json:"grade"`
	Count             float64         `json:"count"`
	DurationInSec     int64           `json:"durationInSec,omitempty"`
	ControlBehavior   int             `json:"controlBehavior"`
	WarmUpPeriodSec   int64           `json:"warmUpPeriodSec,omitempty"`
	MaxQueueingTimeMs int64           `json:"maxQueueingTimeMs,omitempty"`
	Items             []exportedItem  `json:"paramFlowItemList,omitempty"`
	ClusterMode       bool            `json:"clusterMode"`
	ClusterConfig     exportedCluster `json:"clusterConfig"`
}

type exportedItem struct {
	Object    string `json:"object"`
	ClassType string `json:"classType"`
	Count     int64  `json:"count"`
}

type exportedCluster struct {
	FlowID        int64 `json:"flowId"`
	ThresholdType int   `json:"thresholdType"`
	FallsBack     bool  `json:"fallbackToLocalWhenFail"`
}

func exportCommon(r *Rule) exportedRule {
	grade := sentinel.GradeRate
	if r.Mode == ModeConcurrency {
		grade = sentinel.GradeConcurrency
	}
	return exportedRule{
		Resource: r.Resource, LimitApp: sentinel.EveryCaller, Grade: grade, ClusterMode: true,
		ClusterConfig: exportedCluster{
			FlowID: r.FlowID, ThresholdType: sentinel.ThresholdPerClient,
			FallsBack: r.Fallback.Kind != FallbackAllow && !r.Shadow && !r.Disabled,
		},
	}
}

// ownCount is what one process may admit in the given time without a server,
// of a budget whose limit is l.
func ownCount(r *Rule, l Limit, processes int, in time.Duration) float64 {
	switch {
	case r.Fallback.Kind == FallbackBlock:
		return 0
	case r.Fallback.Kind == FallbackLimit:
		l, processes = r.Fallback.Limit, 1
	case r.PerNode:
		processes = 1
	}
	if l.Window == 0 {
		return wholeCount(l.Count / float64(processes))
	}
	return l.Count * in.Seconds() / l.Window.Seconds() / float64(processes)
}

// wholeCount rounds a count down, but not to 0.
func wholeCount(count float64) float64 {
	if count > 1 {
		return math.Floor(count)
	}
	return math.Ceil(count)
}

func exportFlow(r *Rule, processes int) exportedRule {
	out := exportCommon(r)
	out.Count = ownCount(r, r.Limit, processes, time.Second)
	if origin, ok := r.Match[originLabel]; ok {
		out.LimitApp = origin
	}
	// Sentinel's warm-up admits nothing below its cold factor, its pacing fails to
	// load below half a request a second, and it drops a rule that cannot queue.
	if r.Mode.warmsUp() && out.Count >= defaultColdFactor {
		out.ControlBehavior |= sentinel.BehaviorWarmUp
		out.WarmUpPeriodSec = int64(math.Ceil(r.WarmUp.Seconds()))
	}
	if r.MaxWait != nil && out.Count >= 0.5 {
		out.ControlBehavior |= sentinel.BehaviorPacing
		out.MaxQueueingTimeMs = min(max(r.MaxWait.Milliseconds(), 1), math.MaxInt32)
	}
	return out
}

func exportParam(r *Rule, processes int) exportedRule {
	out := exportCommon(r)
	out.ParamIdx = new(int64)
	if digits, ok := strings.CutPrefix(r.Per[0], "arg"); ok {
		if index, err := strconv.ParseInt(digits, 10, 32); err == nil {
			out.ParamIdx = &index
		}
	}
	out.DurationInSec = int64(math.Ceil(r.Limit.Window.Seconds()))
	// Sentinel drops fractions, and a key that may have some tokens must get one.
	count := func(l Limit) int64 {
		own := ownCount(r, l, processes, time.Duration(out.DurationInSec)*time.Second)
		return int64(min(wholeCount(own), math.MaxInt32))
	}
	out.Count = float64(count(r.Limit))
	if r.MaxWait != nil { // a wait must be below Sentinel's bound
		out.ControlBehavior, out.MaxQueueingTimeMs = sentinel.BehaviorPacing, min(r.MaxWait.Milliseconds()+1, math.MaxInt32)
	}
	for _, key := range sortedKeys(r.Overrides) {
		for _, class := range javaClasses(key) {
			out.Items = append(out.Items, exportedItem{key, class, count(r.Overrides[key])})
		}
	}
	return out
}

// javaClasses lists the usual types of an argument that reads as key. Sentinel
// matches an exception only to an argument of the same type.
func javaClasses(key string) []string {
	classes := []string{"java.lang.String"}
	if n, err := strconv.ParseInt(key, 10, 64); err == nil && strconv.FormatInt(n, 10) == key {
		if classes = append(classes, "long"); int64(int32(n)) == n {
			classes = append(classes, "int")
		}
	}
	if n, err := strconv.ParseFloat(key, 64); err == nil && strings.Contains(key, ".") && (key == formatNumber(n) || key == formatNumber(n)+".0") {
		classes = append(classes, "double", "float")
	}
	return classes
}
