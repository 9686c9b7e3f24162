package reqlog

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/inferlat/inferlat/examples/internal/table"
	"github.com/inferlat/inferlat/internal/text"
)

// A guess is the field that an unused column looks like. Guesses are shown to the user, and never acted on.
type guess struct {
	field  field
	column string
	unit   string // as a suffix such as "_ms", if the field needs one
}

// unitPlaceholder stands in a suggestion for a unit that only the user knows.
const unitPlaceholder = "UNIT"

func (g guess) pair() string { return g.field.String() + g.unit + "=" + g.column }

// mapFlag returns the flag for a mapping, ready to paste into a shell.
func mapFlag(mapping string) string {
	flag := "-map " + mapping
	if strings.ContainsFunc(mapping, func(r rune) bool { return !isWordLetter(r) && !strings.ContainsRune("=,.-@/:", r) }) {
		flag = "-map '" + strings.ReplaceAll(mapping, "'", " ") + "'" // names are compared without their punctuation
	}
	if strings.Contains(mapping, "_"+unitPlaceholder+"=") {
		flag += " (" + unitPlaceholder + " is s, ms, us or ns)"
	}
	return flag
}

func isWordLetter(r rune) bool {
	return r == '_' || r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z'
}

// guessOf guesses a column's field from its name and one of its values.
func guessOf(c table.Cell) guess {
	g := guess{field: likelyField(c), column: text.Fit(strings.ReplaceAll(c.Name, ",", " "), 80)}
	if g.field < fStart {
		return g
	}
	key, unit := cutUnit(c.Key)
	_, err := c.Duration(0)
	switch {
	case unit != 0:
		g.unit = c.Key[len(key):]
	case err != nil && !isTime(c):
		g.unit = "_" + unitPlaceholder
	}
	return g
}

func isTime(c table.Cell) bool {
	_, err := c.Time(0)
	return err == nil
}

// likelyField returns the field that a cell's name and value suggest, or unknown.
func likelyField(c table.Cell) field {
	key, unit := cutUnit(c.Key)
	last := key[strings.LastIndexByte(key, '_')+1:]
	_, err := c.Duration(1)
	isDuration := err == nil || c.Missing()
	switch {
	case isContainer(c.Text):
		return unknown
	case hasWord(key, "ttft", "ttfb", "ttfc", "first_token", "firsttoken", "first_chunk", "first_byte", "to_first",
		"completion_start", "header_time", "req_waiting", "starttransfer", "response_duration"):
		if isTime(c) && !hasWord(key, "ttft", "ttfb", "ttfc", "to_first") {
			return fFirstToken
		}
		return fTTFT
	case hasWord(key, "tpot", "itl", "inter_token", "per_output_token", "per_token"):
		return fieldIf(isDuration && !hasWord(key, "cost", "price"), fTPOT)
	case hasWord(key, "tokens", "toks", "length", "len", "token_count", "isl", "osl"):
		return likelyCount(key)
	case hasWord(key, "latency", "duration", "elapsed", "e2e", "e2el", "took", "rt", "runtime", "time_taken", "response_time"):
		return fieldIf(isDuration, fTotal)
	case hasWord(key, "time", "timestamp", "ts", "date", "datetime", "at", "start", "end", "begin", "created", "arrival"):
		return likelyTime(c, key, isDuration)
	case unit != 0 && !hasWord(key, "per", "timeout"):
		return fieldIf(isDuration, fTotal)
	case slices.Contains([]string{"run", "run_id", "run_name", "benchmark", "experiment"}, key):
		return fRun
	}
	return likelyStatus(c, key, last)
}

// fieldIf returns f if ok is true, and otherwise unknown.
func fieldIf(ok bool, f field) field {
	if ok {
		return f
	}
	return unknown
}

// likelyCount tells a count of input tokens from one of output tokens.
func likelyCount(key string) field {
	switch {
	case hasWord(key, "max", "per", "cached", "cache", "details", "content"), key == "request_length", key == "response_length":
		return unknown
	case hasWord(key, "in", "input", "prompt", "request", "isl"):
		return fInput
	}
	return fieldIf(hasWord(key, "out", "output", "completion", "generated", "response", "osl"), fOutput)
}

// likelyTime tells a moment from a duration, as in created_time and service_time.
func likelyTime(c table.Cell, key string, isDuration bool) field {
	switch {
	case hasWord(key, "end", "ended", "finish", "finished", "completed", "done", "logged"):
		return fieldIf(isTime(c) || isDuration, fEnd)
	case isTime(c), isDuration && hasWord(key, "timestamp", "ts", "at", "start", "begin", "created", "arrival"):
		return fStart
	}
	return fieldIf(isDuration && hasWord(key, "time"), fTotal)
}

// likelyStatus returns the field of a cell that seems to say how a request ended. last is the key's last word.
func likelyStatus(c table.Cell, key, last string) field {
	_, isStatus := httpStatus(c)
	_, err := strconv.Atoi(c.Text)
	isNumber := err == nil
	isCode := last == "code" && hasWord(key, "response", "resp", "http", "return", "exit", "result") || last == "statuscode"
	switch {
	case hasWord(key, "grpc", "rpc") && hasWord(key, "status", "code"):
		return fGRPCCode
	case hasWord(key, "status", "outcome") || isCode || last == "result" || last == "state" || last == "code" && isStatus:
		if isNumber {
			return fCode
		}
		return fieldIf(len(c.Text) <= 40, fOutcome)
	case hasWord(key, "error", "errors", "err", "failed", "failure", "exception", "timed_out", "aborted"):
		return fError
	case hasWord(key, "success", "successful", "succeeded", "ok"):
		return fSuccess
	}
	return unknown
}

// unusedColumns are those that hold no field.
type unusedColumns struct {
	names   []string // the first few
	guesses guesses
}

type guesses []guess

func (u *unusedColumns) add(c table.Cell) {
	const maxNames, maxGuesses = 12, 200
	name := text.Fit(c.Name, 40)
	if len(u.names) < maxNames && !c.IsObject() && !slices.Contains(u.names, name) {
		u.names = append(u.names, name)
	}
	if len(u.guesses) == maxGuesses {
		return
	}
	g := guessOf(c)
	if g.field != unknown && !slices.ContainsFunc(u.guesses, func(other guess) bool { return other.column == g.column }) {
		u.guesses = append(u.guesses, g)
	}
}

// of returns the guesses at any of the fields.
func (list guesses) of(fields ...field) (found guesses) {
	for _, g := range list {
		if slices.Contains(fields, g.field) {
			found = append(found, g)
		}
	}
	return found
}

// likeliest returns the guess that most likely describes the whole request, and not one of its stages.
func (list guesses) likeliest() guess {
	i := slices.IndexFunc(list, func(g guess) bool { return hasWord(table.Key(g.column), "e2e", "e2el", "total", "latency", "start") })
	return list[max(i, 0)]
}

// guessRow returns the guesses at the unused cells of this row.
func (r *row) guessRow() (list guesses) {
	for i := range r.cells {
		if len(r.meaningsOf(&r.cells[i])) > 0 {
			continue
		}
		if g := guessOf(r.cells[i]); g.field != unknown {
			list = append(list, g)
		}
	}
	return list
}

// seemsTimed reports whether an unused cell looks like a duration.
func (r *row) seemsTimed() bool { return len(r.guessRow().of(fTotal)) > 0 }

var statusFields = []field{fOutcome, fCode, fGRPCCode, fSuccess, fError}

// suggestMapping returns a mapping for the fields that the row lacks.
func (r *row) suggestMapping() string {
	list := r.guessRow()
	pairs := []string{r.cfg.Mapping.String()}
	for _, fields := range [][]field{{fTotal}, {fStart}, {fEnd}, {fTTFT, fFirstToken}, statusFields, {fInput}, {fOutput}} {
		found := list.of(fields...)
		if len(found) > 0 && !slices.ContainsFunc(fields, r.has) {
			pairs = append(pairs, found.likeliest().pair())
		}
	}
	mayBeTimed := r.has(fTotal) || len(list.of(fTotal, fEnd)) > 0
	mayBeTrace := len(list.of(fOutput)) > 0 && (r.has(fStart) || len(list.of(fStart)) > 0)
	if !mayBeTimed && !mayBeTrace {
		pairs = append(pairs, "total_"+unitPlaceholder+"=COLUMN")
	}
	return mapFlag(strings.TrimPrefix(strings.Join(pairs, ","), ","))
}

// suggestion returns the end of an error about a row that is in no layout.
func (r *reader) suggestion(cells []table.Cell) string {
	if !r.cfg.Ask || len(cells) == 0 {
		return ""
	}
	r.row.fill(cells)
	return "; try " + r.row.suggestMapping()
}

// notesOnUnusedColumns returns a note for each kind of column that looks as if it mattered, and was not used.
func (r *row) notesOnUnusedColumns() (notes []string) {
	const maxNamed = 8
	for _, kind := range []struct {
		what     string
		fields   []field
		needless bool // another column gives it already
	}{
		{"a status", statusFields, false},
		{"a first-token time", []field{fTTFT, fFirstToken}, false},
		{"a duration", []field{fTotal, fTPOT}, false},
		{"the name of a run", []field{fRun}, false},
		{"a start or an end", []field{fStart, fEnd}, r.has(fStart) && r.sources[fStart][0].rank != byTimestamp || r.has(fEnd)},
		{"a count of input tokens", []field{fInput}, r.has(fInput)},
		{"a count of output tokens", []field{fOutput}, r.has(fOutput)},
	} {
		found := r.unused.guesses.of(kind.fields...)
		if len(found) == 0 || kind.needless {
			continue
		}
		var names []string
		for _, g := range found[:min(len(found), maxNamed)] {
			names = append(names, `"`+g.column+`"`)
		}
		if len(found) > maxNamed {
			names = append(names, fmt.Sprint("and ", len(found)-maxNamed, " more"))
		}
		example := found.likeliest()
		pair := example.pair()
		if example.field == fTotal && r.has(fTotal) {
			pair = "stage_NAME" + example.unit + "=" + example.column
		}
		notes = append(notes, fmt.Sprintf("Not used, though it looks like %s: %s. To use a column, give %s.",
			kind.what, strings.Join(names, ", "), mapFlag(pair)))
	}
	return notes
}
