// Package dataset finds the public traces and reference answers that tests check against.
// They are not part of the module: INFERLAT_DATA names the folder that holds data/ and reference/.
package dataset

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
)

// Path returns the path of a file such as "data/usl/raytracer.csv".
// It skips the test when INFERLAT_DATA is unset.
func Path(tb testing.TB, name string) string {
	tb.Helper()
	root := os.Getenv("INFERLAT_DATA")
	if root == "" {
		tb.Skipf("set INFERLAT_DATA to the folder that holds %s", name)
	}
	return filepath.Join(root, filepath.FromSlash(name))
}

// Read returns the contents of the file at [Path].
func Read(tb testing.TB, name string) []byte {
	tb.Helper()
	b, err := os.ReadFile(Path(tb, name))
	if err != nil {
		tb.Fatal(err)
	}
	return b
}

// JSON decodes the file at [Path].
func JSON[T any](tb testing.TB, name string) T {
	tb.Helper()
	var v T
	if err := json.Unmarshal(Read(tb, name), &v); err != nil {
		tb.Fatalf("%s: %v", name, err)
	}
	return v
}
