package span

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// An Outcome is how a request ended. Each request has exactly one.
type Outcome uint8

// The outcomes.
const (
	OK        Outcome = iota
	Error             // any failure that is not one of the others
	Timeout           // a deadline passed
	Canceled          // the caller left
	Rejected          // shed by an admission gate, or answered with 429
	Truncated         // the stream ended early
	Invalid           // the caller's fault, such as a 4xx other than 429
)

func outcomeNames() []string {
	return []string{"ok", "error", "timeout", "canceled", "rejected", "truncated", "invalid"}
}

// String returns the name in lower case, such as "ok" or "timeout".
func (o Outcome) String() string {
	if o > Invalid {
		return "outcome(" + strconv.Itoa(int(o)) + ")"
	}
	return outcomeNames()[o]
}

// MarshalText returns the name.
func (o Outcome) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// UnmarshalText reads a name.
func (o *Outcome) UnmarshalText(name []byte) error {
	i := slices.Index(outcomeNames(), string(name))
	if i < 0 {
		return fmt.Errorf("span: outcome %q is not one of %q", name, outcomeNames())
	}
	*o = Outcome(i)
	return nil
}

// OutcomeOf returns the outcome of a request that ended with err: OK for nil, Canceled or Timeout
// for a context's errors, Timeout for any error whose Timeout method says so, and otherwise Error.
// An error in the chain can choose for itself with a method Outcome() Outcome.
func OutcomeOf(err error) (o Outcome) {
	if err == nil {
		return OK
	}
	defer func() {
		if recover() != nil || o > Invalid { // the methods of a typed nil may panic
			o = Error
		}
	}()
	var own interface{ Outcome() Outcome }
	var timed interface{ Timeout() bool }
	switch {
	case errors.As(err, &own):
		return own.Outcome()
	case errors.Is(err, context.DeadlineExceeded), errors.As(err, &timed) && timed.Timeout():
		return Timeout
	case errors.Is(err, context.Canceled):
		return Canceled
	}
	return Error
}

// A Kind says which side of a request was timed.
type Kind uint8

// The kinds.
const (
	Served Kind = iota // this process answered it
	Called             // this process sent it
)

// String returns "served" or "called".
func (k Kind) String() string {
	if k == Called {
		return "called"
	}
	return "served"
}

// MarshalText returns the name.
func (k Kind) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText reads a name.
func (k *Kind) UnmarshalText(name []byte) error {
	for _, kind := range []Kind{Served, Called} {
		if string(name) == kind.String() {
			*k = kind
			return nil
		}
	}
	return fmt.Errorf("span: kind %q is neither %q nor %q", name, Served, Called)
}
