// Package doctest has the tests that keep the manual true: its Go compiles, its
// rules load, and its links and the tests it names exist.
package doctest
