package project

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/slow"
)

// The module has no cgo and no assembly, so it builds wherever its types are right. Checking them takes
// seconds, where a build for another platform first has to compile every dependency.
func TestTypesAreRightOnOtherPlatforms(t *testing.T) {
	slow.Test(t)
	assert.Empty(t, typeErrors(t, root, "linux", "arm64"))
	assert.Empty(t, typeErrors(t, root, "darwin", "arm64"))
	assert.Empty(t, typeErrors(t, root, "windows", "amd64"))
}

func TestANameThatAPlatformLacksIsFound(t *testing.T) {
	slow.Test(t)
	dir := t.TempDir()
	const program = "package main\nimport \"syscall\"\nfunc main() { println(syscall.SIGUSR1) }\n"
	require.NoError(t, os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module example.com/signal\ngo 1.26\n"), 0o644))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(program), 0o644))

	assert.Empty(t, typeErrors(t, dir, "darwin", "arm64"))
	found := typeErrors(t, dir, "windows", "amd64")
	require.Len(t, found, 1)
	assert.ErrorContains(t, found[0], "SIGUSR1")
}

// A listedPackage is what "go list" says of a package.
type listedPackage struct {
	ImportPath string
	Dir        string
	GoFiles    []string
	ImportMap  map[string]string // the real path of each import that is vendored
	DepOnly    bool              // the package is outside the module
}

// listPackages returns the packages of the module in dir and all their dependencies. Each comes after
// the packages that it imports.
func listPackages(t *testing.T, dir, goos, goarch string) (packages []listedPackage) {
	platform := []string{"GOOS=" + goos, "GOARCH=" + goarch, "CGO_ENABLED=0"}
	out := runGoList(t, dir, platform, "-deps", "-json=ImportPath,Dir,GoFiles,ImportMap,DepOnly", "./...")
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p listedPackage
		require.NoError(t, decoder.Decode(&p))
		packages = append(packages, p)
	}
	return packages
}

type importerFunc func(path string) (*types.Package, error)

func (f importerFunc) Import(path string) (*types.Package, error) { return f(path) }

// typeErrors checks the module in dir for a platform. Of its dependencies, only the declarations are checked.
func typeErrors(t *testing.T, dir, goos, goarch string) (errs []error) {
	positions := token.NewFileSet()
	checked := map[string]*types.Package{"unsafe": types.Unsafe}
	for _, p := range listPackages(t, dir, goos, goarch) {
		if checked[p.ImportPath] != nil {
			continue
		}
		var files []*ast.File
		for _, name := range p.GoFiles {
			file, err := parser.ParseFile(positions, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
			require.NoError(t, err)
			files = append(files, file)
		}
		config := types.Config{
			IgnoreFuncBodies: p.DepOnly,
			Sizes:            types.SizesFor("gc", goarch),
			Error:            func(err error) { errs = append(errs, err) },
			Importer: importerFunc(func(path string) (*types.Package, error) {
				if vendored, ok := p.ImportMap[path]; ok {
					path = vendored
				}
				return checked[path], nil
			}),
		}
		checked[p.ImportPath], _ = config.Check(p.ImportPath, positions, files, nil) // config.Error has every error.
	}
	return errs
}
