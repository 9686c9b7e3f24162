package reqlog

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/inferlat/inferlat/examples/internal/table"
	"github.com/inferlat/inferlat/span"
)

// slogRecords reads the lines of a log/slog handler on which a span.Record was logged, under any key.
// A line is written when its request is over, so its time is the end. The JSON handler writes
// durations as whole nanoseconds, and the others with their units.
func slogRecords() *layout {
	columns := []string{"end=time,end=timestamp,end=ts,total_ns=record.total,ttft_ns=record.ttft,tpot_ns=record.tpot"}
	for _, f := range []field{
		fOp, fModel, fClass, fKind, fNested, fOutcome, fCode, fError, fStreamed, fEmpty, fUnread, fCold,
		fInput, fEstimated, fCached, fOutput, fHidden, fChunks, fChoices, fTraceID,
	} {
		columns = append(columns, f.String()+"=record."+f.String())
	}
	return &layout{
		name: "slog records", outcomes: true, columns: columns, labels: "record.labels.", known: []string{"record_stages"},
		lines: keyValueLines(), split: splitSlogLine, read: readSlogRecord,
		matches: func(r *row) bool {
			group, found := recordGroup(r.cells)
			return found && (group != "" || r.isLogLine())
		},
	}
}

// recordGroup finds a logged Record, and returns the start of its names, such as "request.".
func recordGroup(cells []table.Cell) (group string, found bool) {
	named := func(name string) bool {
		return slices.ContainsFunc(cells, func(c table.Cell) bool { return c.Name == name })
	}
	for _, c := range cells {
		group, found = strings.CutSuffix(c.Name, "outcome")
		if found && (group == "" || strings.HasSuffix(group, ".")) && named(group+"op") && named(group+"total") {
			return group, true
		}
	}
	return "", false
}

// splitSlogLine moves the Record to the key "record", wherever it was.
func splitSlogLine(r *reader, e entry) {
	cells := slices.Clone(e.cells)
	for _, c := range e.cells {
		cells = r.row.appendNested(cells, c, 0)
	}
	group, found := recordGroup(cells)
	if !found {
		r.remarks.count(otherLogLines)
		return
	}
	e.cells = nil
	for _, c := range cells {
		name, inside := strings.CutPrefix(c.Name, group)
		if c.IsObject() {
			continue // its members are there too
		}
		// With no key, the Record's attributes stand among the line's own.
		ofRecord := inside && (group != "" || strings.HasPrefix(name, "stages.") || strings.HasPrefix(name, "labels.") ||
			meaningInLog(c.Key).field > ignored && meaningInLog(c.Key).rank == byOwnName)
		if !ofRecord || r.row.wants(c.Key) {
			e.cells = append(e.cells, c)
		}
		if ofRecord {
			c.Name, c.Key = "record."+name, table.Key("record."+name)
			e.cells = append(e.cells, c)
		}
	}
	r.readRequest(e)
}

func readSlogRecord(r *row, q *Request) {
	total := r.cell(fTotal)
	if r.values[fTotal] != nil && r.values[fTotal].rank > byUser && strings.Contains(total.Text, ".") {
		if _, err := total.Number(); err == nil { // another handler has written seconds or milliseconds
			r.fail(total.Want("whole nanoseconds or a value with its unit, as the handlers of log/slog write"))
		}
	}
	r.readFields(q)

	// Older lines leave out the hidden tokens. The TPOT shows if there were any, and is kept as it was logged.
	tpot := r.duration(fTPOT)
	if tpot > 0 && q.HiddenTokens == 0 && q.Choices <= 1 && float64(tpot)*float64(q.OutputTokens-1) > 1.01*float64(q.Total-q.First) {
		shown := max(int((q.Total-q.First)/tpot)+1, q.Chunks)
		q.HiddenTokens, q.Last = max(q.OutputTokens-shown, 0), min(q.First+tpot*time.Duration(shown-1), q.Total)
	}

	for _, c := range r.cells {
		if name, isStage := strings.CutPrefix(c.Name, "record.stages."); isStage {
			d, err := c.Duration(time.Nanosecond)
			r.fail(err)
			placeStage(q, name, min(d, q.Total))
		}
	}
	if len(q.Intervals) > 1 {
		r.remarks.count("The log gives the length of each stage and not its start. Stages are laid out in the order logged, " +
			"so their times are exact, but their shares and the queue-excluded TTFT are estimates.")
	}
}

// placeStage adds a stage of which only the length is known, and that it began after those so far.
func placeStage(q *Request, name string, length time.Duration) {
	parent, start, fits := findRoom(q, name, length)
	if !fits {
		parent, start = noParent, q.Total-length
	}
	q.Intervals = append(q.Intervals, span.StageRun{Name: name, Parent: parent, Start: start, End: start + length})

	// A gateway's queue time is its own and its upstream's together, so the two overlap.
	i := slices.IndexFunc(q.Intervals, func(s span.StageRun) bool { return s.Name == span.Queue })
	if !fits && name == span.Upstream && i >= 0 && q.Intervals[i].End > start {
		q.Intervals = append(q.Intervals, span.StageRun{Name: span.Queue, Parent: len(q.Intervals) - 1, Start: start, End: q.Intervals[i].End})
	}
}

// findRoom returns the first place where a stage fits: inside a stage that it belongs in, after all
// the stages so far, or inside any stage that is still open. In each, it follows its latest sibling.
func findRoom(q *Request, name string, length time.Duration) (parent int, start time.Duration, fits bool) {
	if len(q.Intervals) > maxPlacedStages {
		return noParent, 0, true
	}
	var usual, open []int // open has the latest stage and those around it, innermost first
	for i := len(q.Intervals) - 1; i != noParent; i = q.Intervals[i].Parent {
		open = append(open, i)
		if belongsInside(name, q.Intervals[i].Name) {
			usual = append(usual, i)
		}
	}
	for _, parent := range slices.Concat(usual, []int{noParent}, open) {
		start, end := time.Duration(0), q.Total
		if parent != noParent {
			start, end = q.Intervals[parent].Start, q.Intervals[parent].End
		}
		for _, sibling := range q.Intervals {
			if sibling.Parent == parent {
				start = max(start, sibling.End)
			}
		}
		if !exceeds(start+length, end) {
			return parent, start, true
		}
	}
	return noParent, 0, false
}

// maxPlacedStages bounds the work of placing stages. Later ones begin with the request.
const maxPlacedStages = 64

// belongsInside reports whether a standard stage usually runs inside outer.
func belongsInside(stage, outer string) bool {
	switch outer {
	case span.Inference:
		return stage == span.Prefill || stage == span.Decode
	case span.Upstream:
		return slices.Contains([]string{
			span.ConnWait, span.DNS, span.Connect, span.TLS, span.Network, span.Queue, span.Inference, span.Prefill, span.Decode,
		}, stage)
	}
	return false
}

var (
	// keyValueStart matches a line of slog's text handler, with or without its time.
	keyValueStart = regexp.MustCompile(`^(time|ts|level)=\S`)

	// defaultStart matches the time and the level with which slog's default handler begins a line.
	defaultStart = regexp.MustCompile(`^(\d{4}/\d\d/\d\d \d\d:\d\d:\d\d(?:\.\d+)?) (?:\S+:\d+: )?((?:DEBUG|INFO|WARN|ERROR)\S*)`)
)

// keyValueLines is the format of slog's text handler and of its default one.
func keyValueLines() table.LineFormat {
	return table.LineFormat{
		Starts: func(line string) bool { return keyValueStart.MatchString(line) || defaultStart.MatchString(line) },
		Split:  splitKeyValues,
	}
}

// splitKeyValues appends a cell for each key=value pair of a line.
func splitKeyValues(cells []table.Cell, line string) ([]table.Cell, error) {
	start := defaultStart.FindStringSubmatch(line)
	if start != nil {
		// The message follows without quotes. Its words are passed over, as they have no =.
		cells = append(cells, table.NewCell("time", start[1]), table.NewCell("level", start[2]), table.NewCell("msg", ""))
		line = line[len(start[0]):]
	}
	for line = strings.TrimSpace(line); line != ""; line = strings.TrimSpace(line) {
		key, rest, closed := cutWord(line, " =")
		if !closed && start != nil {
			line = line[1:]
			continue
		}
		var value string
		rest, isPair := strings.CutPrefix(rest, "=")
		if isPair && closed {
			value, rest, closed = cutWord(rest, " ")
			cells = append(cells, table.NewCell(key, value))
		}
		if !closed {
			return cells, errors.New("the line ends inside quotes")
		}
		line = rest
	}
	return cells, nil
}

// cutWord returns the quoted Go string at the start of s, or else what comes before the first of the
// stops. closed is false if a quote is left open.
func cutWord(s, stops string) (word, rest string, closed bool) {
	if !strings.HasPrefix(s, `"`) {
		end := strings.IndexAny(s, stops)
		if end < 0 {
			end = len(s)
		}
		return s[:end], s[end:], true
	}
	quoted, err := strconv.QuotedPrefix(s)
	if err != nil {
		return "", "", false
	}
	word, _ = strconv.Unquote(quoted) // it is well formed
	return word, s[len(quoted):], true
}
