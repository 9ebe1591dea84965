package limit

import (
	"strconv"
	"strings"
)

// Terms are what a request says of its budget: a limit of its own, a tier and a
// time zone. They are "" for nearly all requests, and travel and are stored as they are.
type Terms string

// LatestTerms stand for those of the budget's latest spending, in [Budget.Usage] and
// [Budget.Adjust]. They are for a caller who has a key and no request.
const LatestTerms Terms = "latest"

// longestTerms is above the longest that [MakeTerms] makes of a valid tier and zone.
const longestTerms = 2048

// MakeTerms returns the terms of a request. An own limit below 0 stands for none.
func MakeTerms(own int64, tier, zone string) Terms {
	if own < 0 && tier == "" && zone == "" {
		return ""
	}
	if strings.Contains(zone, ",") {
		zone = "" // no zone has such a name
	}
	var buffer [96]byte
	text := buffer[:0]
	if own >= 0 {
		text = strconv.AppendInt(text, own, 10)
	}
	text = append(append(text, ','), zone...)
	text = append(append(text, ','), tier...)
	return Terms(text)
}

// parse undoes MakeTerms. What it cannot read counts as not given.
func (t Terms) parse() (own int64, tier, zone string) {
	count, rest, _ := strings.Cut(string(t), ",")
	zone, tier, _ = strings.Cut(rest, ",")
	own, err := strconv.ParseInt(count, 10, 64)
	if err != nil {
		own = -1
	}
	return min(own, MaxCount), tier, zone
}
