package replay_test

import "math"

// The models restate each reference's arithmetic, defects included, and share no
// code with the product. TestModelsReproduceTheRecordings holds them to the
// recorded traces, so that they can stand in for the references on new ones.

type arrival struct {
	us       int64
	count    int64
	priority bool
	key      string
}

type verdict struct {
	allowed bool
	waitUS  int64
}

type model func(arrival) verdict

// startMS puts the models' clocks on a whole second, long after their zero.
const startMS = 1_700_000_000_000

func (a arrival) ms() int64 { return startMS + a.us/1000 }

func round(x float64) int64 { return int64(math.Floor(x + 0.5)) }

func newModel(c referenceCase) model {
	r := c.Rule
	switch c.Kind {
	case kindFlow:
		return []func(referenceRule) model{sentinelReject, sentinelWarmUp, sentinelPacing, sentinelWarmPacing}[r.ControlBehavior](r)
	case kindParam:
		if r.ControlBehavior == 2 {
			return perKey(r, func(count float64) model { return paramPacing(r, int64(count)) })
		}
		return perKey(r, func(count float64) model { return paramBucket(r, int64(count)) })
	case kindClusterFlow:
		return tokenServer(c, r.Count)
	case kindClusterParam:
		return perKey(r, func(count float64) model { return tokenServer(c, count) })
	case kindNginx:
		return nginx(r)
	}
	return guava(r)
}

func sentinelReject(r referenceRule) model {
	passed := map[int64]int64{}
	return func(a arrival) verdict {
		i, wait := a.ms()/500, 500-a.ms()%500
		if float64(passed[i-1]+passed[i]+a.count) <= r.Count {
			passed[i] += a.count
			return verdict{true, 0}
		}
		if a.priority && wait < 500 && float64(passed[i]+passed[i+1]+a.count) <= r.Count {
			passed[i+1] += a.count
			return verdict{true, wait * 1000}
		}
		return verdict{}
	}
}

// queue is Sentinel's pacing, in any unit of time.
type queue struct{ last int64 }

func (q *queue) join(now, cost, longest int64) (wait int64, ok bool) {
	wait = max(q.last+cost-now, 0)
	if wait > 0 && wait > longest {
		return 0, false
	}
	q.last = now + wait
	return wait, true
}

func sentinelPacing(r referenceRule) model {
	var q queue
	return func(a arrival) verdict {
		n := float64(a.count)
		if r.Count <= 1000 && 1000%round(r.Count) == 0 {
			wait, ok := q.join(a.ms(), round(1000*n/r.Count), r.MaxQueueingTimeMs)
			return verdict{ok, wait * 1000}
		}
		wait, ok := q.join(startMS*1e6+a.us*1000, round(1e9*n/r.Count), r.MaxQueueingTimeMs*1e6)
		return verdict{ok, wait / 1000}
	}
}

// store is Sentinel's warm-up state. Its cold factor is 3.
type store struct {
	rule           referenceRule
	bySecond       map[int64]int64
	stored, filled int64
	stuck          bool // an idle second left it at the warning level
}

func (s *store) limit(ms int64) float64 {
	c, period := s.rule.Count, float64(s.rule.WarmUpPeriodSec)
	warn := int64(period*c) / 2
	most := warn + int64(2*period*c/4)
	if second := ms - ms%1000; second > s.filled {
		previous := s.bySecond[ms/1000-1]
		s.stuck = s.stuck || (s.stored == warn && previous == 0)
		if s.stored < warn || (s.stored > warn && previous < int64(c)/3) {
			s.stored = int64(float64(s.stored) + float64(second-s.filled)*c/1000)
		}
		s.stored, s.filled = max(min(s.stored, most)-previous, 0), second
	}
	if s.stored < warn {
		return c
	}
	slope := 2 / c / float64(most-warn)
	return math.Nextafter(1/(float64(float64(s.stored-warn)*slope)+1/c), math.Inf(1))
}

func sentinelWarmUp(r referenceRule) model { return (&store{rule: r}).window() }

func (s *store) window() model {
	s.bySecond = map[int64]int64{}
	passed := map[int64]int64{}
	return func(a arrival) verdict {
		i := a.ms() / 500
		if float64(passed[i-1]+passed[i]+a.count) > s.limit(a.ms()) {
			return verdict{}
		}
		passed[i] += a.count
		s.bySecond[a.ms()/1000] += a.count
		return verdict{true, 0}
	}
}

func sentinelWarmPacing(r referenceRule) model { return (&store{rule: r}).pacing() }

func (s *store) pacing() model {
	s.bySecond = map[int64]int64{}
	var q queue
	return func(a arrival) verdict {
		wait, ok := q.join(a.ms(), round(float64(a.count)/s.limit(a.ms())*1000), s.rule.MaxQueueingTimeMs)
		if ok {
			s.bySecond[(a.ms()+wait)/1000] += a.count
		}
		return verdict{ok, wait * 1000}
	}
}

func perKey(r referenceRule, newBudget func(count float64) model) model {
	budgets := map[string]model{}
	for _, item := range r.ParamFlowItemList {
		budgets[item.Object] = newBudget(float64(item.Count))
	}
	return func(a arrival) verdict {
		if budgets[a.key] == nil {
			budgets[a.key] = newBudget(r.Count)
		}
		return budgets[a.key](a)
	}
}

func paramBucket(r referenceRule, threshold int64) model {
	var tokens, stamp int64
	most, duration := threshold+r.BurstCount, r.DurationInSec*1000
	return func(a arrival) verdict {
		have, at := tokens, stamp
		if elapsed := a.ms() - stamp; stamp == 0 {
			have, at = most, a.ms()
		} else if elapsed > duration {
			have, at = min(most, tokens+elapsed*threshold/duration), a.ms()
		}
		if threshold == 0 || have < a.count {
			return verdict{}
		}
		tokens, stamp = have-a.count, at
		return verdict{true, 0}
	}
}

func paramPacing(r referenceRule, threshold int64) model {
	var q queue
	return func(a arrival) verdict {
		if threshold == 0 {
			return verdict{}
		}
		wait, ok := q.join(a.ms(), round(1000*float64(a.count*r.DurationInSec)/float64(threshold)), r.MaxQueueingTimeMs-1)
		return verdict{ok, wait * 1000}
	}
}

func tokenServer(c referenceCase, threshold float64) model {
	type slot struct{ number, pass, waiting int64 }
	config := c.Rule.ClusterConfig
	if config.ThresholdType == 0 {
		threshold *= float64(c.Clients)
	}
	size, seconds := config.SampleCount, float64(config.WindowIntervalMs)/1000
	ring := make([]slot, size)
	var pending int64
	return func(a arrival) verdict {
		i := a.ms() / (config.WindowIntervalMs / size)
		now := &ring[i%size]
		if now.number == 0 {
			now.number = i
		} else if now.number < i {
			*now, pending = slot{number: i, pass: pending}, 0
		}
		var pass, waiting, head float64
		for _, s := range ring {
			if s.number > i-size {
				pass, waiting = pass+float64(s.pass), waiting+float64(s.waiting)
			}
			if s.number == i-size+1 {
				head = float64(s.pass)
			}
		}
		if threshold-pass/seconds-float64(a.count) >= 0 {
			now.pass += a.count
			return verdict{true, 0}
		}
		if a.priority && waiting/seconds <= threshold && pass/seconds+float64(a.count+pending)-head <= threshold {
			pending += a.count
			now.waiting += a.count
			return verdict{true, 1000 / size * 1000}
		}
		return verdict{}
	}
}

func guava(r referenceRule) model {
	interval, period := 1e6/r.PermitsPerSecond, float64(r.WarmupPeriodUs)
	most, refill := r.PermitsPerSecond, interval
	var stored, threshold, rise float64
	if period > 0 {
		cold := interval * r.ColdFactor
		threshold = 0.5 * period / interval
		most = threshold + 2*period/(interval+cold)
		stored, refill, rise = most, period/most, (cold-interval)/(most-threshold)
	}
	cost := func(above float64) float64 { return interval + float64(above*rise) }
	var free int64
	return func(a arrival) verdict {
		if r.Call == "tryAcquire" && free-r.TimeoutUs > a.us {
			return verdict{}
		}
		if a.us > free {
			stored, free = min(most, stored+float64(a.us-free)/refill), a.us
		}
		wait, take := free-a.us, min(float64(a.count), stored)
		if period > 0 {
			rest := take
			if above := stored - threshold; above > 0 {
				dear := min(above, take)
				free += int64(dear * (cost(above) + cost(above-dear)) / 2)
				rest -= dear
			}
			free += int64(interval * rest)
		}
		free += int64((float64(a.count) - take) * interval)
		stored -= take
		return verdict{true, wait}
	}
}

func nginx(r referenceRule) model {
	var excess, last int64
	rate := r.RatePerSecond * 1000
	return func(a arrival) verdict {
		e := max(0, excess-rate*(a.ms()-last)/1000+1000)
		if e > r.Burst*1000 {
			return verdict{}
		}
		excess, last = e, a.ms()
		if r.NoDelay || e <= r.Delay*1000 {
			return verdict{true, 0}
		}
		return verdict{true, (e - r.Delay*1000) * 1000 / rate * 1000}
	}
}
