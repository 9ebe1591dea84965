package wallet

import (
	"fmt"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/server/ledger"
	"github.com/sluice/sluice/internal/server/replica"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/rules"
)

// fleet is wallets and a ledger whose messages move only when a test says so.
type fleet struct {
	t        *testing.T
	now      int64
	store    *replica.Store
	ledger   *ledger.Ledger
	revision uint64
	clients  []*client
}

type client struct {
	*Wallet
	fleet  *fleet
	stream *ledger.Stream // nil while it is cut off
	bound  []tokens.Bound
}

func (f *fleet) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// newFleet returns connected clients under rules, given as a YAML list's items.
func newFleet(t *testing.T, list string, clients int) *fleet {
	f := &fleet{t: t, now: 1_800_057_600 * second}
	f.store = replica.NewStore()
	f.ledger = ledger.New(ledger.Config{Epoch: 1, Hold: 5 * second}, f.now, f.store, nil)
	f.push(list)
	for i := range clients {
		config := Config{ID: fmt.Sprint("c", i), Namespace: "default", Timeout: 50 * millisecond, ExpectedNodes: 10}
		c := &client{Wallet: New(config, f.now), fleet: f}
		f.clients = append(f.clients, c)
		c.connect()
	}
	f.run(time.Second)
	return f
}

// push changes the ledger's rules. Clients have them once they read.
func (f *fleet) push(list string) {
	set, err := rules.Parse([]byte("rules: [" + list + "]"))
	f.must(err)
	json, err := set.MarshalJSON()
	f.must(err)
	f.revision++
	resolved, err := set.Resolved()
	f.must(err)
	f.ledger.SetRules(f.now, "default", ledger.NewRuleSet(f.revision, json, resolved))
}

// run lets time pass on a network without delay.
func (f *fleet) run(d time.Duration) {
	for end := f.now + int64(d); f.now < end; {
		f.now = min(end, f.now+10*millisecond)
		f.ledger.Tick(f.now)
		if c := f.ledger.Checkpoint(f.now); c != nil {
			f.must(c.Write(f.store.Apply))
			f.ledger.Committed(f.now, c)
		}
		for _, c := range f.clients {
			c.Tick(f.now)
			c.exchange()
		}
	}
}

func (c *client) connect() {
	var err error
	c.stream, err = c.fleet.ledger.Attach(c.fleet.now, c.Hello(c.fleet.now, Leader, nil).GetHello(), func() {})
	c.fleet.must(err)
	c.exchange()
}

func (c *client) cutOff() {
	c.stream.Detach(c.fleet.now, false)
	c.Disconnect(c.fleet.now, Leader)
	c.stream = nil
}

func (c *client) exchange() {
	for c.stream != nil {
		if read, wrote := c.read(), c.write(); !read && !wrote {
			return
		}
	}
}

func (c *client) write() bool {
	m := new(wire.ClientMessage)
	due := c.Next(c.fleet.now, Leader, m)
	if due {
		c.fleet.must(c.stream.Receive(c.fleet.now, m))
	}
	return due
}

func (c *client) read() bool {
	m := new(wire.ServerMessage)
	due, err := c.stream.Next(c.fleet.now, m)
	c.fleet.must(err)
	if !due {
		return false
	}
	if sent := m.GetRules(); sent != nil {
		c.bind(sent.GetJson())
		c.SetRevision(sent.GetRevision(), false)
	}
	c.Receive(c.fleet.now, Leader, m)
	return true
}

func (c *client) bind(json []byte) {
	var written rules.Set
	c.fleet.must(written.UnmarshalJSON(json))
	set, err := written.Resolved()
	c.fleet.must(err)
	before := c.bound
	c.bound = nil
	for i := range set.Rules {
		b := tokens.Bound{Rule: limit.Compile(&set.Rules[i], 1), Meter: &tokens.Meter{}}
		for _, old := range before {
			if old.Rule.ID == b.Rule.ID {
				b.Meter = old.Meter
			}
		}
		c.bound = append(c.bound, b)
	}
	c.Bind(c.fleet.now, c.bound)
}

// call is a request for one token of every rule.
type call struct {
	tokens.Call
	client  *client
	decided int // how often
}

// begin makes a call, and moves no message.
func (c *client) begin(key string) *call {
	made := &call{Call: tokens.Call{Patience: limit.Forever}, client: c}
	for _, b := range c.bound {
		claim := tokens.Claim{Rule: b.Rule, Count: 1}
		if b.Rule.Keyed() {
			claim.Key = key
		}
		made.Claims = append(made.Claims, claim)
	}
	if c.Decide(c.fleet.now, &made.Call, &Waiter{Notify: func() { made.decided++ }}) {
		made.decided++
	}
	return made
}

func (c *client) ask(key string) *call {
	made := c.begin(key)
	if c.exchange(); made.decided != 1 {
		c.fleet.t.Fatalf("a call was decided %d times", made.decided)
	}
	return made
}

// done ends a call as a controller does: only an admitted one frees its slots.
func (c *call) done() {
	for i := range c.Claims {
		if claim := &c.Claims[i]; c.Admitted() && claim.Charged && claim.Rule.Params.Slots() {
			c.client.Give(c.client.fleet.now, claim)
		}
	}
	c.client.exchange()
}

// take makes calls until one is refused, and returns how many were not.
func (c *client) take(key string) (admitted int) {
	for c.ask(key).Admitted() {
		admitted++
	}
	return admitted
}
