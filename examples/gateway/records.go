package main

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"sync"

	"github.com/inferlat/inferlat/span"
)

// A recordFile appends each Record to a file as a line of JSON. It writes before the request ends,
// so a slow disk holds up the end of a response.
type recordFile struct {
	path string
	log  *slog.Logger

	mu     sync.Mutex
	file   *os.File
	losing bool // the last write failed, and that has been logged
}

// open starts writing to the file that is now at the path. After an error, the old file stays in use.
func (f *recordFile) open() error {
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return fmt.Errorf("-records: %w", err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.file != nil {
		f.file.Close()
	}
	f.file = file
	return nil
}

func (f *recordFile) Observe(rec *span.Record) {
	line, err := json.Marshal(rec)
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil {
		_, err = f.file.Write(append(line, '\n'))
	}
	if err != nil && !f.losing {
		f.log.Error("records are being lost", "error", err)
	}
	f.losing = err != nil
}

func (f *recordFile) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.file.Close()
}

// reopen answers SIGHUP, which logrotate sends once it has renamed the file. records may be nil.
func reopen(records *recordFile, log *slog.Logger) {
	if records == nil {
		log.Info("SIGHUP changes nothing, since there is no -records file to reopen")
		return
	}
	if err := records.open(); err != nil {
		log.Error("records still go to the old file", "error", err)
		return
	}
	log.Info("reopened", "records", records.path)
}
