package reqlog

import (
	"slices"
	"strings"
	"time"

	"github.com/inferlat/inferlat/examples/internal/table"
	"github.com/inferlat/inferlat/span"
)

// A field is something that a column can say of a request.
type field uint8

const (
	unknown field = iota
	ignored       // a column that is recognized and not read, such as request_id

	fOp
	fMethod
	fPath
	fRun
	fModel
	fClass
	fKind
	fNested
	fOutcome
	fCode
	fGRPCCode
	fError
	fSuccess
	fStreamed
	fEmpty
	fUnread
	fCold
	fInput
	fEstimated
	fCached
	fOutput
	fHidden
	fChunks
	fChoices
	fRetransmits
	fTraceID
	fStages
	fLabel

	// The fields from here on are times and durations, whose names may end in a unit.
	fStart
	fEnd
	fFirstToken
	fLastToken
	fTotal
	fTTFT
	fLastChunk
	fTPOT
	fGaps
	fLongestGap
	fRTT
	fStage

	numFields
)

// A rank settles which of two columns for one field is read: the one with the lower rank.
type rank int

const (
	byUser   rank = 0
	byLayout rank = 1 // and up, in the order of the layout's list

	byOwnName   rank = 1000
	byAlias     rank = 1001
	byTimestamp rank = 1002 // that name does not say which end of the request it marks
	mappingOnly rank = 1003 // the name is only for a Mapping, since files use it for other things too
)

// A meaning is what a column holds: a field, with its unit if that is known.
type meaning struct {
	field field
	unit  time.Duration
	name  string // of a stage or a label
	rank  rank
}

// fieldNames lists the names of each field. The first is its own.
var fieldNames = [numFields]string{
	ignored: "id request_id first_answer_ms dropped_stages",

	fOp: "op operation", fMethod: "method", fPath: "path", fRun: "run", fModel: "model model_id", fClass: "class tier",
	fKind: "kind", fNested: "nested", fTraceID: "trace_id", fStages: "stages", fRetransmits: "retransmits",

	fOutcome: "outcome status", fCode: "code status_code http_status response_code", fGRPCCode: "grpc_code",
	fError: "error", fSuccess: "success",
	fStreamed: "streamed", fEmpty: "empty", fUnread: "unread", fCold: "cold cold_start",

	fInput:     "input_tokens prompt_tokens context_tokens input_toks number_input_tokens",
	fOutput:    "output_tokens completion_tokens generated_tokens output_toks number_output_tokens",
	fEstimated: "input_estimated", fCached: "cached_tokens", fHidden: "hidden_tokens", fChunks: "chunks", fChoices: "choices",

	fStart: "start start_time arrival arrival_time timestamp", fEnd: "end end_time",
	fFirstToken: "first_token", fLastToken: "last_token",
	fTotal: "total latency duration end_to_end_latency", fTTFT: "ttft time_to_first_token", fLastChunk: "last_chunk",
	fTPOT: "tpot", fGaps: "gaps", fLongestGap: "longest_gap", fRTT: "rtt",
}

func (f field) String() string {
	own, _, _ := strings.Cut(fieldNames[f], " ")
	return own
}

// meaningsByName indexes fieldNames. It has each name both with and without its underscores.
var meaningsByName = func() map[string]meaning {
	byName := map[string]meaning{}
	for f, list := range fieldNames {
		for i, name := range strings.Fields(list) {
			m := meaning{field: field(f), rank: byAlias}
			switch {
			case slices.Contains([]field{fMethod, fPath, fRun, fFirstToken, fLastToken, fGaps}, m.field):
				m.rank = mappingOnly
			case name == "timestamp":
				m.rank = byTimestamp
			case i == 0:
				m.rank = byOwnName
			}
			byName[name], byName[strings.ReplaceAll(name, "_", "")] = m, m
		}
	}
	return byName
}()

// stageOrder is the order in which stages that have only a duration are laid out. Stages with other
// names go where the empty name is.
var stageOrder = []string{span.Network, span.Preprocess, span.Queue, "", span.Inference, span.Prefill, span.Decode, span.Postprocess}

// meaningOf returns what a name such as total_ms or stage_search_s stands for.
func meaningOf(key string) meaning {
	if m, ok := meaningsByName[key]; ok {
		return m
	}
	key, unit := cutUnit(key)
	if m := meaningsByName[key]; m.field >= fStart {
		m.unit = unit
		return m
	}
	stage, custom := strings.CutPrefix(key, "stage_")
	stage = strings.TrimSuffix(stage, "_time")
	if custom || stage != "" && slices.Contains(stageOrder, stage) {
		return meaning{field: fStage, unit: unit, name: strings.Clone(stage), rank: byOwnName}
	}
	return meaning{}
}

// meaningInLog is meaningOf for a column of a request log, where the mappingOnly names mean nothing.
func meaningInLog(key string) meaning {
	if m := meaningOf(key); m.rank != mappingOnly {
		return m
	}
	return meaning{}
}

// cutUnit returns a key without the unit of time at its end, and that unit or 0.
func cutUnit(key string) (string, time.Duration) {
	i := strings.LastIndexByte(key, '_')
	if unit := table.Unit(key[i+1:]); i > 0 && unit != 0 {
		return key[:i], unit
	}
	return key, 0
}
