//go:build unix

package system

import (
	"syscall"
	"time"
)

// processTime is the CPU time that this process has used, or 0 if unknown.
func processTime() time.Duration {
	var usage syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &usage) != nil {
		return 0
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
