// Package engine says how much more load an LLM engine can take. It learns the engine from the times
// and token counts of its ordinary traffic, and needs no load test and no GPU profile.
//
// It is for engines that batch continuously, such as vLLM, SGLang, TGI and llama.cpp. They work in
// steps, each of which gives every running request one token and takes longer the more requests it
// holds. So a request's time depends on what runs beside it, which package capacity's methods ignore.
//
// # Collecting traffic
//
// Make a [Sink] with the engine's [Limits], as far as you know them, and add it to the Recorder that
// measures your requests:
//
//	sink := engine.NewSink(engine.SinkConfig{
//		Limits: engine.Limits{Sequences: 128, KVTokens: 400_000, StepTokens: 2048},
//	})
//	rec, err := latency.New(latency.Config{Objectives: objectives, Sinks: []span.Sink{sink}})
//
// The Sink then sees every request that rec does, from middleware such as latencyhttp.Handler or from
// your own calls of rec.Start. It needs:
//
//   - All the traffic of one engine, and no other. With several engines, make a Sink for each, and
//     choose its requests with [SinkConfig.Pick].
//   - At least 30 streamed answers of 9 tokens or more. A few hundred give a narrower range.
//   - Both quieter and busier moments. Requests that come one at a time, or from a fixed number of
//     workers, do not show what more load would cost.
//   - Token counts. The middleware reads them from a response's usage, and latencyhttp.WithRequestBody
//     estimates them if there is none. Without middleware, call the request's SetInputTokens, and its
//     Chunk for each token.
//
// # Getting the headroom
//
// Call [Sink.Headroom] with a [Question] that has the objectives to meet. It can take a second of CPU
// time, so call it every few minutes and not for each request.
//
//	headroom, err := sink.Headroom(engine.Question{Objectives: objectives})
//	switch {
//	case errors.Is(err, engine.ErrTooLittle):
//		fmt.Println("no figure yet:", err)
//	case err != nil:
//		log.Fatal(err)
//	case headroom.MaxQPS.Likely == 0:
//		fmt.Println("missed at any load:", headroom.EndedBy)
//	default:
//		fmt.Printf("%.0f QPS now; likely room for %.0f, and %.0f to be safe\n",
//			headroom.QPS, headroom.MaxQPS.Likely, headroom.MaxQPS.Low)
//	}
//
// [Headroom.MaxQPS] is the highest rate at which one engine meets the objectives, and [Headroom.QPS] is
// today's rate. Like every predicted figure, MaxQPS is a [Range]; plan with its Low. A [Headroom] also
// names the objective that is missed first, and gives the instances that a growth needs and the
// concurrency limit to set. Print it to get all of that in words. [Sink.Load] turns it into a signal
// for an autoscaler.
//
// # When there is no figure
//
// If the traffic cannot support an answer, there is no Headroom. The error is then [ErrTooLittle], and
// its text says what is lacking: more requests, a load that varies, token counts or a limit. It is also the
// error if the model mispredicts the traffic that it was fitted on, or if the engine seems frozen.
// Expect it while a service is new or quiet, and ask again later. Any other error means a bad
// argument, such as an invalid objective, or a KVTokens that is smaller than a prompt.
//
// # How far to trust a figure
//
// Give the Limits if you can. If one is missing and the traffic never reached it, the Likely figure
// assumes that there is none, and can be far too high. The Low one assumes that the limit is the most
// that was seen, and can be below today's rate. If Sequences is missing and more requests at once were no
// slower, there is no figure.
//
// The figures are for the engine alone. If a gate or a semaphore in front of it lets fewer requests run
// at once, give its slots as [Limits.Sequences], or the figures can be far above what the service takes.
//
// The model's large errors are optimistic, so each answer comes with what is needed to judge it.
// [Headroom.Beyond] says how far the figure lies beyond the busiest load that was seen, the Model's
// [Backtest] says how well it predicts that load, and each [Doubt] names something that the traffic did
// not show. The model is untested with speculative decoding, and with prefill on separate machines.
//
// # Other traffic and other questions
//
// [Fit] makes a [Model] from [Request] values, such as the rows of a log, and [Sink.Fit] makes one from
// a Sink's traffic. A Model prints, and saves as JSON. Besides [Model.Headroom], it has
// [Model.Forecast], which predicts TTFT, TPOT and total at another load or with other lengths:
//
//	forecast, err := model.Forecast(requests, engine.Question{Growth: 2, InputScale: 1.5})
//
// # Trying it without an engine
//
// Package latencytest simulates a server that batches, and package load sends it traffic. Inside
// [testing/synctest.Test], these five minutes take about a second, and are enough for a figure:
//
//	step := engine.StepTime{Base: 10 * time.Millisecond, Per1kTokens: 40 * time.Millisecond}
//	server := latencytest.Simulate(latencytest.Simulation{Step: step.For, Slots: 128})
//	chats := latencytest.Conversation(1)
//	cfg := load.Config{Schedule: load.Poisson(2, 1), Duration: 5 * time.Minute, Sinks: []span.Sink{rec}}
//	_, err = load.Run(t.Context(), cfg, func(ctx context.Context) error {
//		return server.Serve(ctx, chats.Next())
//	})
//
// To send such traffic through your own HTTP handler, see "Traffic into your own Recorder" in package latencytest.
package engine
