package rules

import (
	"fmt"
	"slices"
	"strings"
)

// loss says what spending a rule forgets through an edit that keeps its budgets.
// Both versions are resolved.
func loss(was, now *Rule) string {
	var losses []string
	if forgets(was, now, was.Limit, now.Limit) {
		losses = append(losses, "forgets what was spent before "+now.reach(now.Limit))
	}
	if keys := overridesThatForget(was, now); len(keys) > 0 {
		who := "the key " + quote(keys[0]) + " forgets"
		if len(keys) > 1 {
			who = fmt.Sprintf("the key %s and %d more forget", quote(keys[0]), len(keys)-1)
		}
		losses = append(losses, who+" what was spent before the new window")
	}
	if was.IgnoreCase != now.IgnoreCase {
		losses = append(losses, "keys with capital letters lose their own count")
	}
	if was.IPv6Prefix != now.IPv6Prefix {
		losses = append(losses, "IPv6 keys start afresh")
	}
	return strings.Join(losses, "; ")
}

// forgets reports whether spending that counted under one limit can lie outside
// the window of the next.
func forgets(was, now *Rule, before, after Limit) bool {
	switch {
	case now.Mode != ModeFixedWindow:
		return after.Window < before.Window || before.Period != "" && after.Window == before.Window
	case was.Mode != ModeFixedWindow:
		return true // the present fixed window may have only just begun
	case after.Period != "" && before.Period != "":
		return after.Window < before.Window
	case after.Period != "":
		return day%before.Window != 0
	}
	// Each old window lies within a new one only if it divides it.
	return before.Period != "" || after.Window%before.Window != 0
}

// reach names the time over which a budget of r with the limit l counts.
func (r *Rule) reach(l Limit) string {
	if l.Period != "" {
		return "the present " + string(l.Period)
	}
	if r.Mode == ModeFixedWindow {
		return "the present window of " + l.windowText()
	}
	return "the last " + l.windowText()
}

// overridesThatForget lists the keys whose override, or its coming or going,
// makes them forget.
func overridesThatForget(was, now *Rule) []string {
	limitOf := func(r *Rule, key string) Limit {
		if l, ok := r.Overrides[key]; ok {
			return l
		}
		return r.Limit
	}
	keys := append(sortedKeys(was.Overrides), sortedKeys(now.Overrides)...)
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool {
		return !forgets(was, now, limitOf(was, key), limitOf(now, key))
	})
}
