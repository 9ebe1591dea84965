// Package wire is what a token client and a node share: the messages of the
// token stream, the version of its protocol, and the timings that both rely on.
package wire
