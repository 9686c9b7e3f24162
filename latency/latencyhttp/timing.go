package latencyhttp

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/inferlat/inferlat/internal/hop"
	"github.com/inferlat/inferlat/internal/stream"
)

const serverTiming = "Server-Timing"

// sendTimingHeader reports the stages so far. Even a short response can have a trailer after it:
// the handler may go on working while its first bytes wait in a buffer.
func (x *exchange) sendTimingHeader(trailer bool) {
	rec, h := x.request.Peek(), x.w.Header()
	if rec == nil {
		return
	}
	h.Add(serverTiming, hop.FormatTiming(rec))
	if !trailer {
		return
	}
	x.timings = uint16(min(len(h[serverTiming]), math.MaxUint16))
	if !strings.Contains(strings.ToLower(strings.Join(h["Trailer"], ",")), "server-timing") {
		h.Add("Trailer", serverTiming)
	}
}

// sendFinalTiming reports all the stages, after what the handler has added since the header.
func (x *exchange) sendFinalTiming() {
	if x.status != 0 && x.timings == 0 {
		return
	}
	h := x.w.Header()
	h[serverTiming] = slices.Clone(h[serverTiming][min(int(x.timings), len(h[serverTiming])):])
	x.sendTimingHeader(false)
}

// headerFigures holds what TGI and its embedding server put in a response's headers.
type headerFigures struct {
	engine        hop.Engine
	model         string
	input, output int
}

func readHeaderFigures(h http.Header) (f headerFigures) {
	queue := first(h, "X-Queue-Time")
	if queue == "" {
		return f
	}
	millis := func(s string) time.Duration { return max(hop.Millis(s), 0) }
	count := func(key string) int {
		if n, err := strconv.ParseUint(first(h, key), 10, 31); err == nil {
			return int(n)
		}
		return 0
	}
	f.engine = hop.Engine{
		Preprocess: millis(cmp.Or(first(h, "X-Validation-Time"), first(h, "X-Tokenization-Time"))),
		Queue:      millis(queue),
		Inference:  millis(first(h, "X-Inference-Time")),
	}
	f.model, f.input, f.output = first(h, "X-Model-Id"), count("X-Prompt-Tokens"), count("X-Generated-Tokens")
	return f
}

// withBody returns the engine's times, with those in the body first.
func (f headerFigures) withBody(t stream.Timing) hop.Engine {
	e := f.engine
	e.Load, e.Queue, e.Prefill, e.Decode = t.Load, cmp.Or(t.Queue, e.Queue), t.Prefill, t.Decode
	if t.Prefill > 0 || t.Decode > 0 {
		e.Inference = 0
	}
	return e
}
