package rules

import (
	"slices"

	"github.com/sluice/sluice/internal/descriptor"
)

// resolveDescriptorFields checks the fields that relate the descriptors of one
// call from Envoy. On any other resource they would silently do nothing.
func (r *Rule) resolveDescriptorFields(c *checker) {
	const descriptorsOnly = `applies only to a resource such as "descriptor(user)", which the Envoy door asks for`
	r.Replaces = cloneList(r.Replaces)
	c.require(r.Replaces == nil || descriptor.IsResource(r.Resource), "replaces", descriptorsOnly)
	c.require(!r.QuotaMode || descriptor.IsResource(r.Resource), "quota_mode", descriptorsOnly)
	c.choices("replaces", r.Replaces, nil, maxListItems)
	c.require(!slices.Contains(r.Replaces, r.Name), "replaces", "must name other rules than this one")
}

// checkReplaced requires that each rule that another replaces is in the set.
func (v *resolver) checkReplaced(rules []Rule) {
	if len(v.errs) > 0 {
		return // a rule with a fault has claimed no name
	}
	for i := range rules {
		for _, name := range rules[i].Replaces {
			if v.names[name].section != sectionRules {
				v.fail("replaces", "no rule has the name %s", quote(name))
			}
		}
		v.finish(entry{sectionRules, i})
	}
}
