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
	derived       // known, but of no use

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

	// The names of these may end in a unit.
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

// A rank settles which of two columns for one field is read. The lower one is.
type rank int

const (
	byUser   rank = 0
	byLayout rank = 1 // and up, in the order of the layout's list

	byOwnName   rank = 1000
	byAlias     rank = 1001
	byTimestamp rank = 1002 // that name does not say which end of the request it marks
	byNobody    rank = 1003 // the name is only for a Mapping, since files use it for other things too
)

// A use is a field that a column holds.
type use struct {
	field field
	unit  time.Duration
	name  string // of a stage or a label
	rank  rank
}

// fieldNames lists the names of each field. The first is its own.
var fieldNames = [numFields]string{
	derived: "id request_id first_answer_ms dropped_stages",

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

// usesByName has each name without its underscores too.
var usesByName = func() map[string]use {
	byName := map[string]use{}
	for f, list := range fieldNames {
		for i, name := range strings.Fields(list) {
			u := use{field: field(f), rank: byAlias}
			switch {
			case slices.Contains([]field{fMethod, fPath, fRun, fFirstToken, fLastToken, fGaps}, u.field):
				u.rank = byNobody
			case name == "timestamp":
				u.rank = byTimestamp
			case i == 0:
				u.rank = byOwnName
			}
			byName[name], byName[strings.ReplaceAll(name, "_", "")] = u, u
		}
	}
	return byName
}()

// stageOrder is how stages that have only a duration are laid out. Any other goes in place of "".
var stageOrder = []string{span.Network, span.Preprocess, span.Queue, "", span.Inference, span.Prefill, span.Decode, span.Postprocess}

// useOf returns what a name such as total_ms or stage_search_s stands for.
func useOf(key string) use {
	if u, ok := usesByName[key]; ok {
		return u
	}
	key, unit := cutUnit(key)
	if u := usesByName[key]; u.field >= fStart {
		u.unit = unit
		return u
	}
	stage, custom := strings.CutPrefix(key, "stage_")
	stage = strings.TrimSuffix(stage, "_time")
	if custom || stage != "" && slices.Contains(stageOrder, stage) {
		return use{field: fStage, unit: unit, name: strings.Clone(stage), rank: byOwnName}
	}
	return use{}
}

// ownUse returns what a column of a request log holds, going by its name.
func ownUse(key string) use {
	if u := useOf(key); u.rank != byNobody {
		return u
	}
	return use{}
}

// cutUnit returns a key without the unit of time at its end, and that unit or 0.
func cutUnit(key string) (string, time.Duration) {
	i := strings.LastIndexByte(key, '_')
	if unit := table.Unit(key[i+1:]); i > 0 && unit != 0 {
		return key[:i], unit
	}
	return key, 0
}
