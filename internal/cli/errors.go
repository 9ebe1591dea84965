package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// explain words an error for the command line, with the flag that would help.
func (s *session) explain(err error) string {
	var call interface{ GRPCStatus() *status.Status }
	if !errors.As(err, &call) {
		if errors.Is(err, context.Canceled) {
			return "interrupted"
		}
		return err.Error()
	}
	message := call.GRPCStatus().Message()
	switch call.GRPCStatus().Code() {
	case codes.Canceled:
		return "interrupted"
	case codes.DeadlineExceeded:
		return fmt.Sprintf("no answer within %v (--timeout): %s", s.Timeout, message)
	case codes.Unauthenticated:
		if strings.HasSuffix(message, "needs a client certificate") {
			return message + "\nGive --credentials, or --tls-cert and --tls-key."
		}
		return message + "\nGive --credentials, --token-file or SLUICE_TOKEN."
	case codes.Unavailable:
		return explainUnavailable(message)
	}
	return message
}

// explainUnavailable gives each node's cause a line, without gRPC's wrapping.
func explainUnavailable(message string) string {
	wrapping := regexp.MustCompile(`connection error: desc = "(?:transport: )?(?:Error while dialing: (?:dial tcp \S+: )?(?:connect: )?)?(.*)"`)
	causes := strings.Split(message, "; ")
	unreached := 0
	for i, cause := range causes {
		causes[i] = wrapping.ReplaceAllString(cause, "$1")
		unreached += strings.Count(cause, "while dialing")
	}
	switch {
	case strings.Contains(message, "x509:"):
		causes = append(causes, "Give the cluster's certificate authority with --tls-ca or --credentials.")
	// A TLS port hangs up on plain text, which the caller notices while it reads or while it still writes.
	case strings.Contains(message, "handshake") || strings.Contains(message, "server preface") || strings.Contains(message, "write tcp"):
		causes = append(causes, "Is this a Sluice node, and do both sides use TLS (--credentials, --tls-ca), or neither?")
	case unreached == len(causes):
		causes = append(causes, `Is a node running there? Start one with "sluice serve", or name another with --server.`)
	}
	return strings.Join(causes, "\n")
}
