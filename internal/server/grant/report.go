package grant

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/server/ledger"
	"github.com/sluice/sluice/internal/wire"
)

const (
	// reportTimeout is how long the leader may take over one message of a report.
	reportTimeout = 2 * time.Second
	// reportAgain is how soon what was reported is sent once more if the replica still
	// lacks it. The leader may have lost its ledger, and kept its place.
	reportAgain = 5 * time.Second
)

// keepReporting tells the leader what the stand-in's guests have not told it themselves.
func (s *Service) keepReporting() {
	var told string
	var toldAt time.Time
	every(s.life, ledger.TickInterval, func() {
		leader := s.leader()
		if leader != told || time.Since(toldAt) >= reportAgain {
			s.standIn.ReportAgain()
		}
		if told = leader; leader == "" {
			return
		}
		for _, namespace := range s.standIn.Unreported(s.now()) {
			if s.report(leader, namespace) != nil {
				told = "" // the leader counts each entry once, however often it comes
			}
			toldAt = time.Now()
		}
	})
}

func (s *Service) report(leader, namespace string) error {
	ctx, cancel := context.WithCancel(s.life)
	defer cancel()
	watchdog := time.AfterFunc(reportTimeout, cancel)
	defer watchdog.Stop()
	deliver := func(m *wire.ClientMessage) error { return s.takeReport(namespace, m) }
	if leader != s.config.Address {
		stream, err := s.config.Dial(ctx, leader)
		if err != nil {
			return err
		}
		var ack wire.ServerMessage
		deliver = func(m *wire.ClientMessage) error {
			watchdog.Reset(reportTimeout)
			_ = stream.Send(m) // if sending fails, receiving says why
			return stream.Recv(&ack)
		}
		hello := &wire.Hello{Protocol: wire.StandInProtocol, Report: true, ClientId: s.config.Address, Namespace: namespace}
		if err := deliver(&wire.ClientMessage{Hello: hello}); err != nil {
			return err
		}
	}
	var m wire.ClientMessage
	var text wire.Text
	for s.standIn.NextReport(s.now(), namespace, &m, &text) {
		if err := deliver(&m); err != nil {
			return err
		}
	}
	return nil
}

// takeReports serves the stream of another node's stand-in, acknowledging each message.
func (s *Service) takeReports(stream wire.ServerStream, namespace string) error {
	ended := make(chan error, 1)
	// Only the handler's return can interrupt Send or Recv, and it then ends this goroutine.
	go func() {
		var m wire.ClientMessage
		var err error
		for err == nil {
			if err = stream.Send(&wire.ServerMessage{Acked: m.GetSeq()}); err == nil {
				err = stream.Recv(&m)
			}
			if err == nil {
				err = s.takeReport(namespace, &m)
			}
		}
		ended <- err
	}()
	select {
	case err := <-ended:
		return err
	case <-s.life.Done():
		return ledger.ErrNotServing
	}
}

func (s *Service) takeReport(namespace string, m *wire.ClientMessage) error {
	t := s.term.Load()
	switch {
	case t == nil:
		return ledger.ErrNotServing
	case m.GetClientId() == "" || len(m.GetClientId()) > longestField:
		return errors.New("a report needs the id of its client")
	}
	return t.ledger.Report(s.clock(), namespace, m)
}
