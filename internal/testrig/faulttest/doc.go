// Package faulttest tests the sluice binary and its clients as separate
// processes, for what does not depend on speed. The rest is in faultrun.
package faulttest
