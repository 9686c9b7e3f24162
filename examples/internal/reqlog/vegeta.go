package reqlog

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/inferlat/inferlat/examples/internal/table"
	"github.com/inferlat/inferlat/span"
)

// vegeta reads the results of vegeta attack, as it writes them and as vegeta encode rewrites them in
// JSON or CSV.
func vegeta() *layout {
	attacks := map[string]bool{} // the names of the attacks whose first request has been seen
	read := func(r *row, q *Request) {
		r.readFields(q)
		r.remarkOnMissingTTFT()
		if q.Outcome == span.OK && q.Code == 0 {
			q.Outcome = span.Error
		}
		q.refineError(table.Cell{}, r.text(fError))
		if r.column("seq").Text == "0" && len(attacks) < maxRuns {
			if attacks[q.Run] {
				r.remarks.count("The file has several attacks of one name, which are summed. vegeta attack -name tells them apart.")
			}
			attacks[strings.Clone(q.Run)] = true
		}
	}
	return &layout{
		name: "vegeta results", outcomes: true, read: read,
		columns: []string{"run=attack,start=timestamp,total_ns=latency,code=code,error=error,method=method,path=url"},
		opaque:  []string{"headers"},
		matches: func(r *row) bool {
			return r.hasColumns("code", "timestamp", "latency", "bytes_in", "bytes_out", "attack", "seq")
		},
		lines:   table.LineFormat{Starts: vegetaCSVStart.MatchString, Split: splitVegetaCSV},
		convert: convertVegetaGob,
	}
}

// vegetaCSVStart matches the time in nanoseconds and the status with which a row begins.
var vegetaCSVStart = regexp.MustCompile(`^"?\d{19}"?,"?\d{1,3}"?,`)

func splitVegetaCSV(cells []table.Cell, line string) ([]table.Cell, error) {
	const minFields = 9 // Older releases write no method, URL or headers.
	names := [...]string{"timestamp", "code", "latency", "bytes_out", "bytes_in", "error", "body", "attack", "seq", "method", "url", "headers"}
	fields, err := csv.NewReader(strings.NewReader(line)).Read()
	if malformed, ok := errors.AsType[*csv.ParseError](err); ok {
		return cells, malformed.Err
	}
	if len(fields) < minFields || len(fields) > len(names) {
		return cells, fmt.Errorf("the row has %d fields, want the %d of vegeta encode -to csv, or a header above it", len(fields), len(names))
	}
	for i, value := range fields {
		cells = append(cells, table.NewCell(names[i], strings.TrimSpace(value)))
	}
	return cells, nil
}

// A vegetaResult has the fields of vegeta's Result that matter here. Package gob skips the others.
type vegetaResult struct {
	Attack    string        `json:"attack"`
	Seq       uint64        `json:"seq"`
	Code      uint16        `json:"code"`
	Timestamp time.Time     `json:"timestamp"`
	Latency   time.Duration `json:"latency"`
	BytesOut  uint64        `json:"bytes_out"`
	BytesIn   uint64        `json:"bytes_in"`
	Error     string        `json:"error"`
	Method    string        `json:"method"`
	URL       string        `json:"url"`
}

// maxVegetaResult is the most bytes in one result, which holds the response's body.
const maxVegetaResult = 32 << 20

// gobAsJSON reads vegeta's own encoding as JSON Lines.
type gobAsJSON struct {
	limited io.LimitedReader
	decoder *gob.Decoder
	pending bytes.Buffer
	results int
	err     error
}

func convertVegetaGob(in *bufio.Reader) io.Reader {
	head, _ := in.Peek(64) // the stream begins by describing its type
	if !bytes.Contains(head, []byte("\x06Result\x01")) || !bytes.Contains(head, []byte("\x06Attack\x01")) {
		return nil
	}
	g := &gobAsJSON{limited: io.LimitedReader{R: in}}
	g.decoder = gob.NewDecoder(&g.limited)
	return g
}

func (g *gobAsJSON) Read(p []byte) (int, error) {
	if g.pending.Len() == 0 && g.err == nil {
		g.err = g.decode()
	}
	if g.pending.Len() == 0 {
		return 0, g.err
	}
	return g.pending.Read(p)
}

func (g *gobAsJSON) decode() error {
	var result vegetaResult
	g.results++
	g.limited.N = maxVegetaResult
	err := g.decoder.Decode(&result)
	if err == nil {
		err = json.NewEncoder(&g.pending).Encode(result)
	}
	switch {
	case g.limited.N == 0:
		return fmt.Errorf("vegeta's result %d is over %d MiB; vegeta attack -max-body keeps less of each response", g.results, maxVegetaResult>>20)
	case err == nil || errors.Is(err, io.EOF):
		return err
	}
	return fmt.Errorf("vegeta's result %d: %w", g.results, err)
}
