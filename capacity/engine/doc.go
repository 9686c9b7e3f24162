// Package engine learns a continuously batching engine, such as vLLM, SGLang, TGI or llama.cpp, from
// its ordinary traffic, and says how much more it can take. It needs no load test and no GPU profile:
// only each request's times and token counts.
//
// Such an engine works in steps. Each step gives every running request one token, and takes longer
// the more requests it holds. So a request's time depends on what runs beside it, which a queue with
// fixed service times cannot describe.
//
// # In a running service
//
// A [Sink] keeps the traffic of one engine in about 1 MiB. Add it to the sinks of a Recorder or a
// Tracer, and ask when you want to know:
//
//	sink := engine.NewSink(engine.SinkConfig{Limits: engine.Limits{Sequences: 128, KVTokens: 400_000}})
//	rec, err := latency.New(latency.Config{Objectives: objectives, Sinks: []span.Sink{sink}})
//	...
//	headroom, err := sink.Headroom(engine.Question{Objectives: objectives})
//	fmt.Println(headroom)
//
// [Sink.Load] turns a [Headroom] into a signal for an autoscaler.
//
// # From recorded requests
//
// [Fit] makes a [Model] from any [Request] values. A Model prints, and saves as JSON. It answers in three ways:
//
//   - [Model.Headroom] finds the highest rate that meets some objectives, what ends it, the instances
//     for a growth, and the concurrency limit to set.
//   - [Model.Forecast] predicts TTFT, TPOT and total at a multiple of the load.
//   - [Model.Replay] predicts the token times of exactly the requests that it is given.
//
// The first two take a [Question], which can also ask about longer prompts or more cache hits.
//
// # How far to trust an answer
//
// The model's large errors are optimistic, so every answer comes with what is needed to judge it: a
// [Range] around each figure, how far the load lies beyond what was seen, a [Backtest] on the busiest
// traffic, and a [Doubt] for each thing that could not be identified. When the traffic cannot support
// an answer, there is none: the error is [ErrTooLittle], and says what traffic is needed.
//
// The model needs all the traffic of one engine, and that of no other. It is untested with speculative
// decoding, and with prefill on separate machines.
package engine
