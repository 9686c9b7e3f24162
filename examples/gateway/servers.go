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
	timeout time.Duration // of a request
	failed  chan error    // gets the error of the first that stops by itself

	list    []*http.Server
	serving sync.WaitGroup
}

type server struct {
	*http.Server
	url *url.URL
}

func (s *servers) start(addr string, h http.Handler) (server, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return server{}, err
	}
	srv := &http.Server{
		Handler:           h,
		ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		WriteTimeout:      s.timeout + time.Second, // frees the slot of a client that has stopped reading
		IdleTimeout:       2 * time.Minute,
	}
	s.list = append(s.list, srv)
	s.serving.Go(func() {
		if err := srv.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			select {
			case s.failed <- err:
			default:
			}
		}
	})
	return server{srv, &url.URL{Scheme: "http", Host: listener.Addr().String()}}, nil
}

func (s *servers) close() {
	for _, srv := range s.list {
		srv.Close()
	}
	s.serving.Wait()
}
