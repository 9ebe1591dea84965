// Package wire is what a token client and a node share: the messages of the
// token stream, the version of its protocol, and the timings that both rely on.
//
// The stream has two carriers, with the same messages, roles and limits. The
// first is an HTTP/1.1 connection that is upgraded to length-prefixed frames.
// It costs one write for a message, and no allocation unless the message has a
// rare part or an Ask.patience. The second is gRPC, for a proxy or a node that
// does not understand the Upgrade.
package wire
