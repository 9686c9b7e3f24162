package report

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
)

// SnapshotMagic starts a file that -save wrote.
const SnapshotMagic = "ILsn"

// ReadFile parses the file that a flag names. An empty path gives the zero value.
func ReadFile[T any](flag, path string, parse func([]byte) (T, error)) (v T, err error) {
	const limit = 64 << 20
	if path == "" {
		return v, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return v, fmt.Errorf("%s: %w", flag, err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if len(data) > limit {
		err = fmt.Errorf("the file is over %d MiB", limit>>20)
	}
	if err == nil {
		v, err = parse(data)
	}
	if err != nil {
		return v, fmt.Errorf("%s %s: %w", flag, path, err)
	}
	return v, nil
}

// WriteFile writes the file that a flag names, unless the path is empty.
func WriteFile(flag, path string, contents func() ([]byte, error)) error {
	if path == "" {
		return nil
	}
	data, err := contents()
	if err == nil {
		err = os.WriteFile(path, data, 0o644)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	return nil
}

// CheckOutputs returns an error for an output file that has no folder to go in, or that would
// overwrite an input or another output. Commands call it before they do any work. It skips empty paths.
func CheckOutputs(outputs, inputs []string) error {
	for i, path := range outputs {
		if path == "" {
			continue
		}
		if folder, err := os.Stat(filepath.Dir(path)); err != nil || !folder.IsDir() {
			return fmt.Errorf("cannot write %s: there is no folder %s", path, filepath.Dir(path))
		}
		file, err := os.Stat(path)
		if err == nil && file.IsDir() {
			return fmt.Errorf("cannot write %s: it is a folder", path)
		}
		overwrites := func(other string) bool {
			otherFile, otherErr := os.Stat(other)
			if err == nil && otherErr == nil {
				return file.Mode().IsRegular() && os.SameFile(file, otherFile)
			}
			return filepath.Clean(other) == filepath.Clean(path)
		}
		if slices.ContainsFunc(slices.Concat(inputs, outputs[:i]), overwrites) {
			return fmt.Errorf("cannot write %s: it is also an input or another output", path)
		}
	}
	return nil
}

// IsTerminal reports whether a standard stream is a terminal, rather than a file or a pipe.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}
