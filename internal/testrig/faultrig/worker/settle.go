//go:build unix && !release

package main

import (
	"log"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/testrig/faultrig/calls"
)

// settling returns a call that settles each admission with a true cost.
func settling(cost int64) func(*flow.Controller, flow.Request) (calls.Call, flow.Decision) {
	return func(controller *flow.Controller, req flow.Request) (calls.Call, flow.Decision) {
		req.Costs = map[string]int64{}
		c, d := call(controller, req)
		if err := d.Settle(map[string]int64{"count": cost}); err != nil {
			log.Fatal(err)
		}
		return c, d
	}
}
