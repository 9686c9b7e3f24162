package stream

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// FuzzScanner checks that the scanner accepts every object that encoding/json does, and finds the same
// model. It also checks that condensing leaves well-formed JSON with the same keys.
func FuzzScanner(f *testing.F) {
	for _, seed := range []string{text, messageStart, `{ "a" : [ "\\", { "]" : -1e3 } ] , "model" : "\u00e9\"" }`, `{}`,
		`{"a":"` + strings.Repeat(`\u00e9\\a`, 60) + `","b":[[[[[[[[[[[[["]"]]]]]]]]]]]]],"c":[1,2,"]"]}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var d document
		var object, condensed map[string]json.RawMessage
		ok := d.scan(b)
		short := new(condenser).condense(nil, b)
		if json.Unmarshal(b, &object) != nil || object == nil {
			return
		}
		require.True(t, ok)
		if model := d.root().get("model"); model.isString() && bytes.Count(b, []byte(":")) == 1 {
			require.Equal(t, `"`+string(model.text())+`"`, string(object["model"]))
		}
		require.NoError(t, json.Unmarshal(short, &condensed), "%s", short)
		for key := range object {
			if len(key) < longestString/6 {
				require.Contains(t, condensed, key)
			}
		}
	})
}

func embeddingsBody(vectors, size int) []byte {
	var b bytes.Buffer
	b.WriteString(`{"object":"list","data":[`)
	for i := range vectors {
		if i > 0 {
			b.WriteByte(',')
		}
		fmt.Fprintf(&b, `{"object":"embedding","index":%d,"embedding":[`, i)
		for j := range size - 1 {
			fmt.Fprintf(&b, "-0.%09d,", (i*size+j)*7919%1e9)
		}
		b.WriteString("0.5]}")
	}
	b.WriteString(`],"model":"m","usage":{"prompt_tokens":2048,"total_tokens":2048}}`)
	return b.Bytes()
}

func TestALargeBodyIsReadInLittleMemory(t *testing.T) {
	body := embeddingsBody(256, 1536)
	require.Greater(t, len(body), 4<<20)
	for encoding, wire := range map[Encoding][]byte{Plain: body, Compressed: deflated(t, body, gzipped, 1)} {
		r, most := NewReader(JSON, encoding, nil), 0
		for _, piece := range chop(wire, 32<<10) {
			r.Feed(piece)
			held := cap(r.collector.held)
			if r.inflater != nil {
				held += cap(r.inflater.output)
			}
			most = max(most, held)
		}
		assert.Equal(t, whole(2048, 0), readWith(r))
		assert.Less(t, most, 160<<10)
	}
}

// A large event is condensed, and must say what it would have said whole.
func TestCondensingChangesNoReading(t *testing.T) {
	bulk := `"bulk":["` + strings.Repeat(`\"}\u00e9`, wholeLimit/8) + `",` + strings.Repeat(`{"a":[1,2]},`, 8000) + `0],`
	for _, f := range samples {
		if f.media != JSON || f.body[0] != '{' {
			continue
		}
		large := []byte("{" + bulk + f.body[1:])
		assert.Equal(t, f.want, readPieces(JSON, "", large), f.name)
		assert.Equal(t, f.want, readPieces(JSON, "", chop(large, 7)...), f.name)
	}
}

func BenchmarkEmbeddings(b *testing.B) {
	body := embeddingsBody(256, 1536)
	for name, wire := range map[string][]byte{"plain": body, "gzip": deflated(b, body, gzipped, 1)} {
		pieces := chop(wire, 32<<10)
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(body)))
			b.ReportAllocs()
			for b.Loop() {
				readPieces(JSON, "", pieces...)
			}
		})
	}
}
