package latencyhttp

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/inferlat/inferlat/internal/stream"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/span"
)

// The anomalies that the middleware counts.
const (
	UnreadBody      span.Anomaly = "unread_body"       // some of a body was too large, malformed or in an unknown encoding
	BadRequestStart span.Anomaly = "bad_request_start" // a proxy's time was malformed or skewed
)

var (
	errPanic      = errors.New("latencyhttp: panic")
	errReported   = errors.New("latencyhttp: the response reported an error")
	errTruncated  = errors.New("latencyhttp: the response ended early")
	errClosed     = errors.New("latencyhttp: the stream was closed before its end")
	errNoResponse = errors.New("latencyhttp: the transport returned neither a response nor an error")
)

// A verdict is an outcome with its reason, if the status does not give it.
type verdict struct {
	outcome span.Outcome
	err     error
}

func verdictOf(err error) verdict { return verdict{span.OutcomeOf(err), err} }

// A response is what has been seen of one, on either side.
type response struct {
	status  int          // 0 until it is final
	media   stream.Media // Opaque if there can be no body
	encoded bool
	posted  bool
	body    *stream.Reader // nil until there are bytes worth reading
	length  int64          // as declared, or -1
	passed  int64
}

// begin takes in the status and headers of the response to a request with the given method.
func (r *response) begin(method string, status int, h http.Header) {
	r.status, r.length, r.posted = status, -1, method == http.MethodPost
	if method == http.MethodHead || status < http.StatusOK || status == http.StatusNoContent || status == http.StatusNotModified {
		r.length = 0
		return
	}
	if r.media = stream.Untyped; len(h) == 0 {
		return
	}
	r.media, r.encoded = stream.MediaOf(first(h, "Content-Type")), stream.Encoded(first(h, "Content-Encoding"))
	if declared := first(h, "Content-Length"); declared != "" {
		if n, err := strconv.ParseInt(declared, 10, 64); err == nil && n >= 0 {
			r.length = n
		}
	}
}

// first is [http.Header.Get] for a key in canonical form.
func first(h http.Header, key string) string {
	if v := h[key]; len(v) > 0 {
		return v[0]
	}
	return ""
}

func (r *response) feed(p []byte) {
	r.passed += int64(len(p))
	if r.body == nil {
		if !r.media.Worth(p) {
			if len(p) > 0 {
				r.media = stream.Opaque
			}
			return
		}
		r.body = stream.NewReader(r.media, r.encoded)
	}
	r.body.Feed(p)
}

// unwatched reports whether the rest of the body can pass unseen.
func (r *response) unwatched() bool {
	return r.media == stream.Opaque || r.body != nil && r.body.Done()
}

func (r *response) take() stream.Chunks {
	if r.body == nil {
		return stream.Chunks{}
	}
	return r.body.Take()
}

// streaming reports whether the body comes piece by piece, from a model or not.
func (r *response) streaming() bool { return r.media.IsStream() || r.body != nil && r.body.Streamed() }

// complete reports whether the body has said all that matters.
func (r *response) complete() bool { return r.passed == r.length || r.body != nil && r.body.Complete() }

// truncated reports whether the body, if it ends here, is a model's stream cut short.
func (r *response) truncated() bool { return r.body != nil && r.body.Truncated() }

func (r *response) summary() stream.Summary {
	if r.body == nil {
		return stream.Summary{}
	}
	return r.body.Summary()
}

// failure returns what the status or the body has said went wrong, if anything.
func (r *response) failure() verdict {
	switch {
	case r.status == http.StatusTooManyRequests:
		return verdict{outcome: span.Rejected}
	case r.status >= http.StatusInternalServerError:
		return verdict{outcome: span.Error}
	case r.status >= http.StatusBadRequest:
		return verdict{outcome: span.Invalid}
	case r.body == nil:
		return verdict{}
	case r.passed == r.length && r.truncated():
		return verdict{span.Truncated, errTruncated}
	}
	switch s := r.body.Summary(); {
	case !s.Failed:
		return verdict{}
	case s.ErrorKind == "":
		return verdict{span.Error, errReported}
	default:
		return verdict{span.Error, fmt.Errorf("%w: %s", errReported, text.Fit(s.ErrorKind, 64))}
	}
}

// broken returns the verdict on a body that err cut off. One that could not be read may have
// been whole, so it is not called truncated.
func (r *response) broken(err error) verdict {
	if r.status == 0 || r.summary().Unread && r.streaming() && !r.truncated() {
		return verdict{span.Error, err}
	}
	return verdict{span.Truncated, err}
}

// describe adds to in what the body has said.
func (r *response) describe(in *span.Inferred) {
	// An event stream that answers a POST with no event at all must not pass for a fast answer.
	silent := r.posted && r.media == stream.Events && r.status < http.StatusMultipleChoices
	if in.Code, in.Streamed = r.status, silent; r.body == nil {
		return
	}
	s := r.body.Summary()
	in.Model, in.Streamed = s.Model, s.Streamed || silent && s.Events == 0 && !s.Unread
	in.InputTokens, in.OutputTokens, in.HiddenTokens = s.InputTokens, s.OutputTokens, s.HiddenTokens
}

// close reads the end of the body, and counts it if any of it could not be read.
func (r *response) close(request *span.Request, cut bool) {
	if r.body == nil {
		return
	}
	if r.body.Close(cut); r.body.Summary().Unread {
		request.Note(UnreadBody)
	}
}
