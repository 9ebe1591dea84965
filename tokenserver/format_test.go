package tokenserver

import (
	"bytes"
	"strings"
	"testing"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/rules"
)

func TestOnlyStoringANewFieldRaisesTheFormat(t *testing.T) {
	node := single(t, Config{})
	format := func() string {
		var backup bytes.Buffer
		noError(t, node.cluster.Backup(patient(t), &backup))
		line, _, _ := strings.Cut(backup.String(), "\n")
		return strings.TrimPrefix(line, "sluice backup ")
	}
	described := must(rules.Parse([]byte("rules: [{resource: a, limit: 5/s, description: new}]")))(t)
	must(node.PushRules(patient(t), perHour(5)))(t)
	must(node.Admin().Push(patient(t), described, admin.Change{DryRun: true}))(t)
	if got := format(); got != "1" {
		t.Fatalf("the format is %s after a plain push and a dry run", got)
	}
	must(node.PushRules(patient(t), described))(t)
	if got := format(); got != "2" {
		t.Fatalf("the format is %s with a new field stored", got)
	}
}
