package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/inferlat/inferlat/internal/text"
)

// A progress is a reader that shows on the terminal how much of a file has been read. It shows nothing
// for a file that is read in a moment.
type progress struct {
	name       string
	src        io.Reader
	terminal   io.Writer
	done, size int64 // in bytes; the size of a pipe is 0

	drawn time.Time
	width int // of the line on the screen
}

func newProgress(name string, src io.Reader, terminal io.Writer) *progress {
	p := &progress{name: text.Fit(filepath.Base(name), 40), src: src, terminal: terminal, drawn: time.Now()}
	if file, ok := src.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			p.size = info.Size()
		}
	}
	return p
}

func (p *progress) Read(b []byte) (int, error) {
	n, err := p.src.Read(b)
	p.done += int64(n)
	if time.Since(p.drawn) >= 250*time.Millisecond {
		p.draw()
	}
	return n, err
}

func (p *progress) draw() {
	line := fmt.Sprintf("reading %s: %d MB", p.name, p.done/1e6)
	if p.size > 0 {
		line += fmt.Sprintf(" of %d (%d%%)", p.size/1e6, min(100*p.done/p.size, 100))
	}
	p.erase()
	fmt.Fprint(p.terminal, line)
	p.drawn = time.Now()
	p.width = utf8.RuneCountInString(line)
}

// erase clears the line. It needs no escape sequences, so it works in any terminal.
func (p *progress) erase() {
	if p.width > 0 {
		fmt.Fprint(p.terminal, "\r", strings.Repeat(" ", p.width), "\r")
	}
	p.width = 0
}
