package rules

import (
	"strings"
	"time"
	_ "time/tzdata" // a set that one process accepts must be valid in every other, whatever its system holds
	"unicode"
)

// resolveQuota checks the fields that say what a rule counts, for whom and until when.
func (r *Rule) resolveQuota(c *checker) {
	if r.Description != "" {
		oneLine := strings.NewReplacer("\n", " ", "\t", " ").Replace(r.Description)
		c.text("description", oneLine, maxDescriptionBytes)
	}
	if r.Unit != "" {
		c.word("unit", r.Unit, maxUnitBytes)
		c.require(r.Unit != "count", "unit", `"count" is what a rule without a unit counts; leave the field out`)
		c.require(r.Mode != ModeConcurrency, "unit", "does not apply to mode concurrency, whose slots are returned, not spent")
	}
	if r.Ban != 0 {
		c.duration("ban", r.Ban, minWindow, maxWindow)
	}
	if r.Timezone != "" {
		c.zone(r.Timezone)
		r.requireMidnight(c, "timezone")
	}
	if r.TimezoneLabel != "" {
		c.word("timezone_label", r.TimezoneLabel, maxLabelBytes)
		c.require(len(r.Per) > 0, "timezone_label", "needs per, since one budget has one zone")
		r.requireMidnight(c, "timezone_label")
	}
	if r.Tiers != nil {
		r.resolveTiers(c)
	}
}

// requireMidnight fails unless the rule's window is one that ends at midnight.
func (r *Rule) requireMidnight(c *checker, field string) {
	switch l := r.Limit; {
	case l.Period == "" && l.Window != day && l.Window != 7*day:
		c.fail(field, "applies only to a window of a day, a week, a month or a year, not to %s", l)
	case r.Mode != ModeFixedWindow:
		c.fail(field, "needs mode: fixed-window, since only that window ends at midnight")
	}
}

func (c *checker) zone(name string) {
	if c.zones[name] {
		return
	}
	// "Local", and the names in lower case that some systems add, would mean
	// another zone on each machine.
	_, err := time.LoadLocation(name)
	if err != nil || name == "Local" || !unicode.IsUpper(rune(name[0])) {
		c.fail("timezone", "%s is not a time zone such as Europe/Berlin or UTC", quote(name))
		return
	}
	putInMap(&c.zones, name, true)
}

func (r *Rule) resolveTiers(c *checker) {
	c.require(len(r.Per) > 0, "tiers", "needs per, which names the label whose values have a tier")
	c.word("tiers.label", r.Tiers.Label, maxLabelBytes)
	c.require(len(r.Tiers.Limits) > 0, "tiers.limits", "must give at least one limit, as in {pro: 100/s}")
	if !c.atMost("tiers.limits", len(r.Tiers.Limits), maxTiers, "tiers") {
		return
	}
	r.Tiers = &Tiers{r.Tiers.Label, cloneMap(r.Tiers.Limits)}
	for _, tier := range sortedKeys(r.Tiers.Limits) {
		c.items++
		c.text("tiers.limits", tier, maxLabelBytes)
		l := r.resolveLimit(c, "tiers.limits."+tier, r.Tiers.Limits[tier])
		if l.Window != r.Limit.Window || l.Period != r.Limit.Period {
			c.fail("tiers.limits."+tier, "%s must have the window of the rule's limit, %s, since a key keeps one count through its tiers", l, r.Limit)
		}
		r.Tiers.Limits[tier] = l
	}
}
