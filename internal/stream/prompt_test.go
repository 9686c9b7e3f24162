package stream

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func promptOf(body string, size int) *Prompt {
	p := new(Prompt)
	for _, piece := range chop([]byte(body), size) {
		p.Feed(piece)
	}
	return p
}

func chatAbout(content string) string {
	return `{"messages":[{"role":"user","content":` + content + `}],"stream":true,"max_tokens":100,"model":"org\/m"}`
}

func TestPromptEstimates(t *testing.T) {
	sentence := "The kettle is on, and tea follows. " // 35 characters
	image := strings.Repeat(`iVBORw0KGgo+\/AAAA`, 50_000)
	for name, c := range map[string]struct {
		body   string
		tokens int
	}{
		"English":       {chatAbout(`"` + strings.Repeat(sentence, 400) + `"`), 3501},
		"short words":   {chatAbout(`"` + strings.Repeat(`a\n`, 32_000) + `"`), 32_001},
		"Japanese":      {chatAbout(`"` + strings.Repeat("お茶", 500) + `"`), 1001},
		"as escapes":    {chatAbout(`"` + strings.Repeat(`\u304a\u8336`, 500) + `"`), 1001},
		"Cyrillic":      {chatAbout(`"` + strings.Repeat("ча", 500) + `"`), 501},
		"with an image": {chatAbout(`[{"text":"` + strings.Repeat(sentence, 400) + `"},{"url":"data:image/png;base64,` + image + `"}]`), 3507},
		"token ids":     {`{"model":"org/m","prompt":[[101,2023],[7,8,9]],"stop_token_ids":[1,2]}`, 5},
		"half a body":   {`{"model":"org/m","prompt":"a b c`, 0},
		"a nested name": {`{"model":"org/m","tools":[{"model":"abcd"}]}`, 1},
	} {
		for _, size := range []int{1, 5, len(c.body)} {
			p := promptOf(c.body, size)
			assert.Equal(t, c.tokens, p.Tokens(), name)
			assert.Equal(t, "org/m", p.Model(), name)
		}
	}
	for _, body := range []string{"--boundary\r\n" + chatAbout(`"a"`), `["a"]`, `{"model":"` + strings.Repeat("m", 129) + `"}`} {
		assert.Zero(t, promptOf(body, 3).Tokens())
		assert.Empty(t, promptOf(body, 3).Model())
	}
}

// FuzzPrompt checks that splitting a body changes nothing, that the estimate is at most its length,
// and that every JSON object is seen to end.
func FuzzPrompt(f *testing.F) {
	f.Add(chatAbout(`"a \u00e9 \ud83d\ude00 \" お"`), uint8(3))
	f.Add(`{"input":[1,2.5,[3]],"model":"m"}`, uint8(0))
	f.Fuzz(func(t *testing.T, body string, size uint8) {
		p := promptOf(body, int(size)+1)
		require.Equal(t, promptOf(body, len(body)+1), p)
		require.LessOrEqual(t, p.Tokens(), len(body))
		if json.Valid([]byte(body)) && strings.HasPrefix(body, "{") {
			require.True(t, p.done)
		}
	})
}

func BenchmarkPrompt(b *testing.B) {
	body := []byte(chatAbout(`"` + strings.Repeat("The kettle is on, and tea follows. ", 400) + `"`))
	b.SetBytes(int64(len(body)))
	for b.Loop() {
		new(Prompt).Feed(body)
	}
}
