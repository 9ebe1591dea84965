// Package layout has the test of which packages may link which.
package layout
