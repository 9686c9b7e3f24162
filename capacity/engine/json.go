package engine

import (
	"encoding/json"
	"fmt"
	"math"
)

// modelVersion changes only if a reader of the old version would misread the new form.
const modelVersion = 1

// plainModel is a Model without its methods, so that encoding it does not call them again.
type plainModel Model

// savedModel is the JSON form of a Model.
type savedModel struct {
	Version int `json:"version"`
	plainModel
	Seen      fittedTraffic `json:"seen"`
	Precision precision     `json:"precision"`
}

// MarshalJSON writes the whole model in a versioned form, which later releases will read.
func (m Model) MarshalJSON() ([]byte, error) {
	return json.Marshal(savedModel{Version: modelVersion, plainModel: plainModel(m), Seen: m.seen, Precision: m.precision})
}

// UnmarshalJSON reads what MarshalJSON wrote, in this release or an earlier one. It skips fields that
// it does not know. A newer version or an impossible value is an error, and leaves m unchanged.
func (m *Model) UnmarshalJSON(data []byte) error {
	var header struct{ Version int }
	if err := json.Unmarshal(data, &header); err != nil {
		return fmt.Errorf("engine: reading a Model: %w", err)
	}
	if header.Version != modelVersion {
		return fmt.Errorf("engine: the Model has version %d, and this release reads version %d", header.Version, modelVersion)
	}
	var saved savedModel
	if err := json.Unmarshal(data, &saved); err != nil {
		return fmt.Errorf("engine: reading a Model: %w", err)
	}
	read := Model(saved.plainModel)
	read.seen = saved.Seen
	read.precision = saved.Precision
	if err := read.validate(); err != nil {
		return err
	}
	if err := read.precision.validate(); err != nil {
		return err
	}
	seen := read.seen
	if min(seen.Requests, seen.Sequences, seen.KVTokens) < 0 {
		return fmt.Errorf("engine: the Model has seen %+v, want nothing negative", seen)
	}
	*m = read
	return nil
}

// validate returns an error if a figure is far beyond any that Fit gives, since ranges that were
// worked out from it would overflow.
func (p precision) validate() error {
	const tiny, huge = 1e-30, 1e30
	figures := []float64{p.TokenVariance, p.ContextVariance, math.Abs(p.Covariance), p.PrefillCeiling, p.PeakWork, p.Window}
	for _, gaps := range p.TailGaps {
		figures = append(figures, gaps[:]...)
	}
	for _, v := range figures {
		if v < 0 || v > huge {
			return fmt.Errorf("engine: the Model's precision is %+v, want each figure from 0 to %g", p, huge)
		}
	}
	if p.PeakWork != 0 && p.PeakWork < tiny || p.Window != 0 && p.Window < tiny {
		return fmt.Errorf("engine: the Model's PeakWork is %g and its Window is %g, want each 0 or at least %g", p.PeakWork, p.Window, tiny)
	}
	return nil
}
