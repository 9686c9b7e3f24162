// Package rig starts the real servers that the lab's tests run against.
package rig

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Tool returns the path of a program on PATH. If it is missing the test is skipped with the
// way to install it, or fails if INFERLAT_REQUIRE, a comma-separated list, names the program.
func Tool(tb testing.TB, name, install string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err == nil {
		return path
	}
	if slices.Contains(strings.Split(os.Getenv("INFERLAT_REQUIRE"), ","), name) {
		tb.Fatalf("%s is required but not on PATH; install it with: %s", name, install)
	}
	tb.Skipf("%s is not on PATH; install it with: %s", name, install)
	return ""
}

// Addr returns a loopback address that was free a moment ago.
func Addr(tb testing.TB) string {
	tb.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	defer l.Close()
	return l.Addr().String()
}

// Example builds one of the module's example commands and returns the path of the binary.
func Example(tb testing.TB, name string) string {
	tb.Helper()
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/inferlat/inferlat").Output()
	if err != nil {
		tb.Fatalf("finding the module: %v", err)
	}
	path := filepath.Join(tb.TempDir(), name)
	build := exec.Command("go", "build", "-o", path, "./examples/"+name)
	build.Dir = strings.TrimSpace(string(root))
	if out, err := build.CombinedOutput(); err != nil {
		tb.Fatalf("building %s: %v\n%s", name, err, out)
	}
	return path
}

// Start runs a server until the test ends, and returns its process once readyURL answers with a status
// under 500. The server's output is logged if the test fails.
func Start(tb testing.TB, readyURL, path string, args ...string) *os.Process {
	tb.Helper()
	log, err := os.Create(filepath.Join(tb.TempDir(), "log"))
	if err != nil {
		tb.Fatal(err)
	}
	cmd := exec.Command(path, args...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		tb.Fatal(err)
	}
	var exit error
	exited := make(chan struct{})
	go func() { exit = cmd.Wait(); close(exited) }()
	tb.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		select {
		case <-exited:
		case <-time.After(10 * time.Second):
			_ = cmd.Process.Kill()
			<-exited
		}
		log.Close()
		if out, err := os.ReadFile(log.Name()); err == nil && tb.Failed() {
			tb.Logf("%s said:\n%s", filepath.Base(path), out[max(0, len(out)-4000):])
		}
	})

	client := http.Client{Timeout: time.Second}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		if resp, err := client.Get(readyURL); err == nil {
			resp.Body.Close()
			if resp.StatusCode < http.StatusInternalServerError {
				return cmd.Process
			}
		}
		select {
		case <-exited:
			tb.Fatalf("%s exited before it was ready: %v", path, exit)
		case <-time.After(50 * time.Millisecond):
		}
	}
	tb.Fatalf("%s did not answer at %s within a minute", path, readyURL)
	return nil
}
