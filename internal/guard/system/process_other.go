//go:build !unix && !windows

package system

import "time"

// processTime is 0: this platform does not report a process's CPU time.
func processTime() time.Duration { return 0 }
