package outcome

import (
	"errors"
	"fmt"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/span"
)

// The reasons that a Record gives when nobody supplied an error.
var (
	ErrPanic     = errors.New("panic")
	ErrClosed    = errors.New("the response was closed before its end")
	ErrTruncated = errors.New("the response ended early")
	ErrReported  = errors.New("the response reported an error")
)

// A Verdict is an outcome with its reason, if the status does not give it.
type Verdict struct {
	Outcome span.Outcome
	Err     error
}

// Of returns the verdict on a request that ended with err.
func Of(err error) Verdict { return Verdict{span.OutcomeOf(err), err} }

// A Body is what has been read of a response's body.
type Body struct {
	Failure     span.Outcome // the first failure that it reported
	FailureKind string       // the type or code of that failure, if it gave one
	Truncated   bool         // the body is a model's stream, and is cut short if it ends here
	Unread      bool         // some of it could not be read
}

// A Response is what is known of a response at some moment.
type Response struct {
	Body
	Begun     bool         // it has a status
	Status    span.Outcome // what that status stands for
	Called    bool         // this process is its reader, and not its writer
	Streaming bool         // it comes piece by piece
	Full      bool         // its declared length has passed
	Short     bool         // less than its declared length has passed
	Delivered bool         // its reader has the whole body, or all of it up to a model's end marker
}

// Reported returns the failure that the response itself has shown so far, if any.
func (r *Response) Reported() Verdict {
	switch {
	case r.Status != span.OK:
		return Verdict{Outcome: r.Status}
	case r.Failure != span.OK && r.FailureKind != "":
		return Verdict{r.Failure, fmt.Errorf("%w: %s", ErrReported, text.Fit(r.FailureKind, 64))}
	case r.Failure != span.OK:
		return Verdict{r.Failure, ErrReported}
	case r.Full && r.Truncated:
		return Verdict{span.Truncated, ErrTruncated}
	}
	return Verdict{}
}

// Interrupted returns the verdict on a response that cause cuts off now. It is ok if nothing is missing.
func (r *Response) Interrupted(cause Verdict) Verdict {
	if reported := r.Reported(); reported.Outcome != span.OK || r.Delivered {
		return reported
	}
	return cause
}

// Ended returns the verdict on a response that ends now. err is what stopped it, or nil if it came
// to its end by itself.
func (r *Response) Ended(err error) Verdict {
	if errors.Is(err, ErrPanic) {
		return Verdict{span.Error, err}
	}
	if reported := r.Reported(); reported.Outcome != span.OK {
		return reported
	}
	// A stream whose last part could not be read may have been whole.
	mayBeWhole := r.Unread && r.Streaming && !r.Truncated
	stopped := Of(err)
	switch {
	case stopped.Outcome == span.OK && (r.Truncated || r.Short):
		return Verdict{span.Truncated, ErrTruncated}
	case stopped.Outcome == span.OK:
		return Verdict{}
	case r.Delivered && (r.Called || r.Streaming): // a served document may not have left its buffer
		return Verdict{}
	case errors.Is(err, ErrClosed) && r.Called && (!r.Streaming || mayBeWhole): // a caller need not read a document
		return Verdict{}
	case errors.Is(err, ErrClosed):
		return Verdict{span.Canceled, err}
	case stopped.Outcome == span.Error && r.Begun && !mayBeWhole:
		return Verdict{span.Truncated, err}
	}
	return stopped
}
