package table

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func known(key string) bool { return key == "op" || key == "total_ms" }

// totals returns each row's op and total_ms, or the first error with its line.
func totals(src io.Reader, decimal byte) (got []string, err error) {
	rows, err := Open(src, Config{Known: known, Decimal: decimal})
	for err == nil {
		var row *Row
		row, err = rows.Next()
		if err != nil {
			break
		}
		op, total, bad := "", 0.0, row.Err
		for _, c := range row.Cells {
			switch c.Key {
			case "op":
				op = c.Text
			case "total_ms":
				total, bad = c.Number()
			}
		}
		if bad != nil {
			return nil, fmt.Errorf("line %d: %w", row.Line, bad)
		}
		got = append(got, fmt.Sprint(op, " ", total))
	}
	if errors.Is(err, io.EOF) {
		return got, nil
	}
	return nil, err
}

const plain = "op,total_ms\nchat😀,1830.5\nembed,2.125\n"

func inUTF16(s string, order binary.AppendByteOrder) string {
	var b []byte
	for _, unit := range utf16.Encode([]rune(byteOrderMark + s)) {
		b = order.AppendUint16(b, unit)
	}
	return string(b)
}

func zipped(s string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, s)
	w.Close()
	return b.String()
}

func spellings() map[string]string {
	const first, second = `{"op": "chat😀", "total_ms": 1830.5}`, `{"op": "embed", "total_ms": 2.125}`
	return map[string]string{
		"plain":                 plain,
		"BOM and CRLF":          byteOrderMark + strings.ReplaceAll(plain, "\n", "\r\n"),
		"CR, no last line end":  strings.ReplaceAll(strings.TrimSpace(plain), "\n", "\r"),
		"UTF-16LE with tabs":    inUTF16(strings.ReplaceAll(plain, ",", "\t"), binary.LittleEndian),
		"UTF-16BE":              inUTF16(plain, binary.BigEndian),
		"gzip":                  zipped(plain),
		"semicolons":            strings.ReplaceAll(plain, ",", ";"),
		"decimal commas":        "sep=;\nop;total_ms\nchat😀;1.830,5\nembed;2,125\n",
		"spaces in numbers":     "op;total_ms\nchat😀;1\u00a0830,5\nembed;2,125\n",
		"thousands commas":      "op,total_ms\nchat😀,\"1,830.5\"\nembed,2.125\n",
		"a spreadsheet":         "Total ms\nExported,\"today\nby,me\n\n Op , Total (ms),Who,\nchat😀 , 1830.5,\"a\nb\",\n,,,\n  \nembed,2.125,c\nTotal,1832.625,,\n",
		"two files joined":      "op,total_ms\nchat😀,1830.5\n" + byteOrderMark + "op,total_ms\nembed,2.125\n",
		"Markdown":              "| op | totalMs |\n|---|--:|\n| chat😀 | 1830.5 |\n| embed | 2.125 |\n",
		"JSON Lines":            first + "\n\n" + second,
		"JSON with remarks":     "My run\n```json\n" + first + "\n// slow\n" + second + "\n```\n",
		"a JSON list":           "[\n  " + first + ",\n" + strings.ReplaceAll(second, ",", ",\n") + "\n]\n",
		"JSON as Python writes": `{"rate": -Infinity, "x": [NaN, {"a": "}\\\"NaN,"}], "OP": "chat\ud83d\ude00", "total_ms": "1830.5"}` + second,
	}
}

func TestEverySpellingGivesTheSameRows(t *testing.T) {
	for name, file := range spellings() {
		for _, src := range []io.Reader{strings.NewReader(file), iotest.OneByteReader(strings.NewReader(file))} {
			got, err := totals(src, 0)
			require.NoError(t, err, name)
			assert.Equal(t, []string{"chat😀 1830.5", "embed 2.125"}, got, name)
		}
	}
}

func TestErrorsNameTheLineAndTheCause(t *testing.T) {
	for file, pattern := range map[string]string{
		" \n":                                        "empty",
		"PK\x03\x04...":                              "workbook.* CSV",
		"a,b\n1,2\n":                                 `header.*"a,b"`,
		"title\n\nop,total_ms\na,1\nb,1,5\n":         `line 5: .*\b3 fields.*\b2\b`,
		"op,total_ms\r\na,1\r\nb\r\n":                `line 3: .*\b1 field`,
		"title\nop,total_ms\n\"a,1\nb,2\n":           "line 3: .*quote",
		"op,total_ms\na,\x1b[2J\n":                   `line 2: total_ms .*"\\x1b\[2J".* number`,
		"op;total_ms\na;1.234\n":                     `line 2: total_ms .*"1\.234".* thousands`,
		"op,total_ms\na,\"1,234\"\n":                 "-decimal",
		"op;total_ms\na;1.5\nb;1,5\nc;1,500\n":       `line 4: total_ms .*"1,500".* thousands`,
		"{\"op\": \"a\"}\n{\"op\": \"b\n{}":          "line 2: .*line ends",
		"{\"op\": \"a\",\n{\"op\": \"b\"}\n":         "line 1: .*line ends",
		"{\"op\": \"a\"}\n{\"op\": ":                 "line 2: .*file ends.* object",
		"[{\"op\": \"a\"},\n":                        "line 2: .*file ends.* list",
		"[\n {\n  \"op\": \"a\"\n  \"x\": 1\n }\n]":  "line 4: invalid character",
		`{"total_ms": -Infinity}`:                    `total_ms .*"-Infinity".* number`,
		"total_ms\n# SLOW\n#DIV/0!\n":                `line 3: total_ms .*"#DIV/0!"`,
		"{}\npanic: oops\n":                          `line 2: .*"panic: oops".* JSON`,
		zipped(plain)[:30]:                           "unexpected EOF",
		inUTF16(plain, binary.LittleEndian) + "\x00": "UTF-16",
	} {
		_, err := totals(strings.NewReader(file), 0)
		require.Error(t, err, "%q", file)
		assert.Regexp(t, pattern, err.Error(), "%q", file)
	}
}

func TestDecimalSettlesWhatTheFileDoesNot(t *testing.T) {
	for mark, want := range map[byte]string{'.': "a 1.234", ',': "a 1234"} {
		got, err := totals(strings.NewReader("op;total_ms\na;1.234\n"), mark)
		require.NoError(t, err)
		assert.Equal(t, []string{want}, got)
	}
}

func TestARowIsBounded(t *testing.T) {
	_, err := totals(strings.NewReader(plain+strings.Repeat("x", maxLine+headSize)), 0)
	require.Error(t, err)
	assert.Regexp(t, `line 4: .*\b16 MiB`, err.Error())
}

func cell(s string) Cell { return Cell{Name: "x", Key: "x", Text: s, style: numberStyle{plain: true}} }

func TestCount(t *testing.T) {
	for s, want := range map[string]int{"12": 12, "12.0": 12, "1.2e3": 1200, "1,200": 1200, "1,000": 1000, "12.000": 12, "1 200 000": 1_200_000} {
		got, err := cell(s).Count()
		require.NoError(t, err, s)
		assert.Equal(t, want, got, s)
	}
	for _, s := range []string{"-1", "1.5", "1.234", "1,20,0", "3e9", "0x10", "1_0", "inf", "ten"} {
		_, err := cell(s).Count()
		assert.ErrorContains(t, err, "want a whole number", s)
	}
}

func TestDuration(t *testing.T) {
	for s, want := range map[string]string{"1.5": "1.5ms", "1.5 s": "1.5s", "1.250s": "1.25s", "2 MS": "2ms", "40µs": "40µs", "1m30s": "1m30s", "1e3": "1s"} {
		got, err := cell(s).Duration(time.Millisecond)
		require.NoError(t, err, s)
		assert.Equal(t, want, got.String(), s)
	}
	for _, s := range []string{"-1", "-1s", "1e99", "5 apples", "ms"} {
		_, err := cell(s).Duration(time.Millisecond)
		assert.ErrorContains(t, err, "want a duration", s)
	}
	_, err := cell("12").Duration(0)
	require.ErrorAs(t, err, new(NoUnitError))
	assert.Regexp(t, `"12".* x_ms .*x_s`, err.Error())
}

func TestTime(t *testing.T) {
	want := time.Date(2026, 3, 14, 12, 0, 0, 250e6, time.UTC)
	for _, s := range []string{
		"2026-03-14T12:00:00.25Z", "2026-03-14 12:00:00.2500000", "2026-03-14 12:00:00,250", "2026-03-14T17:30:00.25+05:30",
		"2026-03-14 13:00:00.25 +0100", "2026/3/14 12:00:00.25 UTC", "14.03.2026 12:00:00.25", "14 Mar 2026 12:00:00.25",
		"14/03/2026 12:00:00.25", "3/14/2026 12:00:00.25",
		"1773489600.25", "1773489600250", "1773489600250000", "1773489600250000000",
	} {
		got, err := cell(s).Time(0)
		require.NoError(t, err, s)
		assert.WithinDuration(t, want, got, time.Microsecond, s)
	}
	for s, want := range map[string]string{"03/04/2026 12:00:00": "the year first", "13/14/2026 12:00:00": "the year first", "46095.5": "x_s or x_ms", "1e30": "Unix time"} {
		_, err := cell(s).Time(0)
		assert.ErrorContains(t, err, want, s)
	}
	got, err := cell("1500").Time(time.Millisecond)
	require.NoError(t, err)
	assert.Equal(t, int64(1500), got.UnixMilli())
}

func FuzzRead(f *testing.F) {
	for _, file := range spellings() {
		f.Add([]byte(file))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		rows, err := Open(bytes.NewReader(file), Config{Known: known})
		for line := 0; err == nil; {
			var row *Row
			row, err = rows.Next()
			if err != nil {
				break
			}
			require.GreaterOrEqual(t, row.Line, max(line, 1))
			line = row.Line
			for _, c := range row.Cells {
				checkNested(t, c)
				if plain, ok := c.style.parsePlain(c.Text); ok {
					general, err := c.style.parseAny(c.Text)
					require.NoError(t, err)
					require.Equal(t, general, plain, c.Text)
				}
				n, _ := c.Count()
				d, _ := c.Duration(time.Millisecond)
				at, _ := c.Time(0)
				require.True(t, n >= 0 && d >= 0 && d <= maxDuration && at.Year() < 2300, "%q", c.Text)
			}
		}
	})
}

// checkNested checks that a cell has as many items as encoding/json finds, and no fewer members.
func checkNested(t *testing.T, c Cell) {
	var items []json.RawMessage
	var members map[string]json.RawMessage
	_, _ = json.Unmarshal([]byte(c.Text), &items), json.Unmarshal([]byte(c.Text), &members)
	require.Len(t, slices.Collect(c.Items()), len(items))
	require.GreaterOrEqual(t, len(slices.Collect(c.Members())), len(members)) // a name can repeat
}

func TestPlainNumbersAreReadAsAnyOther(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		s := strconv.FormatFloat(random.Float64()*math.Pow10(random.IntN(17)), 'f', random.IntN(8), 64)
		style := numberStyle{decimal: "\x00.,"[random.IntN(3)], plain: random.IntN(2) == 0}
		want, wantErr := style.parseAny(s)
		got, err := style.parse(s)
		if got != want || !errors.Is(err, wantErr) {
			t.Fatalf("%s in %+v: got %v, %v; want %v, %v", s, style, got, err, want, wantErr)
		}
	}
}

func TestPlainAndQuotedLinesKeepTheirNumbers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	forms := []string{"a,%d\n", "\"a\",%d\n", "\"a\nb\",%d\n", "a,\"%d\n\"\n", "a,%d\n\n", strings.Repeat("a", 300) + ",%d\r\n"}
	file, line := []byte("title\nop,total_ms\n"), 3
	for len(file) < 3*headSize { // each row holds the number of its line
		form := forms[random.IntN(len(forms))]
		file, line = fmt.Appendf(file, form, line), line+strings.Count(form, "\n")
	}
	rows, err := Open(bytes.NewReader(file), Config{Known: known})
	require.NoError(t, err)
	row, err := rows.Next()
	for ; err == nil; row, err = rows.Next() {
		require.Equal(t, strconv.Itoa(row.Line), row.Cells[1].Text)
	}
	assert.ErrorIs(t, err, io.EOF)
}

func TestNestedValues(t *testing.T) {
	c := NewCell("x", `{"a": {"B c": [1, "],\"", {"d": null}]}, "e": "{\"f\": 2}", "g": "{"}`)
	var items []string
	for item := range c.Member("a", "b_c").Items() {
		items = append(items, item.Text)
	}
	assert.Equal(t, []string{"1", `],"`, `{"d": null}`}, items)
	assert.Equal(t, "2", c.Member("e", "f").Text, "JSON in a string is opened too")
	assert.True(t, c.Member("g", "h").Missing())
}

func TestOnlyADocumentMayPassTheLimitOfARow(t *testing.T) {
	block := []byte(`{"date": "today", "ttfts": [0.1, `)
	rows := jsonRows{cfg: Config{Documents: []string{"ttfts"}}, Reader: new(Reader)}
	grow := func(first []byte) (size int) {
		rows.blocks, rows.object = nil, first
		for rows.setBlockAside() == nil {
			rows.object = nil
		}
		return len(rows.blocks) * blockSize
	}
	assert.Equal(t, maxDocument, grow(block))
	assert.Equal(t, maxObject, grow([]byte(`{"ttfts": "not a list`)))
}
