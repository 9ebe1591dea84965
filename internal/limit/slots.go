package limit

// slots counts calls in progress. Refund is how a call ends.
type slots struct{ held int64 }

func (s *slots) Check(p *Params, now int64, ask Ask) Verdict {
	room := s.Room(p, now, 0)
	if ask.Count+ask.Keep > room {
		return Verdict{Remaining: room}
	}
	return Verdict{OK: true, Remaining: room - ask.Count}
}

func (s *slots) Spend(_ *Params, _, n, _ int64)              { s.held += n }
func (s *slots) Refund(_ *Params, _, _, n int64)             { s.held = max(0, s.held-n) }
func (s *slots) Carry(_ *Params, _, _, n int64)              { s.held += n }
func (s *slots) Room(p *Params, _, _ int64) int64            { return max(0, int64(p.capacity)-s.held) }
func (s *slots) Idle(*Params, int64) bool                    { return s.held == 0 }
func (s *slots) Charge(*Params, int64, int64, int64)         {}
func (s *slots) usage(*Params, int64) (used, resetsAt int64) { return s.held, 0 }
func (s *slots) spending(func(at, n int64))                  {}
func (s *slots) code(c *codec)                               { c.int(&s.held) }
