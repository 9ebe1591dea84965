// Package calls records each call that a process makes to its controller, and
// measures a fleet's calls over sliding intervals.
package calls

import (
	"encoding/binary"
	"os"
	"time"

	"github.com/sluice/sluice/flow"
)

// Instant is the time since the Unix epoch, on the clock that all processes of
// a machine share.
type Instant = time.Duration

// Now returns the present instant.
func Now() Instant { return Instant(time.Now().UnixNano()) }

// Call is one call and its decision.
type Call struct {
	At         Instant // when it returned
	Took       time.Duration
	RetryAfter time.Duration
	Key        uint32
	Client     uint16 // which of the process's token clients made it
	Load       uint8  // which of the process's loads made it
	Allowed    bool
	Reason     flow.Reason
	Source     flow.Source
}

// Admitted reports whether the call was admitted.
func Admitted(c Call) bool { return c.Allowed }

// Refused reports whether the call was refused, for any reason.
func Refused(c Call) bool { return !c.Allowed }

// Failed reports whether the call was refused for any reason but the limit.
func Failed(c Call) bool { return !c.Allowed && c.Reason != flow.ReasonLimit }

// FellBack reports whether the call was decided without the leader.
func FellBack(c Call) bool { return c.Source == flow.SourceFallback }

// Append writes c to a file that was opened for appending. It is one write, with
// no buffer, so that kill -9 hides no admission.
func Append(f *os.File, c Call) error { return binary.Write(f, binary.LittleEndian, c) }

// Read returns the calls in a file, which may still be growing.
func Read(path string) (Log, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	log := make(Log, len(data)/binary.Size(Call{}))
	if _, err := binary.Decode(data, binary.LittleEndian, []Call(log)); err != nil {
		return nil, err
	}
	return Merge(log), nil
}
