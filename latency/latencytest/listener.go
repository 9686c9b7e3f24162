package latencytest

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
)

// A listener accepts pipes. They block on channels, which lets fake time advance; sockets do not.
type listener struct {
	dialed chan *conn
	closed chan struct{}
	once   sync.Once

	mu   sync.Mutex
	open map[*conn]bool
}

// A conn is the server's end of a pipe.
type conn struct {
	net.Conn
	done chan struct{}            // closed when the server has let go of it
	last atomic.Pointer[exchange] // the latest request that came on it
}

// RemoteAddr is a host and a port, since handlers parse it.
func (*conn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 49152} }

func newListener() *listener {
	return &listener{dialed: make(chan *conn), closed: make(chan struct{}), open: map[*conn]bool{}}
}

// dial returns the client's and the server's end of a new connection.
func (l *listener) dial(ctx context.Context) (net.Conn, *conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, nil, err
	}
	client, server := net.Pipe()
	c := &conn{Conn: server, done: make(chan struct{})}
	select {
	case l.dialed <- c:
		return client, c, nil
	case <-l.closed:
		return nil, nil, fmt.Errorf("latencytest: the server's test has ended: %w", net.ErrClosed)
	}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.dialed:
		l.mu.Lock()
		defer l.mu.Unlock()
		l.open[c] = true
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *listener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 80} }

// track is the server's ConnState hook.
func (l *listener) track(nc net.Conn, state http.ConnState) {
	c, ours := nc.(*conn)
	if ours && (state == http.StateClosed || state == http.StateHijacked) {
		close(c.done)
	}
	if ours && state == http.StateClosed {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.open, c)
	}
}

// hangUp closes the connections, hijacked ones too, and waits for the server to notice.
func (l *listener) hangUp() {
	l.mu.Lock()
	open := maps.Clone(l.open)
	l.mu.Unlock()
	for c := range open {
		c.Close()
	}
	for c := range open {
		<-c.done
	}
}
