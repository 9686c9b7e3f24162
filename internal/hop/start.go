package hop

import (
	"strconv"
	"strings"
	"time"
)

// ParseStart reads a proxy's X-Request-Start or X-Queue-Start: a Unix time, with or without "t=",
// in seconds, milliseconds, microseconds or nanoseconds. Its size tells which, for any time from
// 1973 to 2262. Of several, it takes the first: the proxy that saw the request first.
func ParseStart(value string) (time.Time, bool) {
	value, _, _ = strings.Cut(value, ",")
	value, _, _ = strings.Cut(strings.TrimSpace(value), " ") // Apache may add "D=..."
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(value, "t="), ".")
	n, err := strconv.ParseUint(whole, 10, 63)
	if err != nil || strings.Trim(fraction, "0123456789") != "" {
		return time.Time{}, false
	}
	perSecond := uint64(1) // how many of the value's units make a second
	for perSecond < 1e9 && n/perSecond >= 1e11 {
		perSecond *= 1000
	}
	unit := 1e9 / perSecond
	nanos := n % perSecond * unit
	for _, digit := range []byte(fraction) {
		unit /= 10
		nanos += uint64(digit-'0') * unit
	}
	return time.Unix(int64(n/perSecond), int64(nanos)), true
}
