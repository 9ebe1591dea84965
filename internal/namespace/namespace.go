// Package namespace settles which namespace a caller means.
package namespace

import (
	"cmp"
	"fmt"

	"github.com/sluice/sluice/rules"
)

// Choose returns the valid namespace that a caller asked for, or else the one
// that its set names, or else the default. The set may be nil. If both name
// one they must agree, so that rules never land where they were not meant to.
func Choose(asked string, set *rules.Set) (string, error) {
	var named string
	if set != nil {
		named = set.Namespace
	}
	if asked != "" && named != "" && asked != named {
		return "", fmt.Errorf("the rules are for namespace %q, not %q", named, asked)
	}
	checked, err := (&rules.Set{Namespace: cmp.Or(asked, named)}).Resolved()
	if err != nil {
		return "", err
	}
	return checked.Namespace, nil
}
