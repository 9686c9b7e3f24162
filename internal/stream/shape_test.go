package stream

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func readWithoutShapes(media Media, body string) result {
	r := NewReader(media, Plain, nil)
	r.noShapes = true
	return readWith(r, []byte(body))
}

func TestTheUsualEventIsNotParsed(t *testing.T) {
	r := NewReader(Events, Plain, nil)
	event := func(text, number string) []byte {
		return []byte("event: response.output_text.delta\n" +
			sse(`{"type":"response.output_text.delta","sequence_number":`+number+`,"delta":"`+text+`"}`))
	}
	r.Feed(event("a", "7"))
	r.Feed(event("a", "8"))
	r.Feed(event("secret", "9"))
	assert.NotContains(t, string(r.shape.text), "secret")

	r.document.nodes = nil
	r.Feed(event(`longer, with \"quotes\"`, "10"))
	assert.Nil(t, r.document.nodes)
	assert.Equal(t, Chunks{Answer: 4}, r.Take())

	r.Feed(event("", "11"))
	assert.Equal(t, Chunks{}, r.Take(), "an empty string is no output")
}

// FuzzShape checks that the shortcut for repeated events gives the result of the full parse. It sends
// an event until it is the shape, then a copy with an edit, which opens a hole, and then another edit in that place.
func FuzzShape(f *testing.F) {
	for _, s := range samples {
		for event := range strings.SplitSeq(s.body, "\n\n") {
			if s.media == Events {
				f.Add(event, uint16(len(event)/2), uint8(1), "1", `"`)
				f.Add("event: e\n"+event, uint16(len(event)-3), uint8(0), " ", "\n")
			}
		}
	}
	f.Fuzz(func(t *testing.T, event string, at uint16, removed uint8, inserted, again string) {
		from := int(at) % (len(event) + 1)
		edited := event[:from] + inserted + event[min(from+int(removed), len(event)):]
		editedAgain := edited[:from] + again + edited[from:]
		body := strings.Join([]string{event, event, event, edited, event, edited, editedAgain, event, editedAgain, ""}, "\n\n")
		require.Equal(t, readWithoutShapes(Events, body), read(Events, body))
		body = strings.ReplaceAll(body, "data: ", "")
		require.Equal(t, readWithoutShapes(Lines, body), read(Lines, body))
	})
}
