package project

import (
	"cmp"
	"go/scanner"
	"go/token"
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

// tokens returns Go code as its tokens, with a NUL around each. Comments and layout are left out,
// and a string is one token, so code that is only quoted never matches code that is compiled.
func tokens(code string) string {
	var s scanner.Scanner
	s.Init(token.NewFileSet().AddFile("", -1, len(code)), []byte(code), nil, 0)
	var b strings.Builder
	for {
		_, tok, literal := s.Scan()
		if tok == token.EOF {
			return b.String() + "\x00"
		}
		if tok != token.SEMICOLON {
			b.WriteString("\x00" + cmp.Or(literal, tok.String()))
		}
	}
}

// compiledCode holds the tokens of some Go files.
type compiledCode []string

// readCompiledCode reads the Go files of both modules, but for those that the go command ignores.
func readCompiledCode(t *testing.T) (compiled compiledCode) {
	for path, code := range filesWith(t, ".go") {
		ignored := strings.Contains(filepath.ToSlash(path), "/testdata/") || strings.HasPrefix(code, "//go:build ignore")
		if !ignored {
			compiled = append(compiled, tokens(code))
		}
	}
	return compiled
}

var elision = regexp.MustCompile(`(?m)^\s*\.\.\.$`)

// has reports whether a block of code is in one of the files. A line of three dots splits the block
// into parts that are looked for separately.
func (c compiledCode) has(block string) bool {
	for _, part := range elision.Split(block, -1) {
		wanted := tokens(part)
		if !slices.ContainsFunc(c, func(file string) bool { return strings.Contains(file, wanted) }) {
			return false
		}
	}
	return true
}

func TestOnlyCompiledCodeVouchesForDocs(t *testing.T) {
	compiled := compiledCode{tokens("a := first(1)\nb := second(a) // remark()\n/* old() */ use(`quoted()`, b)")}
	for block, want := range map[string]bool{
		"a := first(1) // another remark\n\n\tb := second(a)": true,
		"a := first(1)\n...\nuse(`quoted()`, b)":              true,
		"a := first(1)\nuse(`quoted()`, b)":                   false,
		"a := first(1)\n...\nthird()":                         false,
		"a := first(2)":                                       false,
		"cond(a)":                                             false,
		"remark()":                                            false,
		"old()":                                               false,
		"quoted()":                                            false,
	} {
		assert.Equal(t, want, compiled.has(block), block)
	}
}

// fenced returns the code blocks of a Markdown page that are marked with the language.
func fenced(page, language string) (blocks []string) {
	for _, m := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(page, -1) {
		blocks = append(blocks, m[1])
	}
	return blocks
}

func TestCodeInDocsIsCompiled(t *testing.T) {
	slow.Test(t)
	compiled := readCompiledCode(t)
	for path, page := range filesWith(t, ".md") {
		for _, block := range fenced(page, "go") {
			assert.True(t, compiled.has(block), "%s has code that no Go file compiles:\n%s", path, block)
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
