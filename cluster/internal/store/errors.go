package store

import (
	"errors"
	"fmt"
	"strings"
	"syscall"

	bolterrors "go.etcd.io/bbolt/errors"
)

// damageError says that a file is not as it was written.
type damageError struct{ error }

func (e damageError) Unwrap() error { return e.error }

func damage(file string, cause error) error { return damageError{fmt.Errorf("%s: %w", file, cause)} }

func (s *Store) damaged(format string, args ...any) error {
	return s.explain(damageError{fmt.Errorf(format, args...)})
}

// explain says what a failure means for the directory. Only damage gets the advice to
// give the directory up: after anything else its content is still good.
func (s *Store) explain(err error) error {
	switch {
	case errors.As(err, new(damageError)):
		return fmt.Errorf("data directory %s is damaged: %w; move it away, and the node will copy the state "+
			"from its cluster, or restore a backup", s.dir, err)
	case errors.Is(err, bolterrors.ErrTimeout):
		return fmt.Errorf("data directory %s is in use by another node", s.dir)
	case means(err, syscall.ENOSPC), means(err, syscall.EDQUOT):
		return fmt.Errorf("the disk of data directory %s is full: %w", s.dir, err)
	}
	return fmt.Errorf("cannot write to data directory %s: %w", s.dir, err)
}

// means is errors.Is for errors that Bolt or Raft may have flattened into text.
func means(err error, cause syscall.Errno) bool {
	return errors.Is(err, cause) || strings.Contains(err.Error(), cause.Error())
}
