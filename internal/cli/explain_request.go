package cli

import (
	"cmp"
	"context"
	"slices"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/rules"
)

type explainCommand struct {
	Resource string   `arg:"" help:"What is being used."`
	Labels   []string `arg:"" optional:"" sep:"none" name:"label=value" help:"The request's labels."`
	Rules    []string `sep:"none" predictor:"file" placeholder:"FILE" help:"Use these rule files, and ask no cluster."`
}

func (*explainCommand) Help() string {
	return `It lists the rules that apply, each with its key and limit, and says why each near miss does not. It spends nothing.

Examples:

    sluice explain login user=alice plan=free
    sluice explain "GET /items/{id}" ip=2001:db8::7 --rules rules.yaml`
}

type explanation struct {
	Namespace string           `json:"namespace"`
	Matches   []explainedEntry `json:"matches"`
	Misses    []explainedEntry `json:"misses"`
}

type explainedEntry struct {
	Kind    string `json:"kind"`
	Name    string `json:"name"`
	Key     string `json:"key,omitempty"`
	Limit   string `json:"limit,omitempty"`
	Unit    string `json:"unit,omitempty"`
	Refuses bool   `json:"refuses,omitempty"`
	Why     string `json:"why,omitempty"`
}

func (c *explainCommand) Run(s *session) error {
	labels, err := assignments(c.Labels, "a label, as in user=alice")
	if err != nil {
		return err
	}
	set, err := c.rules(s)
	if err != nil {
		return err
	}
	ctl, err := flow.New(set)
	if err != nil {
		return err
	}
	matches, misses := ctl.Explain(flow.Request{Resource: c.Resource, Labels: labels})
	e := explanation{cmp.Or(set.Namespace, rules.DefaultNamespace), explainEntries(matches), explainEntries(misses)}
	return s.report(e, func(p *page) { e.draw(p, c.Resource) })
}

func (c *explainCommand) rules(s *session) (set *rules.Set, err error) {
	if len(c.Rules) > 0 {
		return s.loadRules(c.Rules)
	}
	err = s.manage(func(ctx context.Context, client *admin.Client) error {
		current, err := client.Rules(ctx, s.Namespace, 0)
		if err != nil {
			return err
		}
		s.warnIfStale(current.Stale)
		if current.Number == 0 {
			s.warnNoRules(current.Namespace)
		}
		set = current.Set
		set.Namespace = current.Namespace
		return nil
	})
	return set, err
}

func explainEntries(matches []flow.Match) []explainedEntry {
	entries := make([]explainedEntry, len(matches))
	for i, m := range matches {
		entries[i] = explainedEntry{Kind: m.Kind, Name: m.Name, Key: m.Key, Refuses: m.Refuses, Why: m.Why}
		if m.Rule != nil {
			entries[i].Limit, entries[i].Unit = m.Limit.String(), m.Rule.Unit
		}
	}
	return entries
}

func (e explanation) draw(p *page, resource string) {
	isRule := func(entry explainedEntry) bool { return entry.Kind == "rule" }
	if i := slices.IndexFunc(e.Matches, func(entry explainedEntry) bool { return entry.Refuses }); i >= 0 {
		p.line("The access list %s refuses this request, so no rule is asked.", e.Matches[i].Name)
	} else if !slices.ContainsFunc(e.Matches, isRule) {
		p.line("No rule of namespace %s limits this request for %q.", e.Namespace, resource)
	}
	var rows [][]string
	for _, m := range e.Matches {
		effect := m.Limit
		switch {
		case m.Unit != "":
			effect += " in " + m.Unit
		case m.Refuses:
			effect = "refuses"
		case m.Kind == "access":
			effect = "admits"
		}
		rows = append(rows, []string{m.Name, m.Kind, cmp.Or(m.Key, "-"), cmp.Or(effect, "-"), m.Why})
	}
	p.section([]string{"APPLIES", "KIND", "KEY", "LIMIT", ""}, rows)
	rows = nil
	for _, m := range e.Misses {
		rows = append(rows, []string{m.Name, m.Kind, m.Why})
	}
	p.section([]string{"DOES NOT APPLY", "KIND", "BECAUSE"}, rows)
}
