package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/lint"
	"github.com/sluice/sluice/internal/namespace"
	"github.com/sluice/sluice/rules"
)

// standardStream is the file name of standard input or output.
const standardStream = "-"

type rulesCommand struct {
	Check    checkCommand    `cmd:"" offline:"" help:"Check rule files, without a cluster."`
	Schema   schemaCommand   `cmd:"" offline:"" help:"Print a JSON Schema of rule files, for editors."`
	Convert  convertCommand  `cmd:"" offline:"" help:"Print rule files in the native format, or as Sentinel's JSON."`
	Push     pushCommand     `cmd:"" help:"Replace all rules of a namespace."`
	Get      getCommand      `cmd:"" help:"Print a namespace's rules as a file that push accepts."`
	Diff     diffCommand     `cmd:"" help:"Compare files with the cluster's rules, or two revisions."`
	History  historyCommand  `cmd:"" help:"List the revisions."`
	Rollback rollbackCommand `cmd:"" help:"Go back to the rules of an earlier revision."`
	Revert   revertCommand   `cmd:"" help:"Undo one revision, or a timed change before its time."`
	Pending  pendingCommand  `cmd:"" help:"List the timed changes that are still to be reverted."`
	Keep     keepCommand     `cmd:"" help:"Make a timed change last."`
	Set      setCommand      `cmd:"" help:"Change some fields of one rule, or add a rule."`
	Delete   deleteCommand   `cmd:"" help:"Remove one rule."`
	Override overrideCommand `cmd:"" help:"Give one node rules of its own for a time, without a quorum."`
}

func (*rulesCommand) Help() string {
	return `Wherever a rule file is wanted, several may be given, or a directory of them, or - for standard input.

Examples:

    sluice rules check rules.yaml
    sluice rules push rules.yaml --reason "sale"
    sluice rules set checkout limit=2000/s --revert-after 30m
    sluice rules rollback`
}

// importFlags are the flags of the commands that take files of any format.
type importFlags struct {
	Fleet bool `help:"Give each of Sentinel's rules one budget for the fleet, in place of one in each process."`
}

// loadRules is loadSets for a command that works on one namespace.
func (s *session) loadRules(paths []string) (*rules.Set, error) {
	sets, err := s.loadSets(paths, importFlags{})
	if err != nil {
		return nil, err
	}
	return oneSet(sets)
}

func oneSet(sets []*rules.Set) (*rules.Set, error) {
	if len(sets) > 1 {
		return nil, misusef("the files hold the namespaces %s, and this takes one; choose it with --namespace", namespacesOf(sets))
	}
	return sets[0], nil
}

func namespacesOf(sets []*rules.Set) string {
	names := make([]string, len(sets))
	for i, set := range sets {
		names[i] = set.Namespace
	}
	return strings.Join(names, ", ")
}

// loadSets reads a set for each namespace from files, directories or standard
// input. The namespace of the command line names a lone set, or picks one of several.
func (s *session) loadSets(paths []string, flags importFlags) ([]*rules.Set, error) {
	sets, err := s.readSets(paths, rules.Loader{Fleet: flags.Fleet})
	for _, set := range sets {
		if len(sets) == 1 {
			s.lint("", set)
		} else {
			s.lint("namespace "+set.Namespace+": ", set)
		}
	}
	if err != nil || s.Namespace == "" {
		return sets, err
	}
	if len(sets) == 1 {
		sets[0].Namespace, err = namespace.Choose(s.Namespace, sets[0])
		return sets, err
	}
	i := slices.IndexFunc(sets, func(set *rules.Set) bool { return set.Namespace == s.Namespace })
	if i < 0 {
		return nil, fmt.Errorf("the rules are for the namespaces %s, not %q", namespacesOf(sets), s.Namespace)
	}
	s.warn("the files hold the namespaces %s; only %s is used", namespacesOf(sets), s.Namespace)
	return sets[i : i+1], nil
}

// lint warns of what is valid and was probably not meant.
func (s *session) lint(prefix string, set *rules.Set) {
	for _, warning := range lint.Warnings(set) {
		s.warn("warning: %s%s", prefix, warning)
	}
}

func (s *session) readSets(paths []string, loader rules.Loader) ([]*rules.Set, error) {
	if !slices.Contains(paths, standardStream) {
		files, err := ruleFiles(paths)
		if err != nil {
			return nil, err
		}
		return loader.Load(files...)
	}
	if len(paths) > 1 {
		return nil, misusef("standard input cannot be combined with files")
	}
	data, err := io.ReadAll(io.LimitReader(s.input(), rules.MaxSize+1))
	if err != nil {
		return nil, err
	}
	return loader.Parse(data)
}

// ruleFiles replaces each directory by the rule files in it. It passes over
// hidden ones, such as editors' and the "..data" of a mounted ConfigMap, and
// the schema that an editor needs beside them.
func ruleFiles(paths []string) ([]string, error) {
	var files []string
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, errors.Unwrap(err))
		}
		if !info.IsDir() {
			files = append(files, path)
			continue
		}
		entries, err := os.ReadDir(path)
		if err != nil {
			return nil, err
		}
		before := len(files)
		for _, entry := range entries {
			name := strings.ToLower(entry.Name())
			passedOver := entry.IsDir() || name[0] == '.' || strings.HasSuffix(name, ".schema.json")
			if !passedOver && slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)) {
				files = append(files, filepath.Join(path, entry.Name()))
			}
		}
		if len(files) == before {
			return nil, fmt.Errorf("%s: the directory has no .yaml, .yml or .json file", path)
		}
	}
	return files, nil
}
