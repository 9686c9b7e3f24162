package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/inferlat/inferlat/capacity/admit"
	"github.com/inferlat/inferlat/capacity/load"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// A client sends the plan's requests. Any number of goroutines may use it.
type client struct {
	*plan
	endpoint  *url.URL
	key       string
	prefix    string
	transport http.RoundTripper
	close     func()

	served atomic.Pointer[string] // the model that last answered
	remedy atomic.Pointer[string] // advice on the flag that avoids the first refusal for which there is one

	resent      atomic.Uint64 // requests that net/http sent again on another connection
	degraded    atomic.Uint64 // answers from a gate's fallback
	promptsUsed atomic.Uint64 // prompts taken from -prompts so far
}

func newClient(p *plan, getenv func(string) string) (*client, error) {
	// latencyhttp.Transport adds the connection's and the server's stages to the load generator's
	// request, which is the one that is reported. The Transport also records each call, which would count
	// every request twice and the warm-up too, so those records go to a Recorder that is never read.
	calls, err := latency.New(latency.Config{Objectives: []slo.Objective{}})
	if err != nil {
		return nil, err
	}
	base := &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, DisableCompression: true,
		MaxIdleConnsPerHost: 10_000, IdleConnTimeout: time.Minute,
	}
	c := &client{plan: p, prefix: p.sharedPrefix(), transport: latencyhttp.Transport(calls, base), close: base.CloseIdleConnections}
	c.served.Store(&p.model)
	if p.simulated() {
		return c, c.simulate()
	}
	c.endpoint, err = endpointOf(p.url, p.embeddings)
	if err != nil {
		return nil, err
	}
	// Neither error repeats the flag, which may be the key itself by mistake.
	c.key = strings.TrimSpace(getenv(p.keyEnv))
	if c.key == "" && p.keyEnv != "" && p.set["api-key-env"] {
		return nil, errors.New("-api-key-env names a variable that is not set")
	}
	if strings.ContainsFunc(c.key, func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsPrint(r) }) {
		return nil, errors.New("the API key has a character that cannot go in a header")
	}
	return c, nil
}

// simulate starts a simulated server on loopback, and points c at it.
func (c *client) simulate() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := &http.Server{Handler: latencytest.Simulate(latencytest.Simulation{Gap: time.Millisecond, Jitter: 0.2, Seed: c.seed})}
	go server.Serve(listener) //nolint:errcheck // if it stops, the requests fail and say so
	closeConnections := c.close
	c.close = func() { closeConnections(); server.Close() }
	c.endpoint = &url.URL{Scheme: "http", Host: listener.Addr().String(), Path: latencytest.ChatPath}
	return nil
}

// endpointOf completes a base URL. Its errors leave the URL out, since it may hold a secret.
func endpointOf(raw string, embeddings bool) (*url.URL, error) {
	u, err := url.Parse(raw)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, errors.New("-url is not an http or https URL, such as http://127.0.0.1:8000")
	case u.User != nil:
		return nil, errors.New("-url holds a user name; put the API key in the environment instead")
	}
	u.Path = cmp.Or(strings.TrimRight(u.Path, "/"), "/v1")
	switch {
	case strings.HasSuffix(u.Path, "/embeddings"):
	case strings.HasSuffix(u.Path, "/completions"):
		if embeddings {
			return nil, errors.New("-url is that of completions; with -embeddings, give the base URL")
		}
	case embeddings:
		u.Path += "/embeddings"
	default:
		u.Path += "/chat/completions"
	}
	return u, nil
}

func apiOf(endpoint *url.URL) api {
	switch {
	case strings.HasSuffix(endpoint.Path, "/embeddings"):
		return embeddingAPI
	case strings.HasSuffix(endpoint.Path, "/chat/completions"):
		return chatAPI
	}
	return completionAPI
}

// keyWarnings returns a warning if a key that the user did not ask to send, and that is probably OpenAI's,
// would cross a network in the clear.
func (c *client) keyWarnings() []string {
	host := c.endpoint.Hostname()
	unasked := c.key != "" && !c.set["api-key-env"] && c.headers.Get("Authorization") == ""
	if !unasked || c.endpoint.Scheme == "https" || host == "localhost" || net.ParseIP(host).IsLoopback() {
		return nil
	}
	return []string{fmt.Sprintf("the key in $%s goes to %s unencrypted; -api-key-env= sends none", c.keyEnv, host)}
}

// target names the server, without the query.
func (c *client) target() string {
	if c.simulated() {
		return "a simulated server with 16 slots"
	}
	return c.endpoint.Scheme + "://" + c.endpoint.Host + c.endpoint.Path
}

// send makes one request of a run. It goes straight to the transport, so no redirect takes the key elsewhere.
func (c *client) send(ctx context.Context) error {
	call := c.newCall(load.Index(ctx))
	request := span.FromContext(ctx)
	// The answer overrules these values. Setting them here keeps a failed request in the same series as
	// the others, and gives a size, and so a budget, to the requests of a server that reports no usage.
	request.Infer(span.Inferred{InputTokens: call.input, InputEstimated: call.estimated, Streamed: c.stream})
	defer func() { request.Infer(span.Inferred{Model: *c.served.Load()}) }()

	r, err := http.NewRequestWithContext(c.countResends(ctx), http.MethodPost, c.endpoint.String(), bytes.NewReader(call.body))
	if err != nil {
		return errors.Unwrap(err)
	}
	r.Header.Set("Content-Type", "application/json")
	if c.key != "" {
		r.Header.Set("Authorization", "Bearer "+c.key)
	}
	// llama-server closes a connection that it has offered to keep, and the next request may be on it
	// already. This header, which is not sent, lets net/http try such a request on another connection.
	r.Header["Idempotency-Key"] = nil
	maps.Copy(r.Header, c.headers)
	r.Host = cmp.Or(c.headers.Get("Host"), r.Host)
	resp, err := c.transport.RoundTrip(r)
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	defer resp.Body.Close()
	request.Infer(span.Inferred{Code: resp.StatusCode})
	if refused(resp) {
		return c.refusal(resp)
	}
	if resp.Header.Get(admit.HeaderDegraded) != "" {
		c.degraded.Add(1)
	}
	return c.read(ctx, resp)
}

// countResends counts the request in c.resent if it gets a second connection.
func (c *client) countResends(ctx context.Context) context.Context {
	var connections atomic.Int32
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) {
		n := connections.Add(1)
		if n == 2 {
			c.resent.Add(1)
		}
	}})
}

// redact takes the key, and any header that may hold one, out of something that the server said.
func (c *client) redact(s string) string {
	if c.key != "" {
		s = strings.ReplaceAll(s, c.key, "[API key]")
	}
	for name, values := range c.headers {
		if !secretHeader.MatchString(name) {
			continue
		}
		for _, value := range values {
			secret := value[strings.LastIndexByte(value, ' ')+1:] // without a scheme, such as Bearer
			if secret != "" {
				s = strings.ReplaceAll(s, secret, "["+name+"]")
			}
		}
	}
	return s
}

var secretHeader = regexp.MustCompile(`(?i)auth|key|token|secret|password|cookie`)

// A failure is an error that knows its outcome.
type failure struct {
	outcome span.Outcome
	reason  string
}

func failf(outcome span.Outcome, format string, args ...any) error {
	return failure{outcome, fmt.Sprintf(format, args...)}
}

func (f failure) Error() string         { return f.reason }
func (f failure) Outcome() span.Outcome { return f.outcome }
