package sentinel

import (
	"regexp"
	"strings"

	"github.com/sluice/sluice/rules/internal/foreign"
	"github.com/sluice/sluice/rules/internal/words"
)

// Sentinel's numbers for how an API group matches a path. It calls 1 "prefix".
const (
	pathExact = 0
	pathAnt   = 1
	pathRegex = 2
)

const pathLabel = "path"

// An apiGroup is a name for the requests that have one of some paths, on any route.
type apiGroup struct {
	paths []foreign.Choice
	// ignores is set if the group has items that Sentinel never matches.
	ignores bool
}

func (im *importer) importAPIGroup(r *record) {
	r.Need("apiName")
	name := r.Text("apiName")
	if _, taken := im.groups[name]; taken {
		r.Fail("apiName", "%s is defined twice; join the two", words.Quote(name))
	}
	var group apiGroup
	for _, item := range r.objects("predicateItems", "pattern", "matchStrategy", "items") {
		switch pattern, strategy := item.Text("pattern"), item.code("matchStrategy", pathExact, pathRegex); {
		case strings.TrimSpace(pattern) == "", strategy == pathAnt && !strings.ContainsAny(pattern, "*?{"):
			group.ignores = true
		case strategy == pathAnt:
			group.paths = append(group.paths, foreign.Choice{Pattern: antPattern(pattern)})
		case strategy == pathRegex:
			group.paths = append(group.paths, foreign.Choice{Pattern: item.regex("pattern")})
		default:
			group.paths = append(group.paths, foreign.Choice{Value: pattern})
		}
	}
	im.groups[name] = group
}

// selectPaths turns a rule on the group's name into one on its paths.
func (g apiGroup) selectPaths(rule *foreign.Rule) {
	about := "The API group " + words.Quote(rule.Resource) + "."
	if g.ignores {
		about += " Sentinel never matches its nested items, or a prefix with no wildcard, so those are left out."
	}
	rule.Description = strings.TrimSpace(about + " " + rule.Description)
	if len(g.paths) == 0 {
		rule.Disabled = true
		return
	}
	if rule.Match == nil {
		rule.Match = foreign.Filter{}
	}
	// The group's name stays the rule's, so that editing its paths resets nothing.
	rule.Name = strings.Join(append([]string{rule.Resource}, rule.Per...), ":per=")
	rule.Resource, rule.Pattern, rule.Match[pathLabel] = "", ".*", g.paths
}

// refuseAPIGroup refuses an entry that cannot select by path.
func (im *importer) refuseAPIGroup(r *record, resource string) {
	if _, isGroup := im.groups[resource]; isGroup {
		r.Fail("resource", "is an API group, which only rules with a count can select; name a route")
	}
}

// antPattern returns the RE2 form of a pattern of Spring's AntPathMatcher: "**" is
// any number of whole segments, and "*", "?" and "{name}" stay within one.
func antPattern(ant string) string {
	var out strings.Builder
	for i, segment := range strings.Split(ant, "/") {
		switch {
		case segment == "**":
			out.WriteString("(/.*)?")
		case i > 0:
			out.WriteString("/" + antSegment(segment))
		default:
			out.WriteString(antSegment(segment))
		}
	}
	return out.String()
}

func antSegment(segment string) string {
	var out strings.Builder
	for segment != "" {
		n := 1
		switch end := closingBrace(segment); {
		case segment[0] == '*':
			out.WriteString("[^/]*")
		case segment[0] == '?':
			out.WriteString("[^/]")
		case end > 0:
			expression := "[^/]+"
			if _, own, ok := strings.Cut(segment[1:end], ":"); ok {
				expression = "(" + own + ")"
			}
			out.WriteString(expression)
			n = end + 1
		default:
			out.WriteString(regexp.QuoteMeta(segment[:1]))
		}
		segment = segment[n:]
	}
	return out.String()
}

// closingBrace returns where the brace that text begins with closes, or 0.
func closingBrace(text string) int {
	depth := 0
	for i := range len(text) {
		switch text[i] {
		case '{':
			depth++
		case '}':
			depth--
		}
		if depth <= 0 {
			return i
		}
	}
	return 0
}
