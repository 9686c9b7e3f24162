package main

// Each of these comes before one part of the output, and explains the terms that are new in it.

const aboutTheReport = `== 1. How fast was it?

A model reads a prompt (the input) and streams back an answer (the output). Both are counted in
tokens, which are words or parts of words. The report below uses these terms.

Times
  total           from a request's start to its end
  TTFT            time to first token: how long the caller waits before the answer begins
  TPOT            time per output token: the mean time for each token after the first
  ITL             inter-token latency: each single gap between two pieces of the answer
  longest gap     the longest of those gaps in each request
  p99             99% of the values were at most this; likewise p95, p90 and p50, the median

Where the time went
  stage           a part of a request: "queue" waits for its turn, "prefill" reads the prompt,
                  "decode" writes the answer, and "client" waits for the caller to read it
  share           attributed time: each instant counts for the one stage that was running, or for
                  "other" if none was; "from p99" looks only at the slowest 1% of the requests
  end-to-end      a time as the caller saw it
  queue-excluded  the same time without the request's wait in the queue, also called "no queue"

Traffic
  QPS             requests a second that succeeded ("ok"); "offered" counts all that arrived,
                  and "goodput" only those that also met every SLO
  peak            the arrivals in the busiest second; 99% of the seconds had at most TP99
  in flight       begun and not yet ended

Targets
  SLO             service level objective: the share of requests that must be "good". For "latency",
                  a request is good if its response time (here, its TTFT) is within its budget.
  budget          the time that a request is allowed, which grows with the length of its prompt
  error budget    the bad requests that an SLO allows in 30 days, such as 1 in 100
  burn rate       how fast the error budget is being spent; at 1, it lasts exactly the 30 days
  finding         a problem that the library sees in these figures, with a remedy
`

const aboutTheHeadroom = `== 2. How much more load fits?

The server (an "engine") works in steps. Each step gives every running request (a "sequence") its
next token, so the more run at once, the slower each is. The library has learned what a step costs
from the requests above, and simulates them arriving faster and faster until an SLO is missed.

  headroom        how many times this load fits; below 1, the server is overloaded already
  (A to B)        the same answer for a slower and a faster server, since the model is not exact
  highest rate    the most requests a second at which the SLOs are still met
  ended by        what goes wrong first above that rate: an SLO, or saturation (a full server)
  instances       copies of the server
  concurrency     how many requests to let run at once, so that an overload does not slow them all
  extrapolated    whether the highest rate is beyond any load that was measured
  backtest        a check of the model: what it predicts for the busiest requests, against what
                  was measured; "held out" means that it did not learn from those requests
`

const aboutThePlan = `== 3. What would three times the peak need?

The plan counts instances from the low end of the highest rate above, and slots by three formulas.

  slots           places for running requests: with 10 slots, an 11th request has to wait
  margin          a safety factor
  service time    how long a request holds its slot, which is its queue-excluded total
  peak x p99      a rule of thumb: enough slots if every request at the peak were a slow one
  Erlang C        the queueing formula for requests that arrive at random, at a steady rate
  Allen-Cunneen   Erlang C, corrected for how uneven the arrivals and the service times are
                  (their "variability", which Erlang C takes to be 1)
  trace           a log of real arrivals, which the analyze command can replay in place of a formula
`
