package span

import (
	"encoding/json"
	"log/slog"
	"time"
)

// LogValue logs the request as a group: what is known of it, and the time in each stage.
func (r *Record) LogValue() slog.Value {
	if r == nil {
		return slog.GroupValue()
	}
	attrs := []slog.Attr{slog.String("op", r.Op)}
	add := func(known bool, a slog.Attr) {
		if known {
			attrs = append(attrs, a)
		}
	}
	measure := func(key string, get func() (time.Duration, bool)) {
		d, ok := get()
		add(ok, slog.Duration(key, d))
	}
	add(r.Model != "", slog.String("model", r.Model))
	add(r.Class != "", slog.String("class", r.Class))
	labels := make([]slog.Attr, len(r.Labels))
	for i, l := range r.Labels {
		labels[i] = slog.String(l.Key, l.Value)
	}
	add(len(labels) > 0, slog.GroupAttrs("labels", labels...))
	add(r.Kind == Called, slog.String("kind", r.Kind.String()))
	add(r.Nested, slog.Bool("nested", true))
	attrs = append(attrs, slog.String("outcome", r.Outcome.String()), slog.Duration("total", r.Total))
	measure("ttft", r.TTFT)
	measure("tpot", r.TPOT)
	add(r.InputTokens > 0, slog.Int("input_tokens", r.InputTokens))
	add(r.InputEstimated, slog.Bool("input_estimated", true))
	add(r.CachedTokens > 0, slog.Int("cached_tokens", r.CachedTokens))
	add(r.OutputTokens > 0, slog.Int("output_tokens", r.OutputTokens))
	add(r.HiddenTokens > 0, slog.Int("hidden_tokens", r.HiddenTokens))
	add(r.Streamed && r.Chunks == 0, slog.Bool("streamed", true)) // otherwise the chunks say so
	add(r.Chunks > 0, slog.Int("chunks", r.Chunks))
	add(r.Choices > 1, slog.Int("choices", r.Choices))
	add(r.Empty, slog.Bool("empty", true))
	add(r.Unread, slog.Bool("unread", true))
	add(r.Cold, slog.Bool("cold", true))
	add(r.Code != 0, slog.Int("code", r.Code))
	add(r.Err != nil, slog.Any("error", r.Err))
	add(r.TraceID.IsValid(), slog.String("trace_id", r.TraceID.String()))
	stages := make([]slog.Attr, len(r.totals))
	for i, t := range r.totals {
		stages[i] = slog.Duration(t.Name, t.Time)
	}
	add(len(stages) > 0, slog.GroupAttrs("stages", stages...))
	return slog.GroupValue(attrs...)
}

type jsonRecord struct {
	Op            string            `json:"op"`
	Model         string            `json:"model,omitempty"`
	Class         string            `json:"class,omitempty"`
	Labels        map[string]string `json:"labels,omitempty"`
	Kind          Kind              `json:"kind"`
	Nested        bool              `json:"nested,omitempty"`
	Outcome       Outcome           `json:"outcome"`
	Code          int               `json:"code,omitempty"`
	Start         time.Time         `json:"start,omitzero"`
	Total         float64           `json:"total_ms"`
	TTFT          *float64          `json:"ttft_ms,omitempty"`
	FirstAnswer   *float64          `json:"first_answer_ms,omitempty"`
	LastChunk     *float64          `json:"last_chunk_ms,omitempty"`
	TPOT          *float64          `json:"tpot_ms,omitempty"`
	LongestGap    *float64          `json:"longest_gap_ms,omitempty"`
	Streamed      bool              `json:"streamed,omitempty"`
	Cold          bool              `json:"cold,omitempty"`
	Empty         bool              `json:"empty,omitempty"`
	Unread        bool              `json:"unread,omitempty"`
	InputTokens   int               `json:"input_tokens,omitempty"`
	Estimated     bool              `json:"input_estimated,omitempty"`
	CachedTokens  int               `json:"cached_tokens,omitempty"`
	Choices       int               `json:"choices,omitempty"`
	OutputTokens  int               `json:"output_tokens,omitempty"`
	HiddenTokens  int               `json:"hidden_tokens,omitempty"`
	Chunks        int               `json:"chunks,omitempty"`
	RTT           float64           `json:"rtt_ms,omitempty"`
	Retransmits   int               `json:"retransmits,omitempty"`
	TraceID       string            `json:"trace_id,omitempty"`
	Stages        []jsonStage       `json:"stages,omitempty"`
	DroppedStages int               `json:"dropped_stages,omitempty"`
}

type jsonStage struct {
	Name       string  `json:"name"`
	Parent     int     `json:"parent"`
	Start      float64 `json:"start_ms"`
	End        float64 `json:"end_ms"`
	Attributed float64 `json:"attributed_ms"`
	Open       bool    `json:"open,omitempty"`
}

// MarshalJSON describes the request for a log or a report, with times in milliseconds.
// What is unknown is absent, and so is Err, whose text may quote a prompt.
func (r Record) MarshalJSON() ([]byte, error) {
	ms := func(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
	optional := func(d time.Duration, ok bool) *float64 {
		if !ok {
			return nil
		}
		return new(ms(d))
	}
	j := jsonRecord{
		Op: r.Op, Model: r.Model, Class: r.Class, Kind: r.Kind, Nested: r.Nested, Outcome: r.Outcome, Code: r.Code,
		Start: r.Start, Total: ms(r.Total), TTFT: optional(r.TTFT()), FirstAnswer: optional(r.FirstAnswer()),
		LastChunk: optional(r.LastChunk()), TPOT: optional(r.TPOT()), LongestGap: optional(r.LongestGap()),
		Streamed: r.Streamed, Cold: r.Cold, InputTokens: r.InputTokens, OutputTokens: r.OutputTokens,
		HiddenTokens: r.HiddenTokens, Chunks: r.Chunks, RTT: ms(r.RTT), Retransmits: r.Retransmits,
		DroppedStages: r.DroppedStages, Empty: r.Empty, Unread: r.Unread, Estimated: r.InputEstimated,
		CachedTokens: r.CachedTokens, Choices: r.Choices,
	}
	if len(r.Labels) > 0 {
		j.Labels = map[string]string{}
	}
	for _, l := range r.Labels {
		j.Labels[l.Key] = l.Value
	}
	if r.TraceID.IsValid() {
		j.TraceID = r.TraceID.String()
	}
	for _, run := range r.stages {
		j.Stages = append(j.Stages, jsonStage{run.Name, run.Parent, ms(run.Start), ms(run.End), ms(run.Attributed), run.Open})
	}
	return json.Marshal(j)
}
