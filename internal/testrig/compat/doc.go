// Package compat has the tests that hold Sluice to its two promises: a program
// written against a release keeps working, and data stored by a release opens.
package compat
