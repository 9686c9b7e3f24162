package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"sync"

	"github.com/inferlat/inferlat/span"
)

// A recordLog writes each request as a line of JSON. A nil one writes nothing.
type recordLog struct {
	mu   sync.Mutex
	file *os.File
	out  *bufio.Writer // it keeps its first error for Flush
}

func createLog(path string) (*recordLog, error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, fmt.Errorf("-records: %w", err)
	}
	return &recordLog{file: file, out: bufio.NewWriterSize(file, 64<<10)}, nil
}

func (l *recordLog) Observe(rec *span.Record) {
	if l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		_ = json.NewEncoder(l.out).Encode(rec) // a Record always encodes
	}
}

func (l *recordLog) close() error {
	if l == nil {
		return nil
	}
	if err := cmp.Or(l.out.Flush(), l.file.Close()); err != nil {
		return fmt.Errorf("-records: %w", err)
	}
	return nil
}
