// Package stagename names the stages that the middleware records and the findings read.
package stagename

// Stages of a call to another server, and of the delivery of its answer.
const (
	Upstream = "upstream"  // one attempt; its own time is what nobody explained
	Hold     = "hold"      // between receiving a chunk and delivering it
	Client   = "client"    // blocked writing to a slow client
	ConnWait = "conn_wait" // waiting for a connection from the pool
	DNS      = "dns"
	Connect  = "connect"
	TLS      = "tls"
)
