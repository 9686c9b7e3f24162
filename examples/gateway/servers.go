package main

import (
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"
)

// servers are the HTTP servers of the process.
type servers struct {
	log     *slog.Logger
	timeout time.Duration // the longest that a request may take; 0 is no limit
	gated   bool          // whether request bodies are held in memory, and so must arrive in time
	failed  chan error    // gets the error of the first server that stops by itself

	list    []server
	serving sync.WaitGroup
}

type server struct {
	*http.Server
	listener net.Listener
	url      *url.URL
}

// listen takes an address for a server, which answers nothing until it is given to serve.
func (s *servers) listen(addr string, h http.Handler) (server, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return server{}, err
	}
	srv := server{listener: listener, url: &url.URL{Scheme: "http", Host: listener.Addr().String()}, Server: &http.Server{
		Handler:           h,
		ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
	}}
	if s.gated {
		srv.ReadTimeout = time.Minute
	}
	if s.timeout > 0 {
		srv.WriteTimeout = s.timeout + time.Second // frees the slot of a client that has stopped reading
	}
	s.list = append(s.list, srv)
	return srv, nil
}

func (s *servers) serve(srv server) {
	s.serving.Go(func() {
		err := srv.Serve(srv.listener)
		if !errors.Is(err, http.ErrServerClosed) {
			select {
			case s.failed <- err:
			default:
			}
		}
	})
}

func (s *servers) close() {
	for _, srv := range s.list {
		srv.Close()
		srv.listener.Close() // in case it was never served
	}
	s.serving.Wait()
}
