package main

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/inferlat/inferlat/capacity/admit"
	"github.com/inferlat/inferlat/span"
)

// slots is the value of -slots. The zero value means that there is no gate.
type slots struct {
	fixed int
	auto  bool
}

func (s *slots) String() string {
	if s.auto {
		return "auto"
	}
	return strconv.Itoa(s.fixed)
}

func (s *slots) Set(value string) error {
	if strings.EqualFold(value, "auto") {
		*s = slots{auto: true}
		return nil
	}
	n, err := strconv.ParseInt(value, 0, strconv.IntSize)
	if err != nil || n < 0 {
		return errors.New("want a number, 0 to only measure, or auto")
	}
	*s = slots{fixed: int(n)}
	return nil
}

// waits is the value of -wait: the longest waits that were given, by the tier's name or deferredWait.
type waits map[string]time.Duration

const deferredWait = "deferred"

func (waits) String() string { return "" }

func (w waits) Set(value string) error {
	for part := range strings.SplitSeq(value, ",") {
		names := []string{admit.P0, admit.P1, admit.P2}
		if name, rest, named := strings.Cut(part, "="); named {
			name = strings.TrimSpace(name)
			if !isTier(name) && name != deferredWait {
				return fmt.Errorf("%q is not P0, P1, P2 or %s", name, deferredWait)
			}
			names, part = []string{name}, rest
		}
		wait, err := time.ParseDuration(strings.TrimSpace(part))
		if err != nil || wait <= 0 {
			return errors.New("want a time above 0 such as 5s, or several such as P0=1s,P1=5s; -queue 0 lets nothing wait")
		}
		for _, name := range names {
			w[name] = wait
		}
	}
	return nil
}

// tiers returns the default tiers, with the waits that were given.
func (w waits) tiers() []admit.Tier {
	tiers := admit.DefaultTiers()
	for i, tier := range tiers {
		if wait, given := w[tier.Name]; given {
			tiers[i].MaxWait = wait
		}
	}
	return tiers
}

// of returns the longest wait of a tier. The name must be one for which isTier is true.
func (w waits) of(name string) time.Duration {
	tiers := w.tiers()
	return tiers[slices.IndexFunc(tiers, func(t admit.Tier) bool { return t.Name == name })].MaxWait
}

func isTier(name string) bool {
	return slices.ContainsFunc(admit.DefaultTiers(), func(t admit.Tier) bool { return t.Name == name })
}

// labels is the value of -label.
type labels []label

type label struct{ key, header string }

var (
	labelFlag = regexp.MustCompile(`^([A-Za-z_]\w{0,31})=([\w-]+)$`)

	// secretHeader matches the headers that must not become labels, which the page and the records show.
	secretHeader = regexp.MustCompile(`(?i)authorization|authentication|(auth|key|token|session|signature)$|jwt|bearer|credential|cookie|passw|secret`)
)

func (*labels) String() string { return "" }

func (l *labels) Set(value string) error {
	match := labelFlag.FindStringSubmatch(value)
	switch {
	case match == nil:
		return errors.New("want a key and a header's name, such as tenant=X-Tenant")
	case secretHeader.MatchString(match[2]):
		return errors.New("that header holds a secret, and labels are shown and stored")
	case slices.Contains(l.keys(), match[1]):
		return errors.New("that key has a header already")
	case match[1] == jobLabel:
		return errors.New("that key is the gateway's own")
	case len(*l) == span.MaxLabels:
		return fmt.Errorf("a request has at most %d labels", span.MaxLabels)
	}
	*l = append(*l, label{key: match[1], header: match[2]})
	return nil
}

func (l labels) keys() (keys []string) {
	for _, each := range l {
		keys = append(keys, each.key)
	}
	return keys
}

func urlFlag(dst **url.URL) func(string) error {
	return func(s string) error {
		u, err := url.Parse(s)
		if err != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https" {
			return errors.New("want a URL such as http://127.0.0.1:8000, with no user name")
		}
		*dst = u
		return nil
	}
}

func pathsFlag(dst *[]string) func(string) error {
	return func(s string) error {
		for path := range strings.SplitSeq(s, ",") {
			path = strings.TrimSpace(path)
			if !isPath(path) {
				return errors.New("want paths such as /tokenize,/detokenize")
			}
			*dst = append(*dst, path)
		}
		return nil
	}
}

func bucketsFlag(dst *[]time.Duration) func(string) error {
	const most = 256 // latencyprom takes no more bounds.
	return func(s string) error {
		*dst = nil
		n, err := strconv.Atoi(s)
		if err == nil && slices.Contains([]int{1, 2, 4, 8}, n) {
			*dst = bucketsPerDoubling(n)
			return nil
		}
		var previous time.Duration
		for part := range strings.SplitSeq(s, ",") {
			bound, err := time.ParseDuration(strings.TrimSpace(part))
			if err != nil || bound <= previous || len(*dst) == most {
				return fmt.Errorf("want 1, 2, 4 or 8, or up to %d rising times such as 100ms,1s,10s", most)
			}
			*dst = append(*dst, bound)
			previous = bound
		}
		return nil
	}
}

// bucketsPerDoubling divides the range of the default buckets, 1/1024 s to 256 s, more finely. Each
// bound is one of the sketch's own, rounded down to a nanosecond, so its count is exact.
func bucketsPerDoubling(n int) (bounds []time.Duration) {
	if n == 1 {
		return nil // the default
	}
	const lowest, highest = -10, 8
	for i := lowest * n; i <= highest*n; i++ {
		bounds = append(bounds, time.Duration(math.Exp2(float64(i)/float64(n))*float64(time.Second)))
	}
	return bounds
}
