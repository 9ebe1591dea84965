package cli

import "github.com/sluice/sluice/rules"

type schemaCommand struct{}

func (*schemaCommand) Help() string {
	return `An editor that uses the YAML language server finds the schema by this first line in a rule file:

    # yaml-language-server: $schema=sluice.schema.json

Examples:

    sluice rules schema > sluice.schema.json`
}

func (*schemaCommand) Run(s *session) error { return writeDocument(s.stdout, rules.Schema()) }
