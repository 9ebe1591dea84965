//go:build unix && release

package main

import (
	"log"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/testrig/faultrig/calls"
)

func settling(int64) func(*flow.Controller, flow.Request) (calls.Call, flow.Decision) {
	log.Fatal("the release cannot settle a decision")
	return nil
}
