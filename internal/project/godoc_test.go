package project

import (
	"go/ast"
	"go/doc"
	"go/doc/comment"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/slow"
)

// godocs reads the documentation of packages, each once, and keeps it by import path.
type godocs map[string]*doc.Package

// of returns the documentation of a package, or nil if there is no such package.
func (g godocs) of(t *testing.T, path string) *doc.Package {
	if pkg, ok := g[path]; ok {
		return pkg
	}
	g[path] = nil
	lines := goList(t, `{{if .GoFiles}}{{.Dir}}{{range .GoFiles}}{{"\n"}}{{.}}{{end}}{{end}}`, "-e", "-find", path)
	if len(lines) == 0 {
		return nil
	}
	fset := token.NewFileSet()
	var files []*ast.File
	for _, name := range lines[1:] {
		file, err := parser.ParseFile(fset, filepath.Join(lines[0], name), nil, parser.ParseComments)
		require.NoError(t, err)
		files = append(files, file)
	}
	pkg, err := doc.NewFromFiles(fset, files, path)
	require.NoError(t, err)
	g[path] = pkg
	return pkg
}

// declares reports whether a package exists and has the symbol, such as "New" or "Recorder.Start".
// The empty symbol stands for the package itself.
func (g godocs) declares(t *testing.T, path, symbol string) bool {
	pkg := g.of(t, path)
	if pkg == nil || symbol == "" {
		return pkg != nil
	}
	receiver, name, isMember := strings.Cut(symbol, ".")
	if !isMember {
		receiver, name = "", symbol
	}
	return pkg.Parser().LookupSym(receiver, name)
}

// unlinked matches what was meant as a link, in text that the comment parser has left plain.
var unlinked = regexp.MustCompile(`\B\[\*?[A-Za-z][\w./-]*\]\B`)

// brokenLinks returns the links that lead nowhere, in the blocks of a comment of the package at path.
// Of the links to URLs, it checks those to this module's pages on pkg.go.dev.
func (g godocs) brokenLinks(t *testing.T, path string, blocks []comment.Block) (broken []string) {
	for _, text := range prose(blocks) {
		target, symbol := path, ""
		switch text := text.(type) {
		case comment.Plain:
			broken = append(broken, unlinked.FindAllString(string(text), -1)...)
		case *comment.DocLink:
			symbol = strings.TrimPrefix(text.Recv+"."+text.Name, ".")
			if text.ImportPath != "" {
				target = text.ImportPath
			}
		case *comment.Link:
			if page, ok := strings.CutPrefix(text.URL, "https://pkg.go.dev/"+module); ok {
				target, symbol, _ = strings.Cut(module+page, "#")
			}
		}
		if !g.declares(t, target, symbol) {
			broken = append(broken, target+"#"+symbol)
		}
	}
	return broken
}

// prose returns the text of the paragraphs and lists among blocks.
func prose(blocks []comment.Block) (texts []comment.Text) {
	for _, block := range blocks {
		switch block := block.(type) {
		case *comment.Paragraph:
			texts = append(texts, block.Text...)
		case *comment.List:
			for _, item := range block.Items {
				texts = append(texts, prose(item.Content)...)
			}
		}
	}
	return texts
}

// looksLikeGo tells code from the output, JSON and shell commands that a comment may also indent. It
// does not parse the block, since code with a syntax error would then pass for something else.
var looksLikeGo = regexp.MustCompile(`(?m):=|\w\.[A-Z]\w*[({]|^\s*(func|var|type|defer|return) |^\s*[\w.]+(\(.*\)$| = [\w.&]+[({])`)

func TestPackageDocsHaveCompiledCodeAndWorkingLinks(t *testing.T) {
	slow.Test(t)
	compiled, docs := readCompiledCode(t), godocs{}
	for _, path := range append(publicPackages(t), module) {
		pkg := docs.of(t, path)
		blocks := pkg.Parser().Parse(pkg.Doc).Content
		assert.Empty(t, docs.brokenLinks(t, path, blocks), "the comment of %s has links that lead nowhere", path)
		for _, block := range blocks {
			if code, ok := block.(*comment.Code); ok && looksLikeGo.MatchString(code.Text) {
				assert.True(t, compiled.has(code.Text), "the comment of %s has code that no Go file compiles:\n%s", path, code.Text)
			}
		}
	}
}

func TestBrokenLinksInPackageDocsAreFound(t *testing.T) {
	slow.Test(t)
	const path = module + "/latency"
	const defined = "[this]\n\n[this]: https://pkg.go.dev/" + module
	docs := godocs{}
	for text, broken := range map[string]int{
		"[New], [*Recorder], [Recorder.Start], [Config.Sinks]": 0,
		"[span.Request.End], [time.Duration], [net/http]":      0,
		"q in [0, 1], and verdicts[i]":                         0,
		"[Old], [Recorder.Stop]":                               2,
		"[span.Gone], [time.Gone], [" + module + "/gone]":      3,
		"[latencyhttp.Handler], which is not imported":         1,
		"A list:\n  - [Old]":                                   1,
		defined + "/slo#Budget.For":                            0,
		defined + "/slo#Gone":                                  1,
		defined + "/gone":                                      1,
	} {
		blocks := docs.of(t, path).Parser().Parse(text).Content
		assert.Len(t, docs.brokenLinks(t, path, blocks), broken, text)
	}
}

func TestGoInPackageDocsIsToldFromOtherBlocks(t *testing.T) {
	for block, want := range map[string]bool{
		"rec, err := latency.New(":          true,
		"defer req.End()":                   true,
		"mux.Handle(path, page)":            true,
		"slo.Budget{Base: time.Second}":     true,
		"serve(handler)":                    true,
		"n=100 p50=5.2ms":                   false,
		"highest rate  10.4 QPS (7 to 12)":  false,
		`[{"name": "chat", "target": 0.9}]`: false,
		"go install example.com/cmd@latest": false,
	} {
		assert.Equal(t, want, looksLikeGo.MatchString(block), block)
	}
}
