package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/rules"
)

type setCommand struct {
	Name   string   `arg:"" help:"The rule's name, as top and check show it."`
	Fields []string `arg:"" sep:"none" name:"field=value" help:"Fields as in a rule file. An empty value removes the field; overrides.KEY, tiers.limits.TIER and match.LABEL name one entry."`
	changeFlags
}

func (*setCommand) Help() string {
	return `Fields that are not named stay as they are. A new rule needs resource or pattern, and limit.

Examples:

    sluice rules set checkout limit=2000/s --revert-after 30m
    sluice rules set login-per-user overrides.alice=50/m
    sluice rules set sms disabled=true
    sluice rules set search-per-user resource=search per=user limit=10/s shadow=true`
}

func (c *setCommand) Run(s *session) error {
	fields, err := assignments(c.Fields, "a field, as in limit=100/s")
	if err != nil {
		return err
	}
	if _, renamed := fields["name"]; renamed {
		return misusef("set cannot rename a rule; push a file for that")
	}
	return s.apply(func(ctx context.Context, client *admin.Client) (*admin.Result, error) {
		for {
			current, err := fetchRules(ctx, client, s.Namespace, 0)
			if err != nil {
				return nil, err
			}
			rule, err := editRule(current, c.Name, fields)
			if err != nil {
				return nil, err
			}
			s.lint("", &rules.Set{Rules: []rules.Rule{rule}})
			// The rule goes back whole, so it must not undo an edit made since it was read.
			change := c.change(s)
			if change.IfRevision == nil {
				change.IfRevision = &current.Number
			}
			result, err := client.SetRule(ctx, rule, change)
			if c.IfRevision != nil || !errors.Is(err, admin.ErrConflict) {
				return result, err
			}
		}
	})
}

func editRule(current *admin.Rules, name string, fields map[string]string) (rules.Rule, error) {
	record := map[string]any{"name": name}
	switch rule, err := current.Set.Rule(name); {
	case err == nil:
		data, err := json.Marshal(rule)
		if err != nil {
			return rule, err
		}
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber() // a flow_id has more digits than a float
		if err := decoder.Decode(&record); err != nil {
			return rule, err
		}
	case fields["resource"] == "" && fields["pattern"] == "":
		return rule, fmt.Errorf("namespace %s: %w\n(a new rule needs resource= or pattern=)", current.Namespace, err)
	}
	for _, field := range slices.Sorted(maps.Keys(fields)) {
		if err := assign(record, field, fields[field]); err != nil {
			return rules.Rule{}, fmt.Errorf("%s: %w", field, err)
		}
	}
	data, err := json.Marshal(record)
	if err != nil {
		return rules.Rule{}, err
	}
	rule, err := rules.ParseRule(data)
	if invalid := (*rules.Error)(nil); errors.As(err, &invalid) {
		// The line and column are those of JSON that the user never saw.
		err = &rules.Error{Field: invalid.Field, Message: invalid.Message}
	}
	return rule, err
}

// assign sets a field of record, or an entry of one of its maps.
func assign(record map[string]any, path, text string) error {
	field, key, entry := strings.Cut(path, ".")
	if !entry {
		key = field
	} else {
		record = section(record, field)
	}
	if tier, ok := strings.CutPrefix(key, "limits."); ok && field == "tiers" {
		record, key = section(record, "limits"), tier
	}
	takesList := field == "per" || entry && (field == "match" || field == "except")
	switch {
	case text == "":
		if _, set := record[key]; !set {
			return errors.New("cannot be removed, since the rule does not set it")
		}
		delete(record, key)
	case takesList && text[0] != '[' && text[0] != '{':
		record[key] = strings.Split(text, ",")
	case field == "resource" || field == "pattern" || field == "related" || field == "description":
		record[key] = text // as typed, also where YAML would see a list, a number or a comment
	default:
		var node yaml.Node
		if err := yaml.Unmarshal([]byte(text), &node); err != nil {
			return err
		}
		if takesList || field == "match" || field == "except" {
			keepAsText(&node)
		}
		var value any
		if err := node.Decode(&value); err != nil {
			return err
		}
		record[key] = value
	}
	return nil
}

// section returns the map that record has in a field, and adds it if there is none.
func section(record map[string]any, field string) map[string]any {
	inner, _ := record[field].(map[string]any)
	if inner == nil {
		inner = map[string]any{}
		record[field] = inner
	}
	return inner
}

// keepAsText stops a label's value such as 007 from becoming a number.
func keepAsText(node *yaml.Node) {
	if node.Kind == yaml.ScalarNode && node.Tag != "!!null" {
		node.Tag = "!!str"
	}
	for _, child := range node.Content {
		keepAsText(child)
	}
}
