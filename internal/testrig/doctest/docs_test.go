package doctest

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/rules"
)

const root = "../../.."

// pages returns the text of the manual, by path.
func pages(t *testing.T) map[string]string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no pages: %v", err)
	}
	texts := map[string]string{}
	for _, path := range append(paths, filepath.Join(root, "README.md"), filepath.Join(root, "CONTRIBUTING.md")) {
		texts[path] = read(t, path)
	}
	return texts
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

// blocks returns the fenced blocks that have the given info string, by page and line.
func blocks(t *testing.T, info string) map[string]string {
	t.Helper()
	fence := regexp.MustCompile("(?ms)^```" + info + "\n(.*?)^```$")
	found := map[string]string{}
	for path, text := range pages(t) {
		for _, at := range fence.FindAllStringSubmatchIndex(text, -1) {
			line := 1 + strings.Count(text[:at[0]], "\n")
			found[fmt.Sprintf("%s_%d", strings.TrimSuffix(filepath.Base(path), ".md"), line)] = text[at[2]:at[3]]
		}
	}
	if len(found) == 0 {
		t.Fatalf("no %q block in the manual", info)
	}
	return found
}

func TestGoSnippetsCompile(t *testing.T) { compile(t, blocks(t, "go")) }

// The programs are those of the first release's manual, and never change.
func TestTheProgramsOfTheReleasedManualStillCompile(t *testing.T) {
	paths, err := filepath.Glob("testdata/released/*.go.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no programs: %v", err)
	}
	programs := map[string]string{}
	for _, path := range paths {
		programs["released_"+strings.TrimSuffix(filepath.Base(path), ".go.txt")] = read(t, path)
	}
	compile(t, programs)
}

// compile builds each source as a package of its name, and links none.
func compile(t *testing.T, sources map[string]string) {
	// An overlay puts each in this module without writing there.
	dir := t.TempDir()
	module, err := filepath.Abs(root)
	if err != nil {
		t.Fatal(err)
	}
	overlay := map[string]string{}
	args := []string{"list", "-overlay", filepath.Join(dir, "overlay.json"), "-export"}
	for name, source := range sources {
		if strings.Contains(source, "sluice/internal/") {
			t.Errorf("%s imports a package that users cannot", name)
		}
		file := filepath.Join(dir, name+".go")
		if err := os.WriteFile(file, []byte(source), 0o600); err != nil {
			t.Fatal(err)
		}
		overlay[filepath.Join(module, "docs", name, "snippet.go")] = file
		args = append(args, "./docs/"+name)
	}
	data, err := json.Marshal(map[string]any{"Replace": overlay})
	if err == nil {
		err = os.WriteFile(args[2], data, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	build := exec.Command("go", args...)
	build.Dir = module
	if out, err := build.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestRuleExamplesLoad(t *testing.T) {
	for name, text := range blocks(t, "yaml rules") {
		if _, err := rules.Parse([]byte(text)); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	files, err := filepath.Glob(filepath.Join(root, "examples", "*", "rules.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range append(files, filepath.Join(root, "examples", "rules.yaml")) {
		if _, err := rules.Load(file); err != nil {
			t.Error(err)
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^)#:\s]*)(?:#([^)\s]+))?\)`)
	code := regexp.MustCompile("(?ms)^```.*?^```$|`[^`\n]*`")
	for path, text := range pages(t) {
		for _, m := range link.FindAllStringSubmatch(code.ReplaceAllString(text, ""), -1) {
			target := path
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(path), m[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", path, err)
			} else if m[2] != "" && !slices.Contains(anchors(read(t, target)), m[2]) {
				t.Errorf("%s: %s has no heading %q", path, target, m[2])
			}
		}
	}
}

func anchors(text string) (names []string) {
	dropped := regexp.MustCompile(`[^\pL\pN _-]`)
	for _, m := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(text, -1) {
		names = append(names, strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-"))
	}
	return names
}

func TestTheTestsThatTheManualNamesExist(t *testing.T) {
	var source strings.Builder
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, "_test.go") {
			source.WriteString(read(t, path))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for path, text := range pages(t) {
		for _, m := range regexp.MustCompile("`(Test[A-Z]\\w+)`").FindAllStringSubmatch(text, -1) {
			if !strings.Contains(source.String(), "func "+m[1]+"(") {
				t.Errorf("%s names %s, which does not exist", path, m[1])
			}
		}
	}
}
