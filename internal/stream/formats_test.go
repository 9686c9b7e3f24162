package stream

import (
	"time"

	"github.com/inferlat/inferlat/span"
)

const (
	role         = `{"model":"m","choices":[{"index":0,"delta":{"role":"assistant","content":""},"finish_reason":null}]}`
	text         = `{"model":"m","choices":[{"index":0,"delta":{"content":"a \"}\\\n"},"finish_reason":null}],"usage":null}`
	stop         = `{"model":"m","choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}`
	usageOf9And5 = `{"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":5}}`
	ms           = time.Millisecond
	messageStart = `{"type":"message_start","message":{"model":"m","content":[],"usage":{"input_tokens":5,"cache_read_input_tokens":7,"cache_creation_input_tokens":3,"output_tokens":1}}}`
)

// streamed is the result of a whole stream from model m.
func streamed(events, reasoning, answer, in, out int) result {
	return result{
		Summary: Summary{Model: "m", Streamed: true, Events: events, Tokens: Tokens{Input: in, Output: out}},
		Chunks:  Chunks{reasoning, answer}, complete: true,
	}
}

// whole is the result of one JSON document from model m.
func whole(in, out int) result {
	return result{Summary: Summary{Model: "m", Events: 1, Tokens: Tokens{Input: in, Output: out}}, complete: true}
}

func foreign(events int, complete bool) result {
	return result{Summary: Summary{Events: events}, complete: complete}
}

func (r result) timed(t Timing) result     { r.Timing = t; return r }
func (r result) hiding(n int) result       { r.Hidden = n; return r }
func (r result) cached(n int) result       { r.Cached = n; return r }
func (r result) choices(n int) result      { r.Choices = n; return r }
func (r result) as(o span.Outcome) result  { r.Failure = o; return r }
func (r result) hinted() result            { r.Hinted = true; return r }
func (r result) named(model string) result { r.Model = model; return r }
func (r result) cut() result               { r.complete, r.truncated = false, true; return r }
func (r result) failed(kind string) result { r.Failure, r.FailureKind = span.Error, kind; return r }
func (r result) unfinished() result        { r.complete = false; return r }

var samples = []struct {
	name  string
	media Media
	body  string
	want  result
}{
	{"chat", Events, sse(role, text, text, stop, `{"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":5}}`, "[DONE]"),
		streamed(6, 0, 2, 9, 5)},
	{"chat without an end marker", Events, sse(text, stop), streamed(2, 0, 1, 0, 0)},
	{"chat without a finish reason", Events, sse(text, "[DONE]"), streamed(2, 0, 1, 0, 0)},
	{"chat cut short", Events, sse(role, text), streamed(2, 0, 1, 0, 0).cut()},
	{"chat with one of two choices cut short", Events, sse(text, `{"choices":[{"index":1,"delta":{"content":"b"}}]}`, stop),
		streamed(3, 0, 2, 0, 0).choices(2).cut()},
	{"chat cut in its first event", Events, "data: " + text[:50], streamed(1, 0, 0, 0, 0).named("").cut()},
	{"end marker alone", Events, ": wait\n\n" + sse("[DONE]"), streamed(1, 0, 0, 0, 0).named("")},
	{"chat with an empty error", Events, sse(text, `{"error":{"message":"","code":0}}`, stop), streamed(3, 0, 1, 0, 0)},
	{"chat with an odd error", Events, sse(text, `{"id":1,"error":{"detail":"x"}}`), streamed(2, 0, 1, 0, 0).unfinished().failed("")},
	{"chat with no output", Events, sse(role, stop), streamed(2, 0, 0, 0, 0)},
	{"chat reasoning", Events, sse(`{"choices":[{"delta":{"content":null,"reasoning_content":"a"}}]}`, `{"choices":[{"delta":{"reasoning":"a"}}]}`,
		`{"choices":[{"delta":{"reasoning_details":[{"text":"a"}]}}]}`, text, stop,
		`{"usage":{"prompt_tokens":2,"completion_tokens":4,"total_tokens":6,"completion_tokens_details":{"reasoning_tokens":3}}}`),
		streamed(6, 3, 1, 2, 4)},
	{"chat hidden reasoning counted apart", Events, sse(text, stop,
		`{"usage":{"prompt_tokens":2,"completion_tokens":4,"total_tokens":36,"completion_tokens_details":{"reasoning_tokens":30}}}`),
		streamed(3, 0, 1, 2, 34).hiding(30)},
	{"chat tool call", Events, sse(`{"choices":[{"delta":{"tool_calls":[{"id":"c","function":{"name":"f","arguments":""}}]}}]}`,
		`{"choices":[{"delta":{"tool_calls":[{"function":{"arguments":""}}]}}]}`,
		`{"choices":[{"delta":{"tool_calls":[{"function":{"arguments":"{}"}}]}}]}`, stop), streamed(4, 0, 2, 0, 0)},
	{"chat error", Events, sse(text, `{"error":{"message":"secret","type":"overloaded"}}`),
		streamed(2, 0, 1, 0, 0).unfinished().failed("overloaded")},
	{"chat finishing in error", Events, sse(text, `{"choices":[{"delta":{},"finish_reason":"error"}]}`), streamed(2, 0, 1, 0, 0).failed("error")},
	{"error first", Events, sse(`{"error":"no memory"}`), foreign(1, false).failed("")},
	{"error event", Events, "event: error\ndata: sorry\n\n", foreign(1, false).failed("")},
	{"error as JSON under a stream's type", Events, `{"error":{"code":500}}`, foreign(1, false).failed("")},
	{"completions", Events, sse(`{"choices":[{"text":"a"}],"model":"org\/m"}`, `{"choices":[{"text":"","finish_reason":"length"}]}`),
		streamed(2, 0, 1, 0, 0).named("org/m")},
	{"azure", Events, sse(`{"choices":[],"model":"","prompt_filter_results":[{}]}`, text, stop, `{"choices":[{"index":0,"finish_reason":null}]}`),
		streamed(4, 0, 1, 0, 0)},
	{"vllm", Events, sse(text, stop, `{"choices":[],"metrics":{"queue_time_ms":12.5,"time_to_first_token_ms":80,"generation_time_ms":900}}`),
		streamed(3, 0, 1, 0, 0).timed(Timing{Queue: 12500 * time.Microsecond, Prefill: 80 * ms, Decode: 900 * ms})},
	{"groq", Events, sse(text, stop, `{"x_groq":{"usage":{"queue_time":0.25,"prompt_tokens":3,"prompt_time":1e-2,"completion_tokens":2,"completion_time":0.1}}}`),
		streamed(3, 0, 1, 3, 2).timed(Timing{Queue: 250 * ms, Prefill: 10 * ms, Decode: 100 * ms})},
	{"cerebras", Events, sse(text, stop, `{"time_info":{"queue_time":0.002}}`), streamed(3, 0, 1, 0, 0).timed(Timing{Queue: 2 * ms})},
	{"absurd figures", Events, sse(text, stop, `{"usage":{"prompt_tokens":-4,"completion_tokens":1e99,"queue_time":1e300,"prompt_time":"1"}}`),
		streamed(3, 0, 1, 0, 0)},
	{"llama.cpp chat", Events, sse(text, stop, `{"timings":{"cache_n":8,"prompt_n":2,"prompt_ms":3,"predicted_n":1,"predicted_ms":4}}`),
		streamed(3, 0, 1, 10, 1).cached(8).timed(Timing{Prefill: 3 * ms, Decode: 4 * ms})},
	{"llama.cpp native", Events, sse(`{"content":"a","stop":false,"id_slot":-1}`, `{"content":"","stop":true,"model":"m","tokens_predicted":1,"tokens_evaluated":4}`),
		streamed(2, 0, 1, 4, 1)},
	{"responses", Events, sse(`{"type":"response.created","response":{"model":"m","error":null,"usage":null}}`,
		`{"type":"response.output_item.added","item":{"type":"message","content":[]}}`, `{"delta":"a","type":"response.output_text.delta"}`,
		`{"type":"response.output_text.done","text":"a"}`, `{"type":"response.output_item.added","item":{"type":"function_call","name":"f"}}`,
		`{"type":"response.output_item.done","item":{"name":"f"}}`,
		`{"type":"response.completed","response":{"usage":{"input_tokens":6,"output_tokens":70,"total_tokens":76,"output_tokens_details":{"reasoning_tokens":64}}}}`),
		streamed(7, 0, 2, 6, 70).hiding(64)},
	{"responses failed", Events, sse(`{"type":"response.reasoning_summary_text.delta","delta":"a"}`,
		`{"type":"response.failed","response":{"model":"m","error":{"code":"server_error"}}}`),
		streamed(2, 1, 0, 0, 0).unfinished().failed("server_error")},
	{"anthropic", Events, sse(messageStart, `{"type":"ping"}`, `{"type":"content_block_start","content_block":{"type":"thinking","thinking":""}}`,
		`{"type":"content_block_delta","delta":{"thinking":"a"}}`, `{"type":"content_block_delta","delta":{"signature":"x"}}`,
		`{"type":"content_block_delta","delta":{"text":"a"}}`, `{"type":"content_block_start","content_block":{"type":"tool_use","name":"f"}}`,
		`{"type":"content_block_delta","delta":{"partial_json":"{"}}`,
		`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":5,"output_tokens":12}}`, `{"type":"message_stop"}`),
		streamed(10, 1, 3, 15, 12).cached(7)},
	{"anthropic cut short", Events, sse(messageStart, `{"type":"content_block_delta","delta":{"text":"a"}}`), streamed(2, 0, 1, 15, 0).cached(7).cut()},
	{"gemini", Events, sse(`{"candidates":[{"content":{"parts":[{"text":"a","thought":true}]}}],"modelVersion":"m"}`,
		`{"candidates":[{"content":{"parts":[{"functionCall":{"name":"f"}}]},"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":3,"candidatesTokenCount":4,"thoughtsTokenCount":20}}`),
		streamed(2, 1, 1, 3, 24).hiding(20)},
	{"gemini array", JSON, "[{\n \"candidates\": [{\"content\": {\"parts\": [{\"text\": \"}\"}]}}], \"modelVersion\": \"m\"\n}\r\n,\r\n" +
		`{"candidates":[{"content":{"parts":[{"text":"b"}]},"finishReason":"STOP"}]}]`, streamed(2, 0, 2, 0, 0)},
	{"gemini blocked prompt", Events, sse(`{"promptFeedback":{"blockReason":"SAFETY"},"modelVersion":"m"}`), streamed(1, 0, 0, 0, 0)},
	{"ollama chat", Lines, `{"model":"m","message":{"content":"","thinking":"a"},"done":false}
{"model":"m","message":{"content":"","tool_calls":[{"function":{"name":"f","arguments":{}}}]},"done":false}
{"model":"m","message":{"content":""},"done":true,"load_duration":1000000,"prompt_eval_count":7,"prompt_eval_duration":2000000,"eval_count":9,"eval_duration":3000000}
`, streamed(3, 1, 1, 7, 9).timed(Timing{Load: ms, Prefill: 2 * ms, Decode: 3 * ms})},
	{"ollama generate cut short", Lines, `{"model":"m","response":"a","done":false}` + "\n" + `{"model":"m","resp`, streamed(2, 0, 1, 0, 0).cut()},
	{"tgi", Events, sse(`{"token":{"text":"a","special":false},"generated_text":null,"details":null}`,
		`{"token":{"text":"</s>","special":true},"generated_text":"a","details":{"generated_tokens":2,"input_length":3}}`),
		streamed(2, 0, 1, 3, 2).named("")},
	{"tgi overloaded", Events, "event: error\n" + sse(`{"error":"busy","error_type":"overloaded"}`),
		streamed(1, 0, 0, 0, 0).named("").unfinished().failed("overloaded").as(span.Rejected)},
	{"chat canceled", Events, sse(text, `{"choices":[{"delta":{},"finish_reason":"cancelled"}]}`),
		streamed(2, 0, 1, 0, 0).failed("cancelled").as(span.Canceled)},
	{"chat with a provider's error in a choice", Events, sse(text, `{"choices":[{"delta":{},"error":{"code":502,"message":"x"}}]}`, "[DONE]"),
		streamed(3, 0, 1, 0, 0).failed("")},
	{"chat among an application's events", Events, sse(`{"status":"searching"}`, text, `{"content":"x","done":true}`, text),
		streamed(4, 0, 2, 0, 0).cut()},
	{"chat with an id for each event", Events, sse(`{"id":"1",`+text[1:], `{"id":"2",`+stop[1:],
		`{"id":"3","choices":[{"delta":{},"finish_reason":"stop"}],"usage":{"prompt_tokens":9,"completion_tokens":1}}`), streamed(3, 0, 1, 9, 1)},
	{"groq stopping early", Events, sse(text, `{"choices":[],"x_groq":{"error":"over_capacity"}}`, "[DONE]"), streamed(3, 0, 1, 0, 0).failed("")},
	{"a tool of the application's that fails", Events, sse(text, stop, `{"type":"tool_result","error":{"message":"not found"}}`, text, stop),
		streamed(5, 0, 2, 0, 0)},
	{"mistral conversation failing", Events, sse(`{"type":"conversation.response.started"}`, `{"type":"message.output.delta","model":"m","content":"a"}`,
		`{"type":"conversation.response.error","message":"x","code":500}`), streamed(3, 0, 1, 0, 0).unfinished().failed("")},
	{"two calls with no ids", Events, sse(text, stop, usageOf9And5, text, stop, usageOf9And5), streamed(6, 0, 2, 18, 10)},
	{"two calls with an end marker each, cut", Events, sse(text, stop, usageOf9And5, "[DONE]", text), streamed(5, 0, 2, 9, 5).cut()},
	{"calls to two providers", Events, sse(text, stop, usageOf9And5, messageStart, `{"type":"content_block_delta","delta":{"text":"a"}}`,
		`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":2}}`), streamed(6, 0, 2, 24, 7).cached(7)},
	{"gemini with a finish reason in each event", Events, sse(
		`{"modelVersion":"m","candidates":[{"content":{"parts":[{"text":"a"}]},"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":3,"candidatesTokenCount":1}}`,
		`{"candidates":[{"content":{"parts":[{"text":"a"}]},"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":3,"candidatesTokenCount":2}}`),
		streamed(2, 0, 2, 3, 2)},
	{"gemini interaction that fails", Events, sse(`{"event_type":"interaction.created","interaction":{"model":"m"}}`,
		`{"event_type":"step.delta","delta":{"type":"thought_summary","content":{"text":"a"}}}`,
		`{"event_type":"step.delta","delta":{"type":"thought_signature","signature":"a"}}`,
		`{"event_type":"step.start","step":{"type":"function_call","name":"f"}}`,
		`{"event_type":"step.delta","delta":{"type":"arguments_delta","arguments":"{"}}`,
		`{"event_type":"error","error":{"code":"gateway_timeout"}}`), streamed(6, 1, 2, 0, 0).unfinished().failed("gateway_timeout")},
	{"cohere 1", Lines, `{"is_finished":false,"event_type":"stream-start"}
{"is_finished":false,"event_type":"text-generation","text":"a"}
{"is_finished":false,"event_type":"tool-calls-chunk","tool_call_delta":{"name":"f"}}
{"is_finished":false,"event_type":"tool-calls-generation","text":"a"}
{"is_finished":true,"event_type":"stream-end","finish_reason":"COMPLETE","response":{"meta":{"billed_units":{"input_tokens":3,"output_tokens":2}}}}
`, streamed(5, 0, 2, 3, 2).named("")},
	{"cohere 2 timing out", Events, sse(`{"type":"tool-plan-delta","delta":{"message":{"tool_plan":"a"}}}`,
		`{"type":"message-end","delta":{"finish_reason":"TIMEOUT"}}`), streamed(2, 1, 0, 0, 0).named("").failed("TIMEOUT").as(span.Timeout)},
	{"sglang aborted", Events, sse(`{"text":"a","meta_info":{"finish_reason":null,"prompt_tokens":4,"completion_tokens":1,"cached_tokens":3}}`,
		`{"text":"a","meta_info":{"finish_reason":{"type":"abort"},"prompt_tokens":4,"completion_tokens":1}}`),
		streamed(2, 0, 1, 4, 1).cached(3).named("").failed("abort")},
	{"triton", Events, sse(`{"model_name":"m","text_output":"a"}`), streamed(1, 0, 1, 0, 0).unfinished()},
	{"triton cut in an event", Events, sse(`{"model_name":"m","text_output":"a"}`) + `data: {"model_na`, streamed(2, 0, 1, 0, 0).cut()},
	{"cloudflare", Events, sse(`{"response":"a","p":"abc"}`, `{"response":7,"p":"ab"}`,
		`{"response":"","usage":{"prompt_tokens":3,"completion_tokens":2}}`, "[DONE]"), streamed(4, 0, 2, 3, 2).named("")},
	{"watsonx cut short", Events, sse(`{"model_id":"m","results":[{"generated_text":"a","generated_token_count":1,"input_token_count":3,"stop_reason":"not_finished"}]}`),
		streamed(1, 0, 1, 3, 1).cut()},
	{"aleph alpha", Events, sse(`{"type":"stream_chunk","index":0,"completion":"a"}`, `{"type":"stream_summary","index":0,"model_version":"m","finish_reason":"maximum_tokens"}`,
		`{"type":"completion_summary","num_tokens_prompt_total":3,"num_tokens_generated":1}`), streamed(3, 0, 1, 3, 1)},
	{"assistants failing", Events, sse(`{"object":"thread.run","status":"queued","model":"m"}`,
		`{"object":"thread.message.delta","delta":{"content":[{"text":{"value":"a"}}]}}`, `{"object":"thread.run","status":"failed"}`, "[DONE]"),
		streamed(4, 0, 1, 0, 0).failed("failed")},
	{"speech", Events, sse(`{"type":"speech.audio.delta","audio":"AAAA"}`, `{"type":"speech.audio.done","usage":{"input_tokens":3,"output_tokens":9}}`),
		streamed(2, 0, 1, 3, 9).named("")},
	{"anthropic completions", Events, sse(`{"type":"completion","completion":"a","stop_reason":null,"model":"m"}`,
		`{"type":"completion","completion":"","stop_reason":"stop_sequence"}`), streamed(2, 0, 1, 0, 0)},

	{"whole batch", JSON, `[{"generated_text":"a","details":{"generated_tokens":2}},{"generated_text":"a","details":{"generated_tokens":3}}]`,
		result{Summary: Summary{Events: 2, Tokens: Tokens{Output: 5}}, complete: true}},
	{"whole cloudflare failure", JSON, `{"success":false,"errors":[{"code":"busy"}],"result":{}}`, whole(0, 0).named("").failed("busy")},
	{"whole vertex embeddings", JSON, `{"predictions":[{"embeddings":{"statistics":{"token_count":2}}},{"embeddings":{"statistics":{"token_count":3}}}]}`,
		whole(5, 0).named("")},
	{"whole kserve", JSON, `{"model_name":"m","outputs":[{"data":[1,2]}]}`, whole(0, 0)},
	{"whole chat", JSON, `{"model":"m","choices":[{"message":{"content":"a"},"finish_reason":"stop"}],"usage":{"prompt_tokens":3,"completion_tokens":2}}`, whole(3, 2)},
	{"whole embedding", JSON, `{"object":"list","data":[{"embedding":[0.1,-2]}],"model":"m","usage":{"prompt_tokens":3,"total_tokens":3}}`, whole(3, 0)},
	{"whole response", JSON, `{"object":"response","error":null,"model":"m","usage":{"input_tokens":3,"output_tokens":2}}`, whole(3, 2)},
	{"whole anthropic", JSON, `{"type":"message","model":"m","content":[{"text":"a"}],"usage":{"input_tokens":1,"cache_read_input_tokens":2,"output_tokens":2}}`, whole(3, 2).cached(2)},
	{"whole gemini", JSON, `{"candidates":[{"content":{"parts":[{"text":"a"}]}}],"modelVersion":"m","usageMetadata":{"promptTokenCount":3,"candidatesTokenCount":2}}`, whole(3, 2)},
	{"whole ollama", JSON, `{"model":"m","response":"a","done":true,"prompt_eval_count":3,"eval_count":2}`, whole(3, 2)},
	{"whole llama.cpp", JSON, `{"content":"a","stop":true,"model":"m","tokens_evaluated":3,"tokens_predicted":2}`, whole(3, 2)},
	{"whole tgi", JSON, `{"generated_text":"a","details":{"generated_tokens":2}}`, whole(0, 2).named("")},
	{"whole error", JSON, "\n \n" + `{"id":1,"error":{"message":"secret","code":"rate_limit"}}`, foreign(1, true).failed("rate_limit")},

	{"foreign events", Events, sse(`{"content":"hello","model":"T"}`, `{"message":"working","done":false}`, `{"level":"warn","error":"disk"}`,
		`{"type":"update","delta":"+1"}`, `{"type":"response.sent"}`, `{"choices":["a"],"error":null}`, "tick", "{oops"), foreign(8, false).hinted()},
	{"foreign document", JSON, `{"model":"T","usage":{"miles":3},"error":false}`, foreign(1, true)},
	{"foreign quiz", JSON, `{"question":"a","choices":[{"text":"b"}],"candidates":[{"content":"c"}],"type":"message","content":[]}`, foreign(1, true)},
	{"foreign job", JSON, `{"response":"","done":false,"content":"a","stop":false,"token":{"text":"a"}}`, foreign(1, true)},
	{"foreign events with usage", Events, sse(`{"content":"a"}`, `{"model":"m","usage":{"prompt_tokens":3}}`),
		result{Summary: Summary{Model: "m", Events: 2, Tokens: Tokens{Input: 3}}}.hinted()},
	{"foreign events with Gemini's usage", Events, sse(`{"content":{"parts":[{"text":"a"}]},"usageMetadata":{"promptTokenCount":5}}`),
		result{Summary: Summary{Events: 1, Tokens: Tokens{Input: 5}}}.hinted()},
	{"foreign task", JSON, `{"event_type":"import","index":0,"text":"a","is_finished":false}`, foreign(1, true)},
	{"foreign bill", JSON, `{"usage":{"total_input_tokens":9000000}}`, foreign(1, true).hinted()},
	{"unknown model", JSON, `{"answer":"a","stats":{"inputTokenTotal":3}}`, foreign(1, true).hinted()},
	{"foreign array", JSON, `[{"id":1},{"id":2}]`, foreign(1, false)},
	{"foreign text", Untyped, "error: this is a log\ndear reader\n" + sse(text), foreign(0, false)},
}
