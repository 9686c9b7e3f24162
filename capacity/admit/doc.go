// Package admit keeps a server within its capacity. Past that capacity, a model server queues without
// limit and every request becomes late. A [Gate] lets a limited number of requests run, lets a few more
// wait in order of priority, and refuses, degrades or defers the rest.
//
// # In front of an HTTP handler
//
// Make a gate with [New], and wrap the model's handler with [Gate.Handler]:
//
//	gate, err := admit.New(admit.Config{Slots: 16})
//	if err != nil {
//		log.Fatal(err)
//	}
//	gate.RegisterGauges(rec.RegisterGauge)
//	mux.Handle("POST /v1/chat/completions", gate.Handler(model))
//	server := latencyhttp.Handler(rec, mux)
//
// Here 16 requests run at once and up to 32 wait. The others get a 503 with Retry-After. Keep the gate
// inside the measuring middleware, so that its wait is measured.
//
// # Letting the gate find the limit
//
// If you do not know how many slots the server holds, give [Config.Objectives] instead. The gate then
// lowers its limit when the load makes requests late, and raises it when there is room:
//
//	gate, err := admit.New(admit.Config{Objectives: []slo.Objective{
//		{Name: "first token", Measure: slo.TTFT, Budget: slo.Budget{Base: time.Second}, Target: 0.99},
//		{Name: "pace", Measure: slo.TPOT, Budget: slo.Budget{Base: 40 * time.Millisecond}, Target: 0.99},
//	}})
//
// # Priorities
//
// Each request is in a [Tier], which sets its longest wait and the [Action] after that: refuse it, run a
// fallback, or run it later. The [DefaultTiers] wait 50 to 500 ms, which suits requests of under a
// second; for longer ones, set [Config.ScaleWaits]. [WithTier] chooses each request's tier, and
// [WithFallback] and [WithDeferral] carry the last two actions out:
//
//	handler := gate.Handler(model, admit.WithTier(tierOfAccount), admit.WithFallback(lighterModel))
//
// # Without HTTP
//
// [Gate.Enter] returns a [Ticket] at once, and [Ticket.Wait] blocks until that holds a slot or is refused
// with a [RefusedError]. [Ticket.Do] also carries out the tier's action.
//
//	ticket := gate.Enter(ctx, admit.P0)
//	defer ticket.Release()
//	if err := ticket.Wait(); err != nil {
//		return err
//	}
//
// # What is recorded
//
// The gate reports through the request in the context. The wait is that request's queue stage, a refusal
// is the outcome rejected, and its class is its tier, as "P1", "P1/degraded" or "P2/deferred". Deferred
// work is recorded as a call inside its request, with the op "deferred". [Gate.RegisterGauges] adds the
// depth of the queue and the slots in use.
package admit
