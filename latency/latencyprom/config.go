package latencyprom

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode"
)

// Config says how metrics are named and bucketed. The zero value is a good start.
type Config struct {
	// Prefix and an underscore begin every metric's name. "" means "inferlat". Give no other
	// metrics of the registry this prefix, or a gauge's name could be the same as one of theirs.
	Prefix string

	// Buckets are the rising upper bounds of the classic buckets, at most 256. Nil means the powers of
	// two from 1/1024 s to 256 s, and empty means none. Counts are exact at a power of two; any other
	// bucket may also count values up to 1.1% above its bound. Native histograms do not depend on them.
	Buckets []time.Duration

	// MaxNativeBuckets is for a server that limits the buckets of a native histogram. One that would
	// have more is made coarser, which doubles its error at each step. 0 means no limit.
	MaxNativeBuckets int

	// MaxGroups exports the groups of latency.Config.GroupBy, as metrics whose names begin with
	// "group_". It is the most groups that are ever exported by name for each key, in all series
	// together, up to 4,096; the rest are counted as "other". 0 exports none.
	MaxGroups int
}

const (
	maxBuckets = 256

	// minNativeBuckets is enough for any range of durations, at Prometheus's coarsest schema.
	minNativeBuckets = 5
)

// prefix returns the start of every name, with its underscore.
func (c Config) prefix() (string, error) {
	p := cmp.Or(c.Prefix, "inferlat")
	if !isIdentifier(p) || strings.HasSuffix(p, "_") {
		return "", fmt.Errorf("latencyprom: Prefix is %q, want %s, and no underscore last", p, identifier)
	}
	return p + "_", nil
}

// identifier says, for error messages, what isIdentifier accepts.
const identifier = "a letter and then ASCII letters, digits or underscores"

func isIdentifier(s string) bool { return s != "" && s == sanitize(s) && unicode.IsLetter(rune(s[0])) }

// sanitize replaces each character that a metric's name cannot have with an underscore.
func sanitize(name string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, name)
}

func (c Config) bounds() ([]bound, error) {
	if len(c.Buckets) > maxBuckets {
		return nil, fmt.Errorf("latencyprom: there are %d Buckets, want at most %d", len(c.Buckets), maxBuckets)
	}
	var bounds []bound
	if c.Buckets == nil {
		for power := -10; power <= 8; power++ {
			bounds = append(bounds, powerOfTwo(power))
		}
	}
	previous := time.Duration(0)
	for i, d := range c.Buckets {
		if d.Seconds() <= previous.Seconds() {
			return nil, fmt.Errorf("latencyprom: Buckets[%d] is %v, want more than %v", i, d, previous)
		}
		bounds = append(bounds, boundAt(d))
		previous = d
	}
	return bounds, nil
}
