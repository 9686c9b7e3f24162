package check

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/inferlat/inferlat/internal/strictjson"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/quantile"
)

type requirementJSON struct {
	Total        limitsJSON          `json:"total,omitempty"`
	TTFT         limitsJSON          `json:"ttft,omitempty"`
	TPOT         limitsJSON          `json:"tpot,omitempty"`
	Concurrency  int                 `json:"concurrency,omitempty"`
	QPS          float64             `json:"qps,omitempty"`
	For          strictjson.Duration `json:"for,omitempty"`
	MaxErrorRate float64             `json:"max_error_rate"`
	Gauges       map[string]float64  `json:"gauges,omitempty"`
	ColdStart    strictjson.Duration `json:"cold_start,omitempty"`
	Runs         int                 `json:"runs,omitempty"`
}

type limitsJSON map[string]strictjson.Duration

// ParseRequirement reads a [Requirement] from JSON. An unknown field or an impossible value is an
// error that names it. Every field is optional:
//
//	{
//	  "total": {"p50": "600ms", "p99": "2s"}, "ttft": {"p99": "500ms"}, "tpot": {"p99": "50ms"},
//	  "concurrency": 100, "qps": 50, "for": "5m", "max_error_rate": 0.001,
//	  "gauges": {"gpu_memory": 0.85}, "cold_start": "30s", "runs": 3
//	}
func ParseRequirement(data []byte) (Requirement, error) {
	var j requirementJSON
	if err := strictjson.Decode(data, &j); err != nil {
		return Requirement{}, fmt.Errorf("check: requirement: %w", err)
	}
	r := Requirement{
		Concurrency: j.Concurrency, QPS: j.QPS, For: time.Duration(j.For), MaxErrorRate: j.MaxErrorRate,
		ColdStart: time.Duration(j.ColdStart), Runs: j.Runs,
	}
	if len(j.Gauges) > 0 {
		r.Gauges = j.Gauges
	}
	err := cmp.Or(j.Total.decode(&r.Total), j.TTFT.decode(&r.TTFT), j.TPOT.decode(&r.TPOT), r.validate())
	if err != nil {
		return Requirement{}, err
	}
	return r, nil
}

func (j limitsJSON) decode(limits *Limits) error {
	if len(j) > 0 {
		*limits = Limits{}
	}
	for _, key := range slices.Sorted(maps.Keys(j)) {
		digits, ok := strings.CutPrefix(strings.ToLower(key), "p")
		q, err := strconv.ParseFloat(digits+"e-2", 64) // exact, where dividing by 100 is not
		if !ok || err != nil || !(q >= 0.01 && q <= 1) {
			return fmt.Errorf(`check: %q is not a percentile, want "p1" to "p100", such as "p99.9"`, key)
		}
		if _, twice := (*limits)[q]; twice {
			return fmt.Errorf("check: %s has two limits", text.Quantile(q))
		}
		(*limits)[q] = time.Duration(j[key])
	}
	return nil
}

func (l Limits) encode() limitsJSON {
	j := limitsJSON{}
	for q, limit := range l {
		j[text.Quantile(q)] = strictjson.Duration(limit)
	}
	return j
}

// MarshalJSON writes the form that [ParseRequirement] reads.
func (r Requirement) MarshalJSON() ([]byte, error) {
	if err := r.validate(); err != nil {
		return nil, err
	}
	j := requirementJSON{
		Total: r.Total.encode(), TTFT: r.TTFT.encode(), TPOT: r.TPOT.encode(),
		Concurrency: r.Concurrency, QPS: r.QPS, For: strictjson.Duration(r.For), MaxErrorRate: r.MaxErrorRate,
		Gauges: r.Gauges, ColdStart: strictjson.Duration(r.ColdStart), Runs: r.Runs,
	}
	return json.Marshal(j)
}

// UnmarshalJSON is [ParseRequirement]. After an error, or null, r is unchanged.
func (r *Requirement) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	parsed, err := ParseRequirement(data)
	if err == nil {
		*r = parsed
	}
	return err
}

const runVersion = 1

type runJSON struct {
	Version         int                 `json:"run_version"`
	Elapsed         strictjson.Duration `json:"elapsed"`
	Concurrency     float64             `json:"concurrency"`
	Stuck           float64             `json:"stuck,omitempty"`
	Canceled        uint64              `json:"canceled,omitempty"`
	DroppedReadings uint64              `json:"dropped_readings,omitempty"`
	Gauges          []gaugeJSON         `json:"gauges,omitempty"`
	Cold            *quantile.Sketch    `json:"cold,omitempty"`
	BlockLength     strictjson.Duration `json:"block_length,omitempty"`
	Blocks          []Block             `json:"blocks,omitempty"`
	Details         map[string]string   `json:"details,omitempty"`
}

type gaugeJSON struct {
	Name    string        `json:"name"`
	Peak    float64       `json:"peak"`
	History []readingJSON `json:"history,omitempty"`
}

type readingJSON struct {
	At    strictjson.Duration `json:"at"`
	Value float64             `json:"value"`
}

// ParseRun reads what [Run.MarshalJSON] wrote. Any other JSON is an error.
func ParseRun(data []byte) (*Run, error) {
	var j runJSON
	err := strictjson.Decode(data, &j)
	switch {
	case j.Version > runVersion:
		return nil, fmt.Errorf("check: the saved run has version %d, and this release reads up to %d", j.Version, runVersion)
	case err != nil:
		return nil, fmt.Errorf("check: saved run: %w", err)
	case j.Version < 1:
		return nil, errors.New(`check: not a saved run: it has no "run_version"`)
	}
	r := &Run{
		Elapsed: time.Duration(j.Elapsed), Concurrency: j.Concurrency, Blocks: j.Blocks, BlockLength: time.Duration(j.BlockLength),
		Stuck: j.Stuck, Cold: j.Cold, Canceled: j.Canceled, Gauges: map[string]Gauge{}, DroppedReadings: j.DroppedReadings,
	}
	if len(j.Details) > 0 {
		r.Details = j.Details
	}
	for _, saved := range j.Gauges {
		if _, twice := r.Gauges[saved.Name]; twice {
			return nil, fmt.Errorf("check: saved run: gauge %q is given twice", saved.Name)
		}
		g := Gauge{Peak: saved.Peak}
		for _, reading := range saved.History {
			g.History = append(g.History, Reading{At: time.Duration(reading.At), Value: reading.Value})
		}
		r.Gauges[saved.Name] = g
	}
	if err := r.validate(); err != nil {
		return nil, err
	}
	return r, nil
}

// MarshalJSON saves all of the run, with a version, as a baseline for later ones.
func (r Run) MarshalJSON() ([]byte, error) {
	if err := r.validate(); err != nil {
		return nil, err
	}
	j := runJSON{
		Version: runVersion, Elapsed: strictjson.Duration(r.Elapsed), Concurrency: r.Concurrency,
		Blocks: r.Blocks, BlockLength: strictjson.Duration(r.BlockLength),
		Stuck: r.Stuck, Cold: r.Cold, Canceled: r.Canceled, DroppedReadings: r.DroppedReadings, Details: r.Details,
	}
	for _, name := range slices.Sorted(maps.Keys(r.Gauges)) {
		saved := gaugeJSON{Name: name, Peak: r.Gauges[name].Peak}
		for _, reading := range r.Gauges[name].History {
			saved.History = append(saved.History, readingJSON{At: strictjson.Duration(reading.At), Value: reading.Value})
		}
		j.Gauges = append(j.Gauges, saved)
	}
	return json.Marshal(j)
}

// UnmarshalJSON is [ParseRun]. After an error, or null, r is unchanged.
func (r *Run) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	parsed, err := ParseRun(data)
	if err == nil {
		*r = *parsed
	}
	return err
}
