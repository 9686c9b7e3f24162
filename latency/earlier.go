package latency

import (
	"slices"
	"time"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/internal/rolling"
	"github.com/inferlat/inferlat/span"
)

// Periods returns [Recorder.Recent], and all that came before it, for diagnose.Changes to compare.
// No request is in both. The earlier Snapshot has series, rates, a timeline and a sample of whole
// requests, but no objectives, groups or gauges. It is empty until the window has first moved on.
func (r *Recorder) Periods() (earlier, recent *Snapshot) {
	if r == nil {
		return new(Snapshot), new(Snapshot)
	}
	now := time.Now()
	recent = r.RecentAt(now)
	windowStart := r.grid.Index(now) - rolling.WindowSlots + 1
	earlier = &Snapshot{Series: r.series.before(windowStart)}
	if len(earlier.Series) == 0 {
		return earlier, recent
	}
	cut := r.grid.Start(windowStart)
	earlier.Rates = ratesBefore(r.meter.Rates(), r.meter.RecentAt(now), cut)
	earlier.Timeline = slices.DeleteFunc(r.series.timeline.all(earlier.Rates), func(p Point) bool { return p.End.After(cut.Round(0)) })

	// A uniform sample of all requests is also one of those that ended before some time.
	earlier.kept[randomList] = r.samples.all()[randomList]
	sample := &earlier.kept[randomList]
	sample.items = slices.DeleteFunc(sample.items, func(item scoredRecord) bool {
		var rec span.Record
		return rec.UnmarshalBinary(item.record) != nil || !rec.EndTime().Before(recent.Rates.Start)
	})
	return earlier, recent
}

// ratesBefore returns what is left of the rates of all time without those of the window that began at cut.
func ratesBefore(all, window capacity.Rates, cut time.Time) capacity.Rates {
	less := func(a, b uint64) uint64 { return a - min(a, b) }
	r := capacity.Rates{
		Start: all.Start, End: all.Start.Add(max(cut.Sub(all.Start), 0)),
		Arrivals: less(all.Arrivals, window.Arrivals), Ended: less(all.Ended, window.Ended), OK: less(all.OK, window.OK),
		InputTokens: less(all.InputTokens, window.InputTokens), OutputTokens: less(all.OutputTokens, window.OutputTokens),
		BusySeconds: max(all.BusySeconds-window.BusySeconds, 0),
	}
	r.InFlight = less(r.Arrivals, r.Ended)
	return r
}

// before returns the series of the requests that ended before a slot of the window.
func (t *seriesTable) before(slot int64) []Series {
	list := t.collect(
		func(pending int64) bool { return pending < slot },
		func(s *seriesStore, _ groupParts) packed {
			parts := slices.Clone(s.older)
			for held, p := range s.recent.All() {
				if held < slot {
					parts = append(parts, *p...)
				}
			}
			return parts
		})
	for i := range list {
		list[i].groupings = nil // only those of the pending batches were gathered
	}
	return list
}
