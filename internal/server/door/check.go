package door

import (
	"errors"
	"fmt"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/server/input"
)

// Limits on one request at any door.
const (
	MaxLabels   = 32
	MaxName     = 256  // bytes in a namespace or in a label's name
	MaxResource = 1024 // bytes
)

// Check returns an error that names the first thing wrong with a request. A
// label's value may be anything: it is often the end user's to choose, an error
// would let it through a proxy that fails open, and the controller keeps only a
// digest of a long key.
func Check(namespace string, req flow.Request) error {
	switch {
	case req.Resource == "":
		return errors.New("resource is required")
	case req.Count < 0 || int64(req.Count) > limit.MaxCount:
		return fmt.Errorf("count is %d; it must be 0 to %d", req.Count, int64(limit.MaxCount))
	case len(req.Labels) > MaxLabels:
		return fmt.Errorf("%d labels; the limit is %d", len(req.Labels), MaxLabels)
	}
	if err := input.CheckText("namespace", namespace, MaxName); err != nil {
		return err
	}
	if err := input.CheckText("resource", req.Resource, MaxResource); err != nil {
		return err
	}
	for name := range req.Labels {
		if err := input.CheckText("a label's name", name, MaxName); err != nil {
			return err
		}
	}
	return nil
}
