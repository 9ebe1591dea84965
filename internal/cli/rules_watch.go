package cli

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/rules"
)

// retryPause is the wait after a push that the cluster did not take.
const retryPause = time.Second

// watch pushes the files whenever their content has changed and then stayed the
// same for one interval, so that a file is not read while it is being written.
// It compares content rather than wait for events, which do not follow the
// links that Kubernetes swaps. Only a change of the files makes a push, so a
// rollback by hand stays.
func (c *pushCommand) watch(s *session) error {
	switch {
	case slices.Contains(c.Files, standardStream):
		return misusef("--watch needs files, not standard input")
	case c.IfRevision != nil:
		return misusef("--watch cannot be combined with --if-revision")
	case c.Interval <= 0:
		return misusef("--interval must be above zero")
	}
	last, err := fingerprint(c.Files)
	if err != nil {
		return err
	}
	return s.connect(func(conn grpc.ClientConnInterface) error {
		var settled, complaint string
		for pause := c.Interval; s.sleep(pause); {
			pause = c.Interval
			now, err := fingerprint(c.Files)
			steady := now == last
			last = now
			if err == nil && steady && now != settled {
				var again bool
				if again, err = c.pushOnce(s, admin.New(conn), now); again {
					pause = max(pause, retryPause)
				} else {
					settled, complaint = now, ""
				}
			}
			if err != nil && steady && s.ctx.Err() == nil && err.Error() != complaint {
				complaint = err.Error()
				s.warn("%s\nNot pushed. Still watching.", s.explain(err))
			}
		}
		return nil
	})
}

// pushOnce pushes the files if they still have the given fingerprint, and says
// whether the same content is worth another try.
func (c *pushCommand) pushOnce(s *session, client *admin.Client, want string) (again bool, err error) {
	sets, err := s.loadSets(c.Files, c.importFlags)
	if now, readErr := fingerprint(c.Files); now != want {
		return true, readErr
	}
	if err != nil {
		return false, err
	}
	err = c.pushAll(s, client, sets)
	code := status.Code(err)
	return err != nil && code != codes.InvalidArgument && code != codes.FailedPrecondition, err
}

func fingerprint(paths []string) (string, error) {
	files, err := ruleFiles(paths)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	for _, name := range files {
		f, err := os.Open(name)
		if err != nil {
			return "", err
		}
		size, err := io.Copy(hash, io.LimitReader(f, rules.MaxSize+1))
		if err = errors.Join(err, f.Close()); err != nil {
			return "", err
		}
		fmt.Fprintln(hash, name, size)
	}
	return string(hash.Sum(nil)), nil
}
