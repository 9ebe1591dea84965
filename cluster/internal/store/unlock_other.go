//go:build !(darwin || dragonfly || freebsd || linux || netbsd || openbsd)

package store

import "os"

// unlock has nothing to do where closing a file lifts its lock.
func unlock(*os.File) {}
