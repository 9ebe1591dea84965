package compat

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const (
	module      = "github.com/sluice/sluice"
	apiBaseline = "testdata/api.txt"
)

var record = flag.Bool("record", false, "add what is new in the public API to the baseline")

// The baseline has a line for each thing that a program can rely on. A line that
// is no longer true is a break. Package api is generated, and buf checks its source.
func TestThePublicAPIKeepsEverythingInTheBaseline(t *testing.T) {
	data, err := os.ReadFile(apiBaseline)
	if err != nil {
		t.Fatal(err)
	}
	promised := slices.DeleteFunc(strings.Split(strings.ReplaceAll(string(data), "\r", ""), "\n"), func(line string) bool { return line == "" })
	present := publicAPI(t)
	for _, line := range promised {
		if !slices.Contains(present, line) {
			t.Errorf("removed or changed: %s", line)
		}
	}
	if *record && !t.Failed() {
		if err := os.WriteFile(apiBaseline, []byte(strings.Join(present, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
		return
	}
	for _, line := range present {
		if !slices.Contains(promised, line) {
			t.Errorf("new, and promised for good once recorded with -record: %s", line)
		}
	}
}

func publicAPI(t *testing.T) []string {
	t.Helper()
	out, err := exec.Command("go", "list", "-export", "-f", "{{.ImportPath}} {{.Name}} {{.Export}}", module+"/...").Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	exports := map[string]string{}
	for line := range strings.Lines(string(out)) {
		f := strings.SplitN(strings.TrimSpace(line), " ", 3)
		if len(f) == 3 && f[1] != "main" && f[0] != module+"/api" && !strings.Contains(f[0], "/internal/") {
			exports[f[0]] = f[2]
		}
	}
	loader := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	var lines []string
	for path := range exports {
		pkg, err := loader.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				for _, fact := range facts(object) {
					lines = append(lines, strings.TrimPrefix(path, module+"/")+"."+name+fact)
				}
			}
		}
	}
	slices.Sort(lines)
	return lines
}

// facts lists what a program can rely on of one exported name.
func facts(object types.Object) []string {
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf(" const %s = %s", spell(object.Type()), object.Val().ExactString())}
	case *types.Var:
		return []string{" var " + spell(object.Type())}
	case *types.Func:
		return []string{" " + spell(object.Type())}
	}
	t := object.Type()
	list := []string{" type " + spell(t.Underlying())}
	if s, ok := t.Underlying().(*types.Struct); ok {
		list = []string{" type struct"}
		for field := range s.Fields() {
			if field.Exported() {
				list = append(list, fmt.Sprintf(".%s field %s", field.Name(), spell(field.Type())))
			}
		}
		if types.Comparable(t) {
			list = append(list, " comparable")
		}
	}
	for receiver, set := range map[string]*types.MethodSet{"value": types.NewMethodSet(t), "pointer": types.NewMethodSet(types.NewPointer(t))} {
		for method := range set.Methods() {
			if method.Obj().Exported() {
				list = append(list, fmt.Sprintf(".%s %s method %s", method.Obj().Name(), receiver, spell(method.Type())))
			}
		}
	}
	return list
}

// spell writes a type without the names of parameters, which may change.
func spell(t types.Type) string {
	if f, ok := t.(*types.Signature); ok {
		unnamed := func(tuple *types.Tuple) *types.Tuple {
			var vars []*types.Var
			for v := range tuple.Variables() {
				vars = append(vars, types.NewParam(token.NoPos, nil, "", v.Type()))
			}
			return types.NewTuple(vars...)
		}
		t = types.NewSignatureType(nil, nil, nil, unnamed(f.Params()), unnamed(f.Results()), f.Variadic())
	}
	return types.TypeString(t, (*types.Package).Name)
}
