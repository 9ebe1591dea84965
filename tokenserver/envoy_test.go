package tokenserver

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/internal/wire/dial"
	"github.com/sluice/sluice/rules"
)

func pushDomain(t *testing.T, node *Node, domain string) {
	t.Helper()
	set := must(rules.Parse(fmt.Appendf(nil, "{domain: %q, descriptors: [{key: user, rate_limit: {unit: year, requests_per_unit: 1000}}]}", domain)))(t)
	must(node.Admin().Push(patient(t), set, admin.Change{}))(t)
}

func TestADomainIsNoPathOnDisk(t *testing.T) {
	config := Config{DataDir: t.TempDir()}
	node := single(t, config)
	domains := []string{"shop/edge/http", "a/../../node", "c:", strings.Repeat("x", 256), "plain"}
	for _, domain := range domains {
		pushDomain(t, node, domain)
	}
	cached := map[string]bool{}
	eventually(t, "each domain has a file from which a restart finds it", func() bool {
		for _, file := range must(os.ReadDir(filepath.Join(config.DataDir, cacheDir)))(t) {
			if name, ok := node.links.cachedNamespace(file.Name()); ok && name != rules.DefaultNamespace {
				cached[name] = true
			}
		}
		return len(cached) == len(domains)
	})
	config.Listen = node.Addr()
	noError(t, node.Close())
	if opened := launch(t, config).links.all(); len(opened) != len(domains)+1 {
		t.Errorf("the node starts with the namespaces %v", opened)
	}
}

func TestEnvoysCostsCloseABudgetAtEveryNode(t *testing.T) {
	nodes := trio(t, func(_ int, c *Config) { c.EnvoyHeaders = true })
	pushDomain(t, nodes[0], "shop/edge/http")
	call := func(hits int, negative bool) string {
		return fmt.Sprintf(`{"domain": "shop/edge/http", "descriptors": [
			{"entries": [{"key": "user", "value": "ann"}], "hitsAddend": %d, "isNegativeHits": %t}]}`, hits, negative)
	}
	everyNode := func(want int, words string) {
		t.Helper()
		for _, node := range nodes {
			eventually(t, fmt.Sprintf("a look gets %d with %s", want, words), func() bool {
				code, answer := fetch(t, node, "POST /json", call(0, false))
				return code == want && strings.Contains(strings.ReplaceAll(answer, " ", ""), words)
			})
		}
	}
	everyNode(http.StatusOK, `"limitRemaining":1000,`)
	fetch(t, nodes[1], "POST /json", call(600, false))
	everyNode(http.StatusOK, `"limitRemaining":400,`)
	fetch(t, nodes[2], "POST /json", call(600, false))
	everyNode(http.StatusTooManyRequests, `"RateLimit-Remaining","value":"0"`)
	fetch(t, nodes[1], "POST /json", call(500, true))
	everyNode(http.StatusOK, `"limitRemaining":300,`)
}

func TestANodeWithoutALeaderStaysHealthyForEnvoy(t *testing.T) {
	nodes := trio(t, func(_ int, c *Config) { c.DataDir = t.TempDir() }) // so that they stay members
	conn := must(dial.Conn(nodes[0].Addr(), grpc.WithTransportCredentials(insecure.NewCredentials())))(t)
	defer conn.Close()
	serving := func(service string) bool {
		answer := must(grpc_health_v1.NewHealthClient(conn).Check(patient(t), &grpc_health_v1.HealthCheckRequest{Service: service}))(t)
		return answer.Status == grpc_health_v1.HealthCheckResponse_SERVING
	}
	eventually(t, "the node is healthy", func() bool { return serving("ratelimit") })
	noError(t, nodes[1].Close())
	noError(t, nodes[2].Close())
	eventually(t, "the node is not ready", func() bool { return !serving("") })
	if !serving("ratelimit") {
		t.Error("Envoy would take the only live node for dead")
	}
	nodes[0].servers.draining.Store(true)
	eventually(t, "a node that drains sends Envoy elsewhere", func() bool { return !serving("ratelimit") })
}
