package limit

import (
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/rules"
)

const (
	hour = int64(time.Hour)
	day  = 24 * hour

	// zoneStep divides the offset of every time zone, and so every local midnight.
	zoneStep = hour / 4
	// zoneSpread is how far the first zone to begin a day is ahead of the last.
	zoneSpread = 26 * hour
)

// unit is the length of a calendar period. The numbers are stored in checkpoints.
type unit int64

const (
	unitDay   unit = 1
	unitWeek  unit = 2
	unitMonth unit = 3
	unitYear  unit = 4
)

// calendar divides time into local days, weeks, months or years, and numbers
// them. A period has the same ordinal in every zone. The zero value is no calendar.
type calendar struct {
	unit unit
	zone *time.Location
}

// calendarOf returns the calendar by which a limit of the rule turns, if any.
func calendarOf(r *rules.Rule, l rules.Limit, zone *time.Location) calendar {
	zoned := r.Timezone != "" || r.TimezoneLabel != ""
	switch {
	case r.Mode != rules.ModeFixedWindow:
	case l.Period == rules.PeriodYear:
		return calendar{unitYear, zone}
	case l.Period == rules.PeriodMonth:
		return calendar{unitMonth, zone}
	case zoned && int64(l.Window) == 7*day:
		return calendar{unitWeek, zone}
	case zoned && int64(l.Window) == day:
		return calendar{unitDay, zone}
	}
	return calendar{}
}

// firstMonday is the day of January 1970 on which week 0 begins.
const firstMonday = 5

// ordinal is the number of the period that an instant lies in.
func (c calendar) ordinal(at int64) int64 {
	local := time.Unix(0, at).In(c.zone)
	_, offset := local.Zone()
	wall := at + int64(offset)*second
	switch c.unit {
	case unitDay:
		return floorTo(wall, day) / day
	case unitWeek:
		return floorTo(wall-(firstMonday-1)*day, 7*day) / (7 * day)
	case unitMonth:
		return int64(local.Year())*12 + int64(local.Month()-time.January)
	}
	return int64(local.Year())
}

// start is the first instant of a period.
func (c calendar) start(ordinal int64) int64 {
	year, month, date := 1970, time.January, 1
	switch c.unit {
	case unitDay:
		date += int(ordinal)
	case unitWeek:
		date = firstMonday + 7*int(ordinal)
	case unitMonth:
		year, month = int(ordinal/12), time.January+time.Month(ordinal%12)
	case unitYear:
		year = int(ordinal)
	}
	midnight := time.Date(year, month, date, 0, 0, 0, 0, c.zone).UnixNano()
	// Where the clocks change at midnight, it comes twice or not at all, and
	// time.Date may return an instant an hour to either side of the day's first.
	at := midnight
	for at < midnight+day && c.ordinal(at) < ordinal {
		at += zoneStep
	}
	for at > midnight-day && c.ordinal(at-1) >= ordinal {
		at -= zoneStep
	}
	return at
}

// period is the calendar period that a budget's count belongs to.
//
// The count starts again only when the period has ended in the zone in which it
// began, and the zone of the present request has reached a later ordinal. So each
// ordinal gives one limit, however often a key changes its zone.
type period struct {
	unit    unit // 0 if the budget follows no calendar
	ordinal int64
	from    int64 // spending counts from this instant
	end     int64
}

// turn moves to the period of now, if that is due. All spending so far, the latest
// of which was at newest, belongs to the period that is left.
func (t *period) turn(c calendar, now, newest int64) {
	if c.unit == 0 {
		*t = period{}
		return
	}
	if t.unit == c.unit && now < t.end {
		return
	}
	ordinal := c.ordinal(now)
	if t.unit == c.unit && ordinal <= t.ordinal {
		return
	}
	from := c.start(ordinal)
	if t.unit == c.unit {
		from = max(from, newest+1)
	}
	*t = period{unit: c.unit, ordinal: ordinal, from: from, end: c.start(ordinal + 1)}
}

// turnsAt is when the count starts again for requests in c's zone.
func (t *period) turnsAt(c calendar) int64 { return max(t.end, c.start(t.ordinal+1)) }

func (t *period) code(c *codec) {
	c.int((*int64)(&t.unit))
	if t.unit != 0 {
		c.int(&t.ordinal)
		c.int(&t.from)
		c.int(&t.end)
	}
}

const (
	// zonesKept is about three times the number of zones that there are.
	zonesKept   = 2048
	longestZone = 64
)

// zones remembers the time zones that requests have named, since loading one reads a file.
type zones struct {
	mu     sync.RWMutex
	byName map[string]*time.Location // nil for a name that is no zone
}

// find returns the zone of an IANA name, or nil.
func (z *zones) find(name string) *time.Location {
	if name == "" || name == "Local" || len(name) > longestZone {
		return nil // "Local" differs from node to node
	}
	z.mu.RLock()
	zone, known := z.byName[name]
	z.mu.RUnlock()
	if known {
		return zone
	}
	name = strings.Clone(name)
	zone, _ = time.LoadLocation(name) // nil says all that callers need
	z.mu.Lock()
	defer z.mu.Unlock()
	if z.byName == nil || len(z.byName) >= zonesKept {
		z.byName = map[string]*time.Location{}
	}
	z.byName[name] = zone
	return zone
}
