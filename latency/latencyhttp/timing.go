package latencyhttp

import (
	"math"
	"slices"
	"strings"

	"github.com/inferlat/inferlat/internal/hop"
)

const serverTiming = "Server-Timing"

// sendTimingHeader reports the stages so far. Even a short response can have a trailer after it:
// the handler may go on working while its first bytes wait in a buffer.
func (x *exchange) sendTimingHeader(trailer bool) {
	rec, h := x.watcher.Request().Peek(), x.w.Header()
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
	if x.begun && x.timings == 0 {
		return
	}
	h := x.w.Header()
	h[serverTiming] = slices.Clone(h[serverTiming][min(int(x.timings), len(h[serverTiming])):])
	x.sendTimingHeader(false)
}
