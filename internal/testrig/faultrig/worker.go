//go:build unix

package faultrig

import (
	"encoding/json"
	"net/rpc"
	"time"

	"github.com/sluice/sluice/internal/testrig/faultrig/calls"
)

// Worker is an application that makes calls when told to, through token
// clients or an embedded node.
type Worker struct {
	*Process
	host  *host
	rpc   *rpc.Client
	calls string
}

func (w *Worker) home() *host { return w.host }

// Client starts a worker with a token client.
func (r *Rig) Client(config WorkerConfig) *Worker {
	return r.startWorker(r.name("client"), r.newHost(), config)
}

func (r *Rig) startWorker(name string, on *host, config WorkerConfig) *Worker {
	config.Name, config.CallsFile = name, r.Path(r.name("calls"))
	argument, err := json.Marshal(config)
	r.Must(err)
	cmd := r.command(on, program("worker", config.Released), string(argument))
	in, err := cmd.StdinPipe()
	r.Must(err)
	out, err := cmd.StdoutPipe()
	r.Must(err)
	p := r.start(name, cmd)
	return &Worker{Process: p, host: on, rpc: rpc.NewClient(Pipes{out, in}), calls: config.CallsFile}
}

func (w *Worker) call(method string, argument, reply any) {
	w.rig.Helper()
	select {
	case call := <-w.rpc.Go("Worker."+method, argument, reply, nil).Done:
		if call.Error != nil {
			w.rig.Fatalf("%s: %s: %v\n%s", w.name, method, call.Error, w.Output())
		}
	case <-time.After(Patience):
		w.rig.Fatalf("%s: %s hangs", w.name, method)
	}
}

// Offer starts loads, or changes them.
func (w *Worker) Offer(loads ...Load) { w.call("Offer", loads, new(bool)) }

// Rest ends all loads, and returns the number of calls that then hang for 3 s.
func (w *Worker) Rest() (hung int) {
	w.call("Rest", true, new(bool))
	for deadline := time.Now().Add(3 * time.Second); ; w.rig.Sleep(5 * time.Millisecond) {
		if hung = int(w.Status().InFlight); hung == 0 || time.Now().After(deadline) {
			return hung
		}
	}
}

// Take makes a batch of calls and returns them. They are not in the worker's log.
func (w *Worker) Take(batch Batch) (made calls.Log) {
	w.rig.Helper()
	w.call("Take", batch, &made)
	return made
}

// Sweep returns how many of its calls were admitted. They are not in the worker's log.
func (w *Worker) Sweep(sweep Sweep) (admitted int) {
	w.rig.Helper()
	w.call("Sweep", sweep, &admitted)
	return admitted
}

// LiveHeap collects the worker's garbage, and returns the bytes that are left.
func (w *Worker) LiveHeap() uint64 {
	w.call("Collect", true, new(bool))
	return w.Status().LiveHeap
}

// Status asks the worker how it is.
func (w *Worker) Status() (status WorkerStatus) {
	w.call("Status", true, &status)
	return status
}

// AwaitRevision waits until the worker is connected and has the revision.
func (w *Worker) AwaitRevision(revision uint64) {
	w.rig.Helper()
	w.rig.Await(w.name+" to connect and have the rules", func() bool {
		s := w.Status()
		return s.Leader != "" && !s.Fallback && s.Revision == revision
	})
}

// Calls returns the calls of the worker's loads so far, also after its end.
func (w *Worker) Calls() calls.Log {
	log, err := calls.Read(w.calls)
	w.rig.Must(err)
	return log
}
