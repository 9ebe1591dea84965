package replay_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
)

var seeds = flag.Int("seeds", 20, "random rules and traces to compare for each reference")

type dice struct{ *rand.Rand }

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

// between is a whole number from lo to hi, with each magnitude as likely as another.
func (d dice) between(lo, hi float64) float64 {
	return math.Floor(lo * math.Pow((hi+1)/lo, d.Float64()))
}

// traffic describes the arrivals for a rule.
type traffic struct {
	rate     float64 // the rule's, in tokens a second
	rows     int
	most     int64 // the largest count
	priority float64
	keys     int
	gridUS   int64
}

// arrivals alternates between light load, overload, clumps, bucket edges and pauses.
func (d dice) arrivals(tr traffic) (out []arrival) {
	var us float64
	gridUS := max(tr.gridUS, 1)
	for len(out) < tr.rows {
		gap := 1e6 / tr.rate / pick(d, 0.2, 0.7, 1.1, 2, 4) / float64(max(tr.keys, 1))
		clumps := d.IntN(4) == 0
		for end := us + (0.5+4*d.Float64())*max(1e6, 3e6/tr.rate); us < end && len(out) < tr.rows; {
			if !clumps {
				us += d.ExpFloat64() * gap
			} else if d.IntN(6) == 0 {
				us += d.ExpFloat64() * gap * 6
				if edge := math.Ceil(us/5e5) * 5e5; edge-us < gap*6 {
					us = max(us, edge+pick(d, -1000.0, -1, 0, 999, 1000))
				}
			}
			a := arrival{us: int64(us) / gridUS * gridUS, count: 1, priority: d.Float64() < tr.priority}
			if tr.most > 1 && d.IntN(3) == 0 {
				a.count += d.Int64N(tr.most)
			}
			if tr.keys > 0 {
				a.key = fmt.Sprint("k", d.IntN(1+d.IntN(tr.keys)))
			}
			out = append(out, a)
		}
		us += pick(d, 0, 0, 0, 3e5, 2e6, 3e7) * d.Float64()
	}
	return out
}

type generator struct {
	name, kind string
	make       func(d dice) (rule string, tr traffic)
}

func flowRule(count float64, rest string, args ...any) string {
	return fmt.Sprintf(`{"resource": "r", "limitApp": "default", "grade": 1, "count": %v, `, count) + fmt.Sprintf(rest, args...) + "}"
}

func (d dice) cluster(windowMS, samples int) string {
	return fmt.Sprintf(`"clusterMode": true, "clusterConfig": {"flowId": 1, "thresholdType": %d, "windowIntervalMs": %d, "sampleCount": %d}`,
		d.IntN(2), windowMS, samples)
}

func (d dice) items() string {
	return fmt.Sprintf(`"paramIdx": 0, "paramFlowItemList": [{"object": "k1", "classType": "java.lang.String", "count": %d}]`, d.IntN(20))
}

func generators() []generator {
	const rows = 2500
	sizes := func(d dice) int64 { return pick[int64](d, 1, 1, 3, 8) }
	fraction := func(d dice) float64 { return pick(d, 0, 0, 0, 0.5, 0.25) }
	guavaRule := func(d dice, extra string) (string, traffic) {
		rate := d.between(1, 5000) * pick(d, 1, 1, 0.3)
		return fmt.Sprintf(`{"permitsPerSecond": %v, "call": %q, "timeoutUs": %d%s}`, rate, pick(d, "acquire", "tryAcquire", "tryAcquire"),
			pick(d, 0, 50_000, 250_000, 2_000_000), extra), traffic{rate: rate, rows: rows, most: sizes(d)}
	}
	return []generator{
		{"reject", kindFlow, func(d dice) (string, traffic) {
			count := d.between(1, 200) + fraction(d)
			return flowRule(count, `"controlBehavior": 0`), traffic{rate: count, rows: rows, most: sizes(d), priority: pick(d, 0, 0.3)}
		}},
		{"warm-up", kindFlow, func(d dice) (string, traffic) {
			count := d.between(6, 150) + fraction(d)
			return flowRule(count, `"controlBehavior": 1, "warmUpPeriodSec": %d`, 1+d.IntN(10)), traffic{rate: count, rows: rows, most: sizes(d)}
		}},
		{"pacing", kindFlow, func(d dice) (string, traffic) {
			count := d.between(1, 3000) + fraction(d)
			return flowRule(count, `"controlBehavior": 2, "maxQueueingTimeMs": %d`, pick(d, 20, 100, 500, 2000)), traffic{rate: count, rows: rows, most: sizes(d)}
		}},
		{"warm-up pacing", kindFlow, func(d dice) (string, traffic) {
			count := d.between(6, 60)
			return flowRule(count, `"controlBehavior": 3, "warmUpPeriodSec": %d, "maxQueueingTimeMs": %d`, 1+d.IntN(10), pick(d, 200, 500, 1500)),
				traffic{rate: count, rows: rows, most: pick[int64](d, 1, 3)}
		}},
		{"parameter pacing", kindParam, func(d dice) (string, traffic) {
			// Counts stay within the limit: Sluice forgets a key after an idle window, and a new key admits any count.
			count, seconds := d.between(2, 40), 1+d.IntN(3)
			return flowRule(count, `"controlBehavior": 2, "durationInSec": %d, "maxQueueingTimeMs": %d, %s`, seconds, pick(d, 0, 300, 1000), d.items()),
				traffic{rate: count / float64(seconds), rows: rows, most: min(sizes(d), int64(count)-1), keys: 5}
		}},
		{"parameter bucket", kindParam, func(d dice) (string, traffic) {
			count, seconds := d.between(3, 40), 1+d.IntN(3)
			return flowRule(count, `"controlBehavior": 0, "durationInSec": %d, "burstCount": %d, %s`, seconds, pick(d, 0, 0, 4), d.items()),
				traffic{rate: count / float64(seconds), rows: rows, most: pick[int64](d, 1, 3), keys: 5}
		}},
		{"token server", kindClusterFlow, func(d dice) (string, traffic) {
			count := d.between(1, 100) + fraction(d)
			return flowRule(count, "%s", d.cluster(pick(d, 500, 1000, 1000, 2000, 5000), pick(d, 1, 2, 4, 5, 10, 20))), traffic{rate: 2 * count, rows: rows, most: sizes(d)}
		}},
		{"token server with priority", kindClusterFlow, func(d dice) (string, traffic) {
			count := d.between(10, 100)
			return flowRule(count, "%s", d.cluster(1000, pick(d, 2, 4, 5, 10, 20))), traffic{rate: 2 * count, rows: rows, most: pick[int64](d, 1, 3), priority: 0.3}
		}},
		{"token server parameters", kindClusterParam, func(d dice) (string, traffic) {
			count := d.between(1, 30) + fraction(d)
			return flowRule(count, "%s, %s", d.cluster(pick(d, 500, 1000, 1000, 2000), pick(d, 1, 2, 4, 10)), d.items()),
				traffic{rate: 2 * count, rows: rows, most: sizes(d), keys: 5}
		}},
		{"Guava bursty", kindBursty, func(d dice) (string, traffic) { return guavaRule(d, "") }},
		{"Guava warming up", kindWarmingUp, func(d dice) (string, traffic) {
			return guavaRule(d, fmt.Sprintf(`, "warmupPeriodUs": %d, "coldFactor": %v`, 500_000*(1+d.IntN(12)), pick(d, 3, 3, 2, 4.5)))
		}},
		{"nginx", kindNginx, func(d dice) (string, traffic) {
			rate, burst := d.between(1, 2000), d.IntN(12)
			return fmt.Sprintf(`{"ratePerSecond": %v, "burst": %d, %s}`, rate, burst, pick(d, `"delay": 0`, `"nodelay": true`, fmt.Sprint(`"delay": `, d.IntN(burst+1)))),
				traffic{rate: rate, rows: rows, gridUS: 1000} // nginx's clock counts milliseconds
		}},
	}
}

func TestRandomTracesAgainstTheModels(t *testing.T) {
	for i, g := range generators() {
		for seed := range *seeds {
			t.Run(fmt.Sprint(g.name, "/", seed), func(t *testing.T) {
				d := dice{rand.New(rand.NewPCG(uint64(i), uint64(seed)))}
				rule, tr := g.make(d)
				c := referenceCase{Kind: g.kind, RuleJSON: []byte(rule), Clients: 1 + d.IntN(4), arrivals: d.arrivals(tr)}
				check(t, json.Unmarshal(c.RuleJSON, &c.Rule))
				c.record()
				if got := c.replay(t); c.Kind == kindParam && c.Rule.ControlBehavior == 0 {
					// How much Sentinel loses by refilling in lumps depends on the traffic,
					// so the exact check is against the bucket that such a rule becomes.
					c.samePermits(t, got, 1, 1.3)
					c.want = c.decisions(perKey(c.Rule, func(count float64) model { return continuousBucket(c.Rule, int64(count)) }))
					c.sameRows(t, got, 0)
				} else {
					c.agrees(t, got)
				}
			})
		}
	}
}

// continuousBucket is exact: a token is as many units as the rule's duration has microseconds.
func continuousBucket(r referenceRule, threshold int64) model {
	token := r.DurationInSec * 1e6
	full := (threshold + r.BurstCount) * token
	units, at := full, int64(0)
	return func(a arrival) verdict {
		units, at = min(full, units+(a.us-at)*threshold), a.us
		if threshold == 0 || units < a.count*token {
			return verdict{}
		}
		units -= a.count * token
		return verdict{true, 0}
	}
}

// record runs the model over the arrivals and writes the trace. It ends the
// trace where Sentinel's warm-up sticks, which Sluice must not follow.
func (c *referenceCase) record() {
	decide, warm := newModel(*c), &store{rule: c.Rule}
	if c.Kind == kindFlow && c.Rule.ControlBehavior == 1 {
		decide = warm.window()
	} else if c.Kind == kindFlow && c.Rule.ControlBehavior == 3 {
		decide = warm.pacing()
	}
	var trace strings.Builder
	trace.WriteString("t_us,count,prioritized,key\n")
	for _, a := range c.arrivals {
		v := decide(a)
		if warm.stuck {
			break
		}
		c.want = append(c.want, v)
		fmt.Fprintf(&trace, "%d,%d,%t,%s\n", a.us, a.count, a.priority, a.key)
	}
	c.arrivals, c.trace = c.arrivals[:len(c.want)], []byte(trace.String())
}
