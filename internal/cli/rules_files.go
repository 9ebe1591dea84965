package cli

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/sluice/sluice/rules"
)

type checkCommand struct {
	Files []string `arg:"" sep:"none" predictor:"file" name:"file" help:"Native, Sentinel or Envoy rule files, which make one set for each namespace."`
}

func (*checkCommand) Help() string {
	return `It warns of what would probably never match, and lists the rules under the names that other commands and the metrics use.

Examples:

    sluice rules check rules.yaml
    sluice rules check /etc/sluice/rules/
    sluice rules check flow-rules.json degrade-rules.json`
}

func (c *checkCommand) Run(s *session) error {
	sets, err := s.loadSets(c.Files, importFlags{})
	for i := 0; i < len(sets) && err == nil; i++ {
		err = c.describe(s, sets[i])
	}
	return err
}

func (c *checkCommand) describe(s *session, written *rules.Set) error {
	set, err := written.Resolved()
	if err != nil {
		return err
	}
	return s.report(set, func(p *page) {
		contents := []string{count(len(set.Rules), "rule")}
		if len(set.Breakers) > 0 {
			contents = append(contents, count(len(set.Breakers), "breaker"))
		}
		if len(set.Access) > 0 {
			contents = append(contents, count(len(set.Access), "access list"))
		}
		if set.System != nil {
			contents = append(contents, "system protection")
		}
		p.line("Valid: %s for namespace %s.", strings.Join(contents, ", "), set.Namespace)
		var rows [][]string
		for _, r := range set.Rules {
			rows = append(rows, []string{r.Name, cmp.Or(r.Resource, r.Pattern), r.Limit.String(), string(r.Mode), string(r.Scope), ruleNotes(r.Per, r.PerNode, r.Shadow, r.Disabled)})
		}
		if len(rows) > 0 {
			p.table([]string{"RULE", "SELECTS", "LIMIT>", "MODE", "SCOPE", ""}, rows)
		}
	})
}

// ruleNotes names what changes the meaning of a rule's limit.
func ruleNotes(per []string, perNode, shadow, disabled bool) string {
	var notes []string
	if len(per) > 0 {
		notes = append(notes, "per "+strings.Join(per, "+"))
	}
	if perNode {
		notes = append(notes, "per node")
	}
	if shadow {
		notes = append(notes, "shadow")
	}
	if disabled {
		notes = append(notes, "disabled")
	}
	return strings.Join(notes, ", ")
}

type convertCommand struct {
	Files     []string `arg:"" sep:"none" predictor:"file" name:"file" help:"Native, Sentinel or Envoy rule files, which make one set for each namespace."`
	Format    string   `enum:"yaml,json,sentinel-flow,sentinel-param-flow" default:"yaml" help:"What to print: yaml, json, sentinel-flow or sentinel-param-flow."`
	Processes int      `default:"1" help:"For Sentinel's formats: how many Java processes divide each limit when no node answers."`
	importFlags
}

func (*convertCommand) Help() string {
	return `Sentinel's formats hold the rules that have a flow_id, for Java clients that ask a Sluice node.

Examples:

    sluice rules convert flow-rules.json degrade-rules.json > rules.yaml
    sluice rules convert --fleet gateway-rules.json api-groups.json > rules.yaml
    sluice rules convert /srv/ratelimit/config/ > rules.yaml
    sluice rules convert rules.yaml --format sentinel-flow --processes 8 > flow-rules.json`
}

func (c *convertCommand) Run(s *session) error {
	sets, err := s.loadSets(c.Files, c.importFlags)
	if err != nil {
		return err
	}
	if c.Format == "yaml" && !s.JSON {
		documents := make([][]byte, len(sets))
		for i, set := range sets {
			documents[i] = set.YAML()
		}
		return writeDocument(s.stdout, bytes.Join(documents, []byte("---\n")))
	}
	set, err := oneSet(sets)
	if err != nil {
		return err
	}
	kind, sentinel := strings.CutPrefix(c.Format, "sentinel-")
	if !sentinel {
		return writeJSON(s.stdout, set)
	}
	file, err := set.SentinelJSON(rules.SentinelKind(kind), c.Processes)
	if err != nil {
		return err
	}
	if string(bytes.TrimSpace(file)) == "[]" {
		s.warn("no rule of this kind has a flow_id: sentinel-flow takes those without per, and sentinel-param-flow those with it")
	}
	return writeDocument(s.stdout, file)
}

func (s *session) writeSet(set *rules.Set, asJSON bool) error {
	if asJSON {
		return writeJSON(s.stdout, set)
	}
	return writeDocument(s.stdout, set.YAML())
}
