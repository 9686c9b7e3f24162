package latencyhttp

import (
	"crypto/tls"
	"net"
	"net/http/httptrace"
	"sync"
	"time"

	"github.com/inferlat/inferlat/internal/hop"
	"github.com/inferlat/inferlat/span"
)

// A connection times how a call got one. The hooks run on several goroutines, and a dial can go on
// after the call has taken another connection or ended.
type connection struct {
	mu      sync.Mutex
	call    *hop.Call // nil once the response has begun
	tcpInfo bool
	asked   time.Time // zero unless the call is waiting for a connection
	phases  [3]span.StageRun

	conn          net.Conn
	before, after tcpInfo
}

const (
	resolving = iota
	connecting
	handshaking
)

func (c *connection) trace() *httptrace.ClientTrace {
	return &httptrace.ClientTrace{
		GetConn:           c.getConn,
		GotConn:           c.gotConn,
		DNSStart:          func(httptrace.DNSStartInfo) { c.begin(resolving, span.DNS) },
		DNSDone:           func(httptrace.DNSDoneInfo) { c.end(resolving) },
		ConnectStart:      func(_, _ string) { c.begin(connecting, span.Connect) },
		ConnectDone:       func(_, _ string, _ error) { c.end(connecting) },
		TLSHandshakeStart: func() { c.begin(handshaking, span.TLS) },
		TLSHandshakeDone:  func(tls.ConnectionState, error) { c.end(handshaking) },
	}
}

func (c *connection) getConn(string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.call != nil && c.asked.IsZero() {
		c.asked, c.phases = c.call.Request.Now(), [3]span.StageRun{}
	}
}

// begin starts a phase, or goes on with it if several addresses are tried.
func (c *connection) begin(phase int, name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := &c.phases[phase]
	p.Open = true
	if p.Name == "" && !c.asked.IsZero() {
		p.Name, p.Start = name, time.Since(c.asked)
	}
}

func (c *connection) end(phase int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.asked.IsZero() {
		c.phases[phase].End, c.phases[phase].Open = time.Since(c.asked), false
	}
}

func (c *connection) gotConn(info httptrace.GotConnInfo) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.call == nil {
		return
	}
	c.stopWaiting()
	if c.tcpInfo {
		c.conn = info.Conn
		c.before, _ = readTCPInfo(c.conn)
		c.after = c.before
	}
}

// finish stops listening, once the response has begun or the call has failed.
func (c *connection) finish() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopWaiting()
	c.call = nil
	c.sample() // the connection may be closed by the time that the body ends
}

func (c *connection) stopWaiting() {
	if !c.asked.IsZero() {
		c.call.Connected(c.asked, c.phases[:]...)
		c.asked = time.Time{}
	}
}

func (c *connection) sample() {
	if c.conn == nil {
		return
	}
	if info, ok := readTCPInfo(c.conn); ok {
		c.after = info
	}
}

// health returns the round-trip time, and the segments sent again since the call got the connection.
func (c *connection) health() (rtt time.Duration, retransmits int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sample()
	return c.after.rtt, int(c.after.retransmits - c.before.retransmits)
}

type tcpInfo struct {
	rtt         time.Duration
	retransmits uint32
}
