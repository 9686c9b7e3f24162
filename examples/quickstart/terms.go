package main

// These paragraphs come before each part of the output, and explain its terms.

const aboutTheReport = `== 1. How fast was it?

  SLO      an objective, such as that 99% of first tokens come within a budget that grows with the prompt
  p99      the time that 99% of the requests stayed within; p50 is the median
  total    the time from a request's start to its end
  TTFT     the time to the first token
  TPOT     the mean time for each later token; ITL is each single gap between two chunks of a stream
  stage    a part of a request: queue waits for a place, prefill reads the prompt, decode writes the answer
  QPS      requests a second; "offered" counts all that arrive, and "goodput" those that met every SLO
  peak     the arrivals in the busiest second; TP99 is the most in 99% of the seconds

"End-to-end" is what a client saw, and "queue-excluded" is the same without the time in the queue.
`

const aboutTheHeadroom = `== 2. How much more load fits?

The server works in steps, and each step gives every running request (a "sequence") its next token.
The library has learned what a step costs from the requests above, and replays them faster and faster
until an SLO is missed. The range comes from doing that with a slower and a faster server. The backtest
sets what it predicts for the busiest requests beside what was measured.
`

const aboutThePlan = `== 3. What would three times the peak need?

An instance is one copy of the server, taken at the low end of the range above. A slot is room for one
running request. Classic formulas count the slots, and all take a request's time as fixed.
`
