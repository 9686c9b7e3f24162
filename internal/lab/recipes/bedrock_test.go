package recipes_test

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/span"
)

// frame encodes one message of Amazon's event stream: an event or an exception of some kind.
func frame(messageType, kind, payload string) []byte {
	var headers []byte
	for name, value := range map[string]string{":message-type": messageType, ":" + messageType + "-type": kind, ":content-type": "application/json"} {
		headers = append(append(append(headers, byte(len(name))), name...), 7)
		headers = append(binary.BigEndian.AppendUint16(headers, uint16(len(value))), value...)
	}
	b := binary.BigEndian.AppendUint32(nil, uint32(16+len(headers)+len(payload)))
	b = binary.BigEndian.AppendUint32(b, uint32(len(headers)))
	b = binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
	b = append(append(b, headers...), payload...)
	return binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
}

// bedrock returns the real SDK's client of a mock that sends the frames.
func bedrock(t *testing.T, tp tape, frames ...[]byte) *bedrockruntime.Client {
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/vnd.amazon.eventstream")
		for _, f := range frames {
			_, _ = w.Write(f)
			_ = http.NewResponseController(w).Flush()
		}
	}))
	return bedrockruntime.New(bedrockruntime.Options{
		Region: "us-east-1", BaseEndpoint: &url, RetryMaxAttempts: 1,
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "dummy", SecretAccessKey: "dummy"}, nil
		}),
		HTTPClient: &http.Client{Transport: latencyhttp.Transport(tp.Recorder, nil)},
	})
}

// A tally is what the SDK and inferlat must agree on.
type tally struct {
	failed                        bool
	chunks, input, cached, output int
}

func tallyOf(rec *span.Record) tally {
	return tally{rec.Outcome == span.Error, rec.Chunks, rec.InputTokens, rec.CachedTokens, rec.OutputTokens}
}

func TestBedrockConverseStream(t *testing.T) {
	start, word := frame("event", "messageStart", `{"role":"assistant"}`), frame("event", "contentBlockDelta", `{"contentBlockIndex":0,"delta":{"text":"a"}}`)
	damaged := slices.Clone(word)
	damaged[len(damaged)-7] ^= 1
	for name, c := range map[string]struct {
		end  [][]byte
		want tally
	}{
		"whole": {[][]byte{frame("event", "messageStop", `{"stopReason":"end_turn"}`), frame("event", "metadata",
			`{"usage":{"inputTokens":4,"cacheReadInputTokens":7,"outputTokens":3,"totalTokens":14},"metrics":{"latencyMs":9}}`)}, tally{false, 3, 11, 7, 3}},
		"an exception":   {[][]byte{frame("exception", "modelStreamErrorException", `{"message":"fell over"}`)}, tally{failed: true, chunks: 3}},
		"a bad checksum": {[][]byte{damaged}, tally{failed: true, chunks: 3}},
	} {
		tp := newTape(t)
		out, err := bedrock(t, tp, append([][]byte{start, word, word, word}, c.end...)...).
			ConverseStream(t.Context(), &bedrockruntime.ConverseStreamInput{ModelId: new("m")})
		require.NoError(t, err, name)
		var saw tally
		for event := range out.GetStream().Events() {
			switch event := event.(type) {
			case *types.ConverseStreamOutputMemberContentBlockDelta:
				saw.chunks++
			case *types.ConverseStreamOutputMemberMetadata:
				usage := event.Value.Usage
				saw.input, saw.cached, saw.output = int(*usage.TotalTokens-*usage.OutputTokens), int(*usage.CacheReadInputTokens), int(*usage.OutputTokens)
			}
		}
		saw.failed = out.GetStream().Close() != nil
		assert.Equal(t, c.want, saw, name)
		assert.Equal(t, saw, tallyOf(tp.next(t)), name)
	}
}

func TestBedrockInvokeStream(t *testing.T) {
	var frames [][]byte
	for event := range strings.Lines(`{"type":"message_start","message":{"model":"m","usage":{"input_tokens":11,"output_tokens":1}}}
{"type":"content_block_delta","delta":{"type":"text_delta","text":"a"}}
{"type":"content_block_delta","delta":{"type":"text_delta","text":"b"}}
{"type":"message_stop","amazon-bedrock-invocationMetrics":{"inputTokenCount":11,"outputTokenCount":2}}`) {
		frames = append(frames, frame("event", "chunk", `{"bytes":"`+base64.StdEncoding.EncodeToString([]byte(event))+`"}`))
	}
	tp := newTape(t)
	out, err := bedrock(t, tp, frames...).InvokeModelWithResponseStream(t.Context(),
		&bedrockruntime.InvokeModelWithResponseStreamInput{ModelId: new("m"), Body: []byte("{}")})
	require.NoError(t, err)
	var saw tally
	for event := range out.GetStream().Events() {
		chunk, ok := event.(*types.ResponseStreamMemberChunk)
		require.True(t, ok)
		parsed := gjson.ParseBytes(chunk.Value.Bytes)
		if parsed.Get("delta.text").Exists() {
			saw.chunks++
		}
		saw.input += int(parsed.Get("amazon-bedrock-invocationMetrics.inputTokenCount").Int())
		saw.output += int(parsed.Get("amazon-bedrock-invocationMetrics.outputTokenCount").Int())
	}
	require.NoError(t, out.GetStream().Close())
	assert.Equal(t, tally{chunks: 2, input: 11, output: 2}, saw)
	assert.Equal(t, saw, tallyOf(tp.next(t)))
}
