package project

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/slow"
)

// filesWith returns the text of each file of the repository that has the extension, by its path.
func filesWith(t *testing.T, ext string) map[string]string {
	files := map[string]string{}
	require.NoError(t, filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.Name() == ".tools" {
			return fs.SkipDir
		}
		if err != nil || d.IsDir() || filepath.Ext(path) != ext {
			return err
		}
		text, err := os.ReadFile(path)
		files[path] = strings.ReplaceAll(string(text), "\r\n", "\n")
		return err
	}))
	require.NotEmpty(t, files)
	return files
}

func TestCodeInDocsIsCompiled(t *testing.T) {
	slow.Test(t)
	words := func(code string) string { return " " + strings.Join(strings.Fields(code), " ") + " " }
	var sources []string
	for _, code := range filesWith(t, ".go") {
		sources = append(sources, words(code))
	}
	for path, page := range filesWith(t, ".md") {
		for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(page, -1) {
			code := words(block[1])
			assert.True(t, slices.ContainsFunc(sources, func(s string) bool { return strings.Contains(s, code) }),
				"%s has code that is in no Go file:\n%s", path, block[1])
		}
	}
}

func TestLinksInDocsLeadSomewhere(t *testing.T) {
	pages := filesWith(t, ".md")
	for path, page := range pages {
		for _, link := range regexp.MustCompile(`\]\(([\w./-]*)(#[\w-]+)?\)`).FindAllStringSubmatch(page, -1) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			_, err := os.Stat(target)
			if assert.NoError(t, err, path) && link[2] != "" {
				assert.Contains(t, anchors(pages[target]), link[2], "%s links to %s", path, target)
			}
		}
	}
}

func anchors(page string) (list []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(page, -1) {
		plain := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		list = append(list, "#"+strings.ReplaceAll(plain, " ", "-"))
	}
	return list
}

func TestEveryPackageIsDocumentedAndMeasured(t *testing.T) {
	slow.Test(t)
	sources := filesWith(t, ".go")
	for _, pkg := range publicPackages(t) {
		var all strings.Builder
		for path, code := range sources {
			if filepath.Dir(path) == filepath.Join(root, strings.TrimPrefix(pkg, module)) {
				all.WriteString(code)
			}
		}
		for _, wanted := range []string{"// Package " + filepath.Base(pkg), "\nfunc Example", "\nfunc Benchmark"} {
			assert.True(t, strings.Contains(all.String(), wanted), "%s lacks %q", pkg, wanted)
		}
	}
}
