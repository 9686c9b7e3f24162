package project

import (
	"go/ast"
	"go/parser"
	"go/token"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/slow"
)

// hiddenStatements returns the position of each statement in an if or switch header that declares nothing.
func hiddenStatements(t *testing.T, path, code string) (positions []string) {
	fset := token.NewFileSet()
	file, err := parser.ParseFile(fset, path, code, parser.SkipObjectResolution)
	require.NoError(t, err)
	for node := range ast.Preorder(file) {
		var header ast.Stmt
		switch node := node.(type) {
		case *ast.IfStmt:
			header = node.Init
		case *ast.SwitchStmt:
			header = node.Init
		case *ast.TypeSwitchStmt:
			header = node.Init
		}
		assignment, ok := header.(*ast.AssignStmt)
		declares := ok && assignment.Tok == token.DEFINE
		if header != nil && !declares {
			positions = append(positions, fset.Position(header.Pos()).String())
		}
	}
	return positions
}

// A reader takes a header for a test, and overlooks work that is done there.
func TestHeadersOnlyDeclare(t *testing.T) {
	slow.Test(t)
	for path, code := range filesWith(t, ".go") {
		assert.Empty(t, hiddenStatements(t, path, code), "give each of these statements its own line")
	}
}

func TestHiddenStatementsAreFound(t *testing.T) {
	for statement, want := range map[string]int{
		"if ok {}":                      0,
		"if err := f(); err != nil {}":  0,
		"switch v := x.(type) {}":       0,
		"for i = 0; i < n; i++ {}":      0,
		"if err = f(); err != nil {}":   1,
		"if ok {} else if n++; done {}": 1,
		"switch f(); {}":                1,
		"switch n += 2; x.(type) {}":    1,
	} {
		assert.Len(t, hiddenStatements(t, "f.go", "package p; func _() { "+statement+" }"), want, statement)
	}
}
