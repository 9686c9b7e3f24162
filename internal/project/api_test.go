package project

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/slow"
)

var update = flag.Bool("update", false, "add new names to docs/api.txt")

// Each line of the listing is a promise, so a change that breaks a program takes a line away.
func TestAPIKeepsItsPromises(t *testing.T) {
	slow.Test(t)
	const listing = root + "/docs/api.txt"
	current := slices.Concat(exportedNames(t), commandFlags(t))
	text, err := os.ReadFile(listing)
	require.NoError(t, err)
	promised := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })

	assert.Empty(t, without(promised, current), "these were released, and are gone or have changed")
	added := without(current, promised)
	if !*update {
		assert.Empty(t, added, "these are new: if they are to be kept for good, run make api")
		return
	}
	all := slices.Sorted(slices.Values(slices.Concat(promised, added)))
	require.NoError(t, os.WriteFile(listing, []byte(strings.Join(all, "\n")+"\n"), 0o644))
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}

func publicPackages(t *testing.T) (paths []string) {
	for _, path := range goList(t, `{{if ne .Name "main"}}{{.ImportPath}}{{end}}`, "./...") {
		if path != module && !strings.Contains(path, "/internal/") {
			paths = append(paths, path)
		}
	}
	return paths
}

func exportedNames(t *testing.T) (lines []string) {
	public, compiled := publicPackages(t), map[string]string{}
	for _, line := range goList(t, "{{.ImportPath}} {{.Export}}", append([]string{"-export", "-deps"}, public...)...) {
		path, file, _ := strings.Cut(line, " ")
		compiled[path] = file
	}
	packages := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })
	for _, path := range public {
		pkg, err := packages.Import(path)
		require.NoError(t, err)
		for _, name := range pkg.Scope().Names() {
			if token.IsExported(name) {
				for _, line := range describe(pkg.Scope().Lookup(name)) {
					lines = append(lines, strings.TrimPrefix(path, module+"/")+": "+line)
				}
			}
		}
	}
	return lines
}

func describe(o types.Object) []string {
	show := func(t types.Type) string {
		return types.TypeString(unnamed(t), func(p *types.Package) string {
			if p == o.Pkg() {
				return ""
			}
			return p.Name()
		})
	}
	switch o := o.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("const %s %s = %s", o.Name(), show(o.Type()), o.Val().ExactString())}
	case *types.Var:
		return []string{fmt.Sprintf("var %s %s", o.Name(), show(o.Type()))}
	case *types.Func:
		params := []string{"func " + o.Name()}
		for p := range o.Signature().TypeParams().TypeParams() {
			params = append(params, "["+p.String()+" "+show(p.Constraint())+"]")
		}
		return []string{strings.Join(params, "") + strings.TrimPrefix(show(o.Type()), "func")}
	}
	return describeType(o.Name(), o.Type(), show)
}

func describeType(name string, t types.Type, show func(types.Type) string) (lines []string) {
	switch u := t.Underlying().(type) {
	case *types.Struct:
		lines = append(lines, "type "+name+" struct")
		for i := range u.NumFields() {
			if f := u.Field(i); f.Exported() {
				lines = append(lines, fmt.Sprintf("type %s struct, %s %s", name, f.Name(), show(f.Type())))
				if key, _, _ := strings.Cut(reflect.StructTag(u.Tag(i)).Get("json"), ","); key != "" {
					lines = append(lines, fmt.Sprintf("type %s struct, %s in JSON %q", name, f.Name(), key))
				}
			}
		}
	case *types.Interface: // on one line, since a new method breaks those who implement it
		var methods []string
		for m := range u.Methods() {
			if m.Exported() {
				methods = append(methods, m.Name()+strings.TrimPrefix(show(m.Type()), "func"))
			} else {
				methods = append(methods, "unexported")
			}
		}
		return []string{"type " + name + " interface{" + strings.Join(slices.Compact(methods), "; ") + "}"}
	default:
		lines = append(lines, "type "+name+" "+show(u))
	}
	onValue := types.NewMethodSet(t)
	for m := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		if f, receiver := m.Obj(), "*"+name; f.Exported() {
			if onValue.Lookup(f.Pkg(), f.Name()) != nil {
				receiver = name
			}
			lines = append(lines, fmt.Sprintf("method (%s) %s%s", receiver, f.Name(), strings.TrimPrefix(show(f.Type()), "func")))
		}
	}
	return lines
}

// unnamed drops the names of a function's parameters and results, which no caller depends on.
func unnamed(t types.Type) types.Type {
	f, ok := t.(*types.Signature)
	if !ok {
		return t
	}
	strip := func(named *types.Tuple) *types.Tuple {
		var vars []*types.Var
		for v := range named.Variables() {
			vars = append(vars, types.NewParam(token.NoPos, nil, "", unnamed(v.Type())))
		}
		return types.NewTuple(vars...)
	}
	return types.NewSignatureType(nil, nil, nil, strip(f.Params()), strip(f.Results()), f.Variadic())
}

func commandFlags(t *testing.T) (lines []string) {
	for _, command := range []string{"examples/analyze", "examples/gateway", "examples/loadtest"} {
		usage, err := exec.CommandContext(t.Context(), "go", "run", module+"/"+command, "-h").CombinedOutput()
		require.NoError(t, err, "%s", usage)
		for _, m := range regexp.MustCompile(`(?m)^  (-[\w-]+)`).FindAllSubmatch(usage, -1) {
			lines = append(lines, fmt.Sprintf("%s: flag %s", command, m[1]))
		}
	}
	return lines
}
