package cli

import (
	"cmp"
	"errors"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/alecthomas/kong"

	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/tokenserver"
)

type serveCommand struct {
	Listen    string   `default:"127.0.0.1:7410" placeholder:"HOST:PORT" help:"The one port for Raft, gRPC and HTTP. Default: 127.0.0.1:7410."`
	Data      string   `default:"./sluice-data" predictor:"directory" placeholder:"DIR" help:"Where the node keeps its state. Default: ./sluice-data."`
	Peers     []string `placeholder:"HOST:PORT" help:"All nodes, this one included; the same list on each. Without it the node is a cluster of one."`
	ID        string   `placeholder:"NAME" help:"The node's name among the members, stored at the first start."`
	Advertise string   `placeholder:"HOST:PORT" help:"Where others reach this node, if not at --listen."`
	Expect    int      `placeholder:"N" help:"How many nodes found the cluster, where --peers is one name for them all."`
	Bootstrap bool     `help:"Allow founding a cluster by one name. Give it at the first start only."`
	Rules     []string `predictor:"file" placeholder:"FILE" help:"Rules for a namespace that has none yet. They never replace stored rules."`
	Sentinel  bool     `help:"Also serve Sentinel's token protocol, which has no credentials."`

	EnvoyHeaders bool `help:"Have Envoy add RateLimit-Limit, RateLimit-Remaining and RateLimit-Reset to its responses."`

	Hold             time.Duration  `default:"5s" help:"How long a silent client's share stays in reserve."`
	HeartbeatTimeout time.Duration  `default:"250ms" help:"The silence after which the leader counts as lost."`
	DeadAfter        time.Duration  `default:"1m" help:"The silence after which a member is removed."`
	Drain            *time.Duration `placeholder:"D" help:"How long to go on serving after SIGTERM, while /readyz fails. Default: 5s in Kubernetes unless the node listens on loopback, and otherwise 0s."`
	DecisionTimeout  time.Duration  `default:"50ms" help:"The longest that a decision at this node waits for the leader."`
	ExpectedNodes    int            `placeholder:"N" help:"Divides each limit if this node starts during an outage. Default: the last known count of clients, or 10."`
	LogLevel         slog.Level     `default:"info" help:"The least level to log: debug, info, warn or error."`

	Tokens     string   `group:"tls" placeholder:"TEXT" help:"Tokens to accept: \"ROLE TOKEN [NAME]; ...\". Other users of this machine can read a flag, so prefer the variable."`
	TokensFile string   `group:"tls" predictor:"file" placeholder:"FILE" help:"Tokens to accept, one \"ROLE TOKEN [NAME]\" to a line."`
	MutualTLS  bool     `group:"tls" help:"Demand of every caller a certificate from --tls-ca."`
	Insecure   bool     `group:"tls" help:"Listen beyond loopback without credentials, so that whoever reaches the node can change its rules."`
	Hosts      []string `group:"tls" placeholder:"NAME" help:"Further names by which a node on loopback without credentials may be called."`
}

func (*serveCommand) Help() string {
	return `The node logs to standard error. On SIGTERM or Ctrl-C it hands leadership over and exits.

Examples:

    sluice serve --rules rules.yaml
    sluice serve --listen 127.0.0.1:7411 --data n1 --peers 127.0.0.1:7411,127.0.0.1:7412,127.0.0.1:7413
    sluice serve --listen 10.0.0.1:7410 --peers 10.0.0.1:7410,10.0.0.2:7410,10.0.0.3:7410 --credentials secrets`
}

// Validate refuses a caller's flags, since "serve --token T" would look secured and not be.
func (*serveCommand) Validate(parsed *kong.Context) error {
	for _, step := range parsed.Path {
		if flag := step.Flag; flag != nil && flag.Group != nil && flag.Group.Key == groupCall {
			return errors.New("--" + flag.Name + " is for commands that call a node; a node takes --listen, --peers, --tokens-file, --tls-cert or --credentials")
		}
	}
	return nil
}

func (c *serveCommand) Run(s *session) error {
	config, err := c.config(s)
	if err != nil {
		return err
	}
	node, err := tokenserver.Start(config)
	if err != nil {
		return err
	}
	scheme := "http"
	if config.TLSCertFile != "" {
		scheme = "https"
	}
	config.Logger.Info("serving", "address", node.Addr(), "console", scheme+"://"+node.Addr()+"/", "data", c.Data, "version", currentVersion().Version)
	select {
	case <-s.ctx.Done():
		config.Logger.Info("stopping")
		return node.Close()
	case <-node.Done():
		return errors.Join(node.Err(), node.Close())
	}
}

// drain allows for Kubernetes, which sends SIGTERM while it is still taking the pod out
// of its services. No service leads to a node on loopback.
func (c *serveCommand) drain(inKubernetes bool) time.Duration {
	if c.Drain != nil {
		return *c.Drain
	}
	if listen, err := net.ResolveTCPAddr("tcp", c.Listen); inKubernetes && err == nil && !listen.IP.IsLoopback() {
		return 5 * time.Second
	}
	return 0
}

func (c *serveCommand) config(s *session) (tokenserver.Config, error) {
	config := tokenserver.Config{
		Alone: true, Listen: c.Listen, Advertise: c.Advertise, ID: c.ID, DataDir: c.Data,
		Peers: addresses(c.Peers), Expect: c.Expect, Bootstrap: c.Bootstrap, Sentinel: c.Sentinel, Namespace: s.Namespace,
		EnvoyHeaders: c.EnvoyHeaders,
		Timeout:      c.DecisionTimeout, ExpectedNodes: c.ExpectedNodes, HeartbeatTimeout: c.HeartbeatTimeout, Hold: c.Hold, DeadAfter: c.DeadAfter,
		Drain: c.drain(os.Getenv("KUBERNETES_SERVICE_HOST") != ""),

		Tokens: c.Tokens, TokensFile: cmp.Or(c.TokensFile, s.credential(auth.TokensName)),
		TLSCertFile: cmp.Or(s.TLSCert, s.credential(auth.NodeCertName)), TLSKeyFile: cmp.Or(s.TLSKey, s.credential(auth.NodeKeyName)),
		TLSCAFile: cmp.Or(s.TLSCA, s.credential(auth.CAName)), TLSServerName: s.TLSServerName,
		MutualTLS: c.MutualTLS, Hosts: addresses(c.Hosts), Insecure: c.Insecure,
	}
	if c.Data == "" {
		return config, misusef("--data is empty; name a directory, so that the rules survive a restart")
	}
	if options := (&slog.HandlerOptions{Level: c.LogLevel}); s.JSON {
		config.Logger = slog.New(slog.NewJSONHandler(s.stderr, options))
	} else {
		config.Logger = slog.New(slog.NewTextHandler(s.stderr, options))
	}
	var err error
	if len(c.Rules) > 0 {
		config.Rules, err = s.loadRules(c.Rules)
	}
	return config, err
}
