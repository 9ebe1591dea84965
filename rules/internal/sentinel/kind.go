package sentinel

import (
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/rules/internal/foreign"
	"github.com/sluice/sluice/rules/internal/tree"
	"github.com/sluice/sluice/rules/internal/words"
)

// A kind is one of the kinds of rule that Sentinel keeps in separate
// files. Nothing in such a file names its kind, so the keys have to tell.
type kind struct {
	name string
	keys []string
	// former maps the keys that earlier releases wrote to today's, or to "" for
	// those that Sentinel now ignores.
	former map[string]string
	// also is another kind of which these keys make a valid rule, unless one of
	// the file's rules has the key tells. settle says how to choose.
	also, tells, settle string
	convert             func(*importer, *record)
}

const gatewayKind = "gateway"

// kinds lists each kind before those whose keys include its own.
func kinds() []kind {
	keys := strings.Fields
	return []kind{
		{
			name: "authority", keys: keys("resource regex limitApp strategy"), convert: (*importer).importAuthority,
			also: "flow", tells: "strategy", settle: `add "strategy" for an authority rule or "count" for a flow rule`,
		},
		{name: "flow", convert: (*importer).importFlow, keys: keys(`resource regex limitApp grade count strategy
			refResource controlBehavior warmUpPeriodSec maxQueueingTimeMs clusterMode clusterConfig`)},
		{
			name: "degrade", convert: (*importer).importDegrade,
			keys:   keys("resource regex limitApp grade count timeWindow minRequestAmount slowRatioThreshold statIntervalMs"),
			former: map[string]string{"passCount": "", "cut": "", "rtSlowRequestAmount": ""},
		},
		{name: "parameter", convert: (*importer).importParam, keys: keys(`resource regex limitApp grade count paramIdx
			durationInSec burstCount controlBehavior maxQueueingTimeMs paramFlowItemList clusterMode clusterConfig`),
			former: map[string]string{"blockGrade": "grade"}},
		{name: "system", convert: (*importer).importSystem, keys: keys(`resource regex limitApp
			highestSystemLoad highestCpuUsage qps avgRt maxThread`), former: map[string]string{"avgLoad": "highestSystemLoad"}},
		{name: gatewayKind, convert: (*importer).importGateway, keys: keys(`resource resourceMode grade count intervalSec
			interval intervalUnit controlBehavior burst maxQueueingTimeoutMs paramItem`)},
		{name: "API group", convert: (*importer).importAPIGroup, keys: keys("apiName predicateItems")},
		{
			name: "sentinel-golang isolation", keys: keys("resource regex metricType threshold"), convert: (*importer).importGoIsolation,
			also: "sentinel-golang flow", tells: "metricType", settle: `add "metricType": 0 for concurrency or "controlBehavior": 0 for a rate`,
		},
		{name: "sentinel-golang flow", convert: (*importer).importGoFlow, keys: keys(`resource regex threshold
			statIntervalInMs tokenCalculateStrategy controlBehavior relationStrategy refResource maxQueueingTimeMs
			warmUpPeriodSec warmUpColdFactor lowMemUsageThreshold highMemUsageThreshold memLowWaterMarkBytes memHighWaterMarkBytes`)},
		{name: "sentinel-golang hotspot", convert: (*importer).importGoHotspot, keys: keys(`resource regex metricType threshold
			controlBehavior paramIndex paramKey maxQueueingTimeMs burstCount durationInSec paramsMaxCapacity specificItems`)},
		{name: "sentinel-golang circuit breaker", convert: (*importer).importGoBreaker, keys: keys(`resource regex strategy threshold
			retryTimeoutMs minRequestAmount statIntervalMs statSlidingWindowBucketCount maxAllowedRtMs probeNum`)},
		{
			name: "sentinel-golang system", convert: (*importer).importGoSystem, keys: keys("metricType triggerCount strategy"),
			former: map[string]string{"adaptiveStrategy": "strategy", "count": "triggerCount"},
		},
	}
}

// bookkeeping reports the keys that describe a rule without affecting it.
func bookkeeping(key string) bool {
	switch key {
	case "id", "app", "ip", "port", "gmtCreate", "gmtModified",
		"comment", "comments", "description", "note", "notes", "remark", "remarks":
		return true
	}
	return strings.HasPrefix(key, "_")
}

func (k kind) knows(key string) bool {
	_, former := k.former[key]
	return former || slices.Contains(k.keys, key)
}

// detectKind picks the kind that knows the most of the file's keys. Keys that fit
// flow and gateway rules alike mean the latter in a set that has API groups.
func detectKind(all []kind, records []foreign.Place, hasGroups bool) (kind, *foreign.Fault) {
	uses := map[string]int{}
	for _, at := range records {
		for _, n := range at.Node.Items {
			if n.Kind != tree.Null && !bookkeeping(n.Key) {
				uses[n.Key]++
			}
		}
	}
	var best kind
	most := -1
	for _, k := range all {
		known := 0
		for key, n := range uses {
			if k.knows(key) {
				known += n
			}
		}
		if known > most || known == most && hasGroups && k.name == gatewayKind {
			best, most = k, known
		}
	}
	switch first := records[0]; {
	case uses["limit"] > 0:
		return best, first.Fault("", `this list of rules needs the line "rules:" above it`)
	case best.also != "" && uses[best.tells] == 0:
		for _, key := range slices.Sorted(maps.Keys(uses)) {
			if !best.knows(key) {
				return best, first.Fault("", "%s", words.Unknown("field", key, allKeys(all)))
			}
		}
		return best, first.Fault("", "the file is ambiguous: these could be %s or %s rules; %s", best.name, best.also, best.settle)
	}
	return best, nil
}

func allKeys(all []kind) []string {
	var keys []string
	for _, k := range all {
		keys = append(keys, k.keys...)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// admitKeys gives former keys today's names, and refuses those of another kind.
func (r *record) admitKeys(own kind, all []kind) {
	for i := range r.Node.Items {
		n := &r.Node.Items[i]
		today, former := own.former[n.Key]
		switch {
		case n.Kind == tree.Null:
		case former && (today == "" || r.Node.Get(today) != nil):
			n.Kind = tree.Null
		case former:
			n.Key = today
		case !own.knows(n.Key):
			if i := slices.IndexFunc(all, func(k kind) bool { return k.knows(n.Key) }); i >= 0 {
				r.Fail(n.Key, "this field belongs to %s rules, and a Sentinel file holds one kind; put each kind in a file of its own", all[i].name)
			}
		}
	}
	r.only(own.keys...)
}

// spellings maps a key in lower case to the way that Sentinel writes it. Its
// parsers, fastjson and Go's, take a key in any case.
type spellings map[string]string

func knownSpellings() spellings {
	s := spellings{}
	nested := strings.Fields("id object classType valKind valStr parseStrategy fieldName pattern matchStrategy items")
	for _, key := range slices.Concat(allKeys(kinds()), nested, clusterKeys()) {
		s[strings.ToLower(key)] = key
	}
	return s
}

// apply respells the keys in and below n. A key whose usual spelling is given as
// well stays as it is, and is then refused as unknown.
func (s spellings) apply(n *tree.Node) {
	taken := map[string]bool{}
	for i := range n.Items {
		taken[n.Items[i].Key] = true
	}
	for i := range n.Items {
		item := &n.Items[i]
		if key, ok := s[strings.ToLower(item.Key)]; ok && !taken[key] {
			item.Key, taken[key] = key, true
		}
		if len(item.Items) > 0 {
			s.apply(item)
		}
	}
}
