package alert

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/inferlat/inferlat/internal/exact"
	"github.com/inferlat/inferlat/internal/text"
)

// A Load fires when the offered load, which counts every arrival, has averaged QPS or more over a
// window. It resolves under nine tenths of that, so a load that hovers at the level fires once.
type Load struct {
	Name     string
	Severity Severity
	QPS      float64
	Window   time.Duration // 0 means a minute
}

// CapacityLevels returns the alerts for a process that holds capacityQPS, as a load test found it:
//
//	capacity_60   info
//	capacity_80   ticket
//	capacity_100  page
func CapacityLevels(capacityQPS float64) []Load {
	return []Load{
		{Name: "capacity_60", Severity: Info, QPS: capacityQPS * 60 / 100, Window: defaultWindow},
		{Name: "capacity_80", Severity: Ticket, QPS: capacityQPS * 80 / 100, Window: defaultWindow},
		{Name: "capacity_100", Severity: Page, QPS: capacityQPS, Window: defaultWindow},
	}
}

type loadRule struct {
	Load
	history history
}

func newLoadRule(l Load, arrivals func() uint64) *loadRule {
	l.Window = cmp.Or(l.Window, defaultWindow)
	return &loadRule{l, history{counter: arrivals, window: l.Window, windows: 1}}
}

func (r *loadRule) validate() error {
	if !(r.QPS > 0) || math.IsInf(r.QPS, 1) {
		return fmt.Errorf("QPS is %v, want a finite number above 0", r.QPS)
	}
	return cmp.Or(checkName(r.Name), checkWindow(r.Window))
}

func (r *loadRule) check(now time.Time, wasFiring bool) (firing bool, detail string) {
	r.history.read(now)
	offered := r.history.count(r.Window, 0) / r.Window.Seconds()
	firing = exact.Floor(offered/r.QPS) >= 1 || wasFiring && offered >= 0.9*r.QPS
	if !firing && !wasFiring {
		return false, ""
	}
	return firing, fmt.Sprintf("%s QPS offered over %s, against a level of %s", text.Number(offered), shortDuration(r.Window), text.Number(r.QPS))
}
