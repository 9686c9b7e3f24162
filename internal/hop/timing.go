package hop

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/inferlat/inferlat/internal/stream"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/span"
)

const (
	maxEntries = 32             // the most stages in a Server-Timing value
	maxValue   = 2048           // the most bytes in one, since nginx gives all of a response's headers 4 KiB
	maxTime    = 24 * time.Hour // the longest time that is read from one
)

// A Report is what a server said of its time in Server-Timing.
type Report struct {
	Stages     []span.StageRun // from the start of the server's request
	Total      time.Duration
	HasTotal   bool
	FirstChunk time.Duration // 0 if unknown
	Final      bool          // it came after the body; otherwise Total runs to the headers
}

// FormatTiming returns a request's stages as a Server-Timing value, such as
//
//	total;dur=90;start=0;ttft=50, queue;dur=30;start=1, lock;dur=2;start=1;in=0
//
// Browsers read dur and pass over the rest. "in" is the position of the parent among the stages.
// If they do not all fit, queue and network stages are kept first, and then the longest.
func FormatTiming(r *span.Record) string {
	b := appendMillis([]byte("total"), ";dur=", r.Total)
	b = append(b, ";start=0"...)
	if ttft, ok := r.TTFT(); ok {
		b = appendMillis(b, ";ttft=", ttft)
	}

	stages := r.Stages()
	kept := stagesThatFit(stages, maxValue-len(b))
	for _, i := range kept {
		b = appendEntry(b, stages[i])
		for p := stages[i].Parent; p >= 0; p = stages[p].Parent {
			if at, ok := slices.BinarySearch(kept, p); ok {
				b = strconv.AppendInt(append(b, ";in="...), int64(at), 10)
				break
			}
		}
	}
	return string(b)
}

// stagesThatFit returns the indexes of the stages to send in room bytes, in order.
func stagesThatFit(stages []span.StageRun, room int) []int {
	weight := func(i int) time.Duration {
		s := &stages[i]
		if s.Name == span.Queue || s.Name == span.Network {
			return min(s.End-s.Start, maxTime) + maxTime
		}
		return min(s.End-s.Start, maxTime)
	}
	kept := make([]int, len(stages))
	for i := range kept {
		kept[i] = i
	}
	slices.SortStableFunc(kept, func(a, b int) int { return cmp.Compare(weight(b), weight(a)) })
	var entry []byte
	for n, i := range kept {
		entry = appendEntry(entry[:0], stages[i])
		room -= len(entry) + len(";in=00")
		if room < 0 || n == maxEntries {
			kept = kept[:n]
			break
		}
	}
	slices.Sort(kept)
	return kept
}

// appendEntry spells the name as an HTTP token, with percent escapes for any other byte. A stage
// called "total" gets one too, so that it is not taken for the request's.
func appendEntry(b []byte, s span.StageRun) []byte {
	const hex = "0123456789ABCDEF"
	b = append(b, ", "...)
	name := cmp.Or(s.Name, span.Other)
	for i, c := range []byte(name) {
		plain := 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' || c == '_' || c == '-' || c == '.'
		if plain && (i > 0 || !strings.EqualFold(name, "total")) {
			b = append(b, c)
		} else {
			b = append(b, '%', hex[c>>4], hex[c&15])
		}
	}
	return appendMillis(appendMillis(b, ";dur=", s.End-s.Start), ";start=", s.Start)
}

func appendMillis(b []byte, param string, d time.Duration) []byte {
	return strconv.AppendFloat(append(b, param...), float64(d.Microseconds())/1000, 'f', -1, 64)
}

// ParseTiming reads Server-Timing values, and passes over what it cannot use. Entries from other
// software have no start, and are laid end to end. Behind a chain of servers that use
// [FormatTiming], the last report is the nearest server's, and holds the others'.
func ParseTiming(values []string) Report {
	var p timingParser
	for _, value := range values {
		for value != "" {
			var entry string
			entry, value = cutUnquoted(value, ',')
			p.add(parseEntry(entry))
		}
	}
	return p.Report
}

// A timingParser builds a Report from entries.
type timingParser struct {
	Report
	ownFormat bool          // a report from FormatTiming has begun, so other software's entries are ignored
	next      time.Duration // where an entry without a start goes
}

func (p *timingParser) add(e entry) {
	unusable := e.name == "" || e.dur < 0
	ignored := e.start < 0 && (p.ownFormat || isFrontEnd(e.name))
	switch {
	case unusable, ignored:
	case strings.EqualFold(e.name, "total"):
		if e.start == 0 { // FormatTiming begins so, and a nearer server's report replaces the earlier ones
			*p = timingParser{ownFormat: true}
		}
		p.Total, p.HasTotal = e.dur, true
		p.FirstChunk = max(e.ttft, 0)
	case len(p.Stages) < maxEntries || p.lacksStandard(e.name):
		if name, err := url.PathUnescape(e.name); err == nil {
			e.name = name
		}
		if e.start < 0 {
			e.start = p.next
		}
		if e.in >= len(p.Stages) {
			e.in = -1
		}
		p.next = e.start + e.dur
		p.Stages = append(p.Stages, span.StageRun{Name: strings.Clone(text.Name(e.name)), Parent: e.in, Start: e.start, End: p.next})
	}
}

// lacksStandard reports whether name is that of a standard stage which the report does not have yet.
// Such a stage is kept however many others came before it.
func (p *timingParser) lacksStandard(name string) bool {
	standard := name == span.Network || isServerStage(name)
	return standard && !slices.ContainsFunc(p.Stages, func(s span.StageRun) bool { return s.Name == name })
}

// isServerStage reports whether name is that of a standard stage which runs inside a server.
func isServerStage(name string) bool {
	switch name {
	case span.Preprocess, span.Queue, span.Inference, span.Prefill, span.Decode, span.Postprocess:
		return true
	}
	return false
}

// isFrontEnd reports whether a metric is Google's or Cloudflare's. Theirs span all the work behind
// them, and so explain none of it.
func isFrontEnd(name string) bool {
	return name == "gfet4t7" || name == "x-originResponse" || len(name) > 2 && name[:2] == "cf" && 'A' <= name[2] && name[2] <= 'Z'
}

// An entry is one metric of a Server-Timing value. What it lacks is negative.
type entry struct {
	name             string
	dur, start, ttft time.Duration
	in               int // the index of its parent stage
}

func parseEntry(s string) entry {
	name, s := cutUnquoted(s, ';')
	e := entry{name: strings.TrimSpace(name), dur: -1, start: -1, ttft: -1, in: -1}
	hasDuration := false
	for s != "" {
		var param string
		param, s = cutUnquoted(s, ';')
		key, value, _ := strings.Cut(param, "=")
		value = strings.Trim(value, " \t\"")
		switch strings.ToLower(strings.TrimSpace(key)) {
		case "dur":
			if !hasDuration { // of a repeated parameter, the first counts
				e.dur, hasDuration = stream.Millis(value), true
			}
		case "start":
			e.start = stream.Millis(value)
		case "ttft":
			e.ttft = stream.Millis(value)
		case "in":
			if n, err := strconv.ParseUint(value, 10, 8); err == nil {
				e.in = int(n)
			}
		}
	}
	return e
}

// cutUnquoted cuts s at the first sep that is outside a quoted string.
func cutUnquoted(s string, sep byte) (before, after string) {
	quoted := false
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\' && quoted:
			i++
		case c == sep && !quoted:
			return s[:i], s[i+1:]
		}
	}
	return s, ""
}
