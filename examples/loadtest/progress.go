package main

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inferlat/inferlat/capacity/load"
	"github.com/inferlat/inferlat/internal/text"
)

// progress keeps one line up to date on a terminal. Elsewhere it only writes a line for each of several runs.
type progress struct {
	out      io.Writer
	terminal bool

	inFlight, ok, notOK atomic.Int64

	mu    sync.Mutex
	width int // of the line on the screen
}

func (p *progress) ended(ok bool) {
	p.inFlight.Add(-1)
	if ok {
		p.ok.Add(1)
	} else {
		p.notOK.Add(1)
	}
}

// show draws the line until stop is called, which erases it.
func (p *progress) show() (stop func()) {
	if !p.terminal {
		return func() {}
	}
	var drawing sync.WaitGroup
	start := time.Now()
	done := make(chan struct{})
	drawing.Go(func() {
		tick := time.Tick(250 * time.Millisecond)
		for {
			select {
			case <-done:
				return
			case <-tick:
				p.replace(fmt.Sprintf("%v: %d ok, %d not ok, %d in flight (Ctrl-C reports now)",
					time.Since(start).Truncate(time.Second), p.ok.Load(), p.notOK.Load(), p.inFlight.Load()))
			}
		}
	})
	return func() {
		close(done)
		drawing.Wait()
		p.replace("")
	}
}

// replace writes s over the line. It needs no escape sequences, so it works in any terminal.
func (p *progress) replace(s string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.width > 0 {
		fmt.Fprint(p.out, "\r", strings.Repeat(" ", p.width), "\r")
	}
	fmt.Fprint(p.out, s)
	p.width = len(s) - (strings.LastIndexByte(s, '\n') + 1)
}

func (p *progress) runEnded(n int, r *load.Result, verdict string) {
	p.replace(fmt.Sprintf("run %d, %s for %s: %s QPS, %s\n", n, describeLoad(r), describeLength(r), text.Number(r.QPS), verdict))
}
