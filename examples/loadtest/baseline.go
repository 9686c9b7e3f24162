package main

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/inferlat/inferlat/examples/internal/report"
	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/diagnose"
	"github.com/inferlat/inferlat/slo/check"
	"github.com/inferlat/inferlat/span"
)

// snapshotDetail is the detail of a saved run that holds its Snapshot, in base64. The other details
// are those of [plan.settings].
const snapshotDetail = "snapshot"

// A baseline is the run that -save-baseline wrote.
type baseline struct {
	run  *check.Run
	snap *latency.Snapshot // nil if the file has none
}

func parseBaseline(data []byte) (*baseline, error) {
	if bytes.HasPrefix(data, []byte(report.SnapshotMagic)) {
		return nil, errors.New("this is a snapshot, from -save; want a file from -save-baseline")
	}
	run, err := check.ParseRun(data)
	if err != nil {
		return nil, err
	}
	b := &baseline{run: run}
	if encoded, saved := run.Details[snapshotDetail]; saved {
		b.snap = new(latency.Snapshot)
		binary, err := base64.StdEncoding.DecodeString(encoded)
		if err == nil {
			err = b.snap.UnmarshalBinary(binary)
		}
		if err != nil {
			return nil, fmt.Errorf("its snapshot is damaged: %w", err)
		}
	}
	return b, nil
}

// makesBaseline reports whether the last run is fit to be saved as a baseline.
func (t *test) makesBaseline() bool {
	return t.stopped == nil && t.lastRun().result.Outcomes[span.OK] > 0
}

func (t *test) saveBaseline() error {
	if t.newBaseline == "" || !t.makesBaseline() {
		return nil
	}
	last := t.lastRun()
	return report.WriteFile("-save-baseline", t.newBaseline, func() ([]byte, error) {
		snapshot, err := last.snap.MarshalBinary()
		if err != nil {
			return nil, err
		}
		run := *last.run
		run.Details = t.settings()
		run.Details[snapshotDetail] = base64.StdEncoding.EncodeToString(snapshot)
		return run.MarshalJSON()
	})
}

// settings returns the values of the flags that decide a run's requests and their load, by the flag's
// name. A value that may be long or secret is replaced by its digest.
func (p *plan) settings() map[string]string {
	s := map[string]string{
		"the API": string(p.api), "-model": p.model, "-stream": strconv.FormatBool(p.stream),
		"-seed": strconv.FormatUint(p.seed, 10), "-prefix-tokens": strconv.Itoa(p.prefixTokens), "-batch": strconv.Itoa(p.batch),
		"-rate": p.rates.String(), "-concurrency": "", "-arrivals": p.arrivals, "-burst": p.burst.String(),
		"-token-range": "", "-output-range": "", "-extra": "", "-prompts": "", "-trace": "",
		"the names of -header": strings.Join(slices.Sorted(maps.Keys(p.headers)), ","),
	}
	if p.load.Concurrency > 0 {
		s["-concurrency"] = strconv.Itoa(p.load.Concurrency)
	}
	if p.prompt != (tokenRange{}) {
		s["-token-range"] = p.prompt.String()
	}
	if p.answer != (tokenRange{}) {
		s["-output-range"] = p.answer.String()
	}
	if len(p.extra) > 0 {
		extra, _ := json.Marshal(p.extra) // it has been parsed
		s["-extra"] = digest(extra)
	}
	if p.promptFile != nil {
		s["-prompts"] = "digest " + p.promptFile.digest
	}
	if p.recorded != nil {
		var arrivals []byte
		for _, a := range p.recorded {
			arrivals = fmt.Appendln(arrivals, a.at.Sub(p.recorded[0].at), a.input, a.output)
		}
		s["-trace"] = digest(arrivals)
	}
	return s
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return fmt.Sprintf("digest %x", sum[:4])
}

// baselineWarning says how this run's requests differ from the baseline's, if they do.
func (p *plan) baselineWarning() string {
	if p.baselineRun == nil {
		return ""
	}
	if p.baselineRun.snap == nil {
		return "the baseline does not say which requests it sent, so make sure that these are the same; " +
			"one that this release saves does, and also shows what changed"
	}
	var differences []string
	now := p.settings()
	for _, name := range slices.Sorted(maps.Keys(now)) {
		if then, saved := p.baselineRun.run.Details[name]; saved && then != now[name] {
			differences = append(differences, fmt.Sprintf("%s was %s and is now %s", name, shown(then), shown(now[name])))
		}
	}
	if differences == nil {
		return ""
	}
	return "the requests differ from the baseline's, so a difference may not be the server's: " + strings.Join(differences, "; ")
}

// describeChanges gives the causes of a difference from the baseline, the largest first.
func describeChanges(before, after *latency.Snapshot, changes []diagnose.Finding) string {
	const heading = "What changed since the baseline:"
	switch {
	case len(changes) > 0:
	case min(before.Rates.OK, after.Rates.OK) < stats.MinRequests:
		return fmt.Sprintf("%s too few requests to tell; each run needs %d that succeed", heading, stats.MinRequests)
	default:
		return heading + " nothing in the mean times, beyond noise"
	}
	lines := []string{heading}
	for _, change := range changes {
		lines = append(lines, change.String())
	}
	return strings.Join(lines, "\n")
}

func shown(setting string) string { return cmp.Or(text.Fit(setting, 60), "not given") }
