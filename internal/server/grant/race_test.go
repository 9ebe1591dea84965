//go:build race

package grant

import (
	"runtime"
	"testing"
)

// In Go 1.26 the timers of a synctest bubble share one context of the race detector, which
// crashes when two threads run expired timers at once. It finds the same races on one thread.
func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(1)
	m.Run()
}
