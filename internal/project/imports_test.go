// Package project tests the repository itself: its imports, its listed API, its docs and its style.
package project

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/slow"
)

const (
	module = "github.com/inferlat/inferlat"
	root   = "../.."
)

// goList returns the lines that go list prints for a format.
func goList(t *testing.T, format string, args ...string) []string {
	t.Helper()
	out := runGoList(t, root, nil, append([]string{"-f", format}, args...)...)
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == '\n' })
}

// runGoList returns what go list prints in dir, with env added to its environment.
func runGoList(t *testing.T, dir string, env []string, args ...string) []byte {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), env...)
	out, err := cmd.Output()
	require.NoError(t, err)
	return out
}

func within(path, dir string) bool { return path == dir || strings.HasPrefix(path, dir+"/") }

var layers = []string{"quantile", "span", "slo", "capacity", "latency"}

func TestImportsRunOneWay(t *testing.T) {
	slow.Test(t)
	for i, layer := range layers {
		for _, dep := range goList(t, "{{.ImportPath}}", "-deps", "./"+layer+"/...") {
			for _, above := range layers[i+1:] {
				assert.False(t, within(dep, module+"/"+above), "%s depends on %s", layer, dep)
			}
		}
	}
}

func TestCorePackagesImportLittle(t *testing.T) {
	const otel = "go.opentelemetry.io/otel/"
	allowed := []string{module, "github.com/DataDog/sketches-go", otel + "trace", otel + "attribute", otel + "codes"}
	ours := goList(t, `{{if eq (printf "%.33s" .ImportPath) "`+module+`"}}{{.ImportPath}}{{end}}`, "-deps", "./latency")
	require.Contains(t, ours, module+"/quantile")
	for _, path := range goList(t, `{{join .Imports "\n"}}`, ours...) {
		first, _, _ := strings.Cut(path, "/")
		standard := !strings.Contains(first, ".")
		assert.True(t, standard || slices.ContainsFunc(allowed, func(dir string) bool { return within(path, dir) }), path)
		assert.NotContains(t, []string{"net/http", "testing"}, path)
	}
}
