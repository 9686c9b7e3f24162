package rig

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/inferlat/inferlat/internal/dataset"
)

// Llama runs llama-server with the given number of slots until the test ends, and returns its
// base URL. The model, "tiny.gguf", has random weights: it streams one word a token, always up to
// max_tokens, and each slot holds 2,048 tokens.
func Llama(tb testing.TB, slots int) string {
	tb.Helper()
	url, _ := LlamaProcess(tb, slots)
	return url
}

// LlamaProcess is [Llama] for a test that also sends the server signals.
func LlamaProcess(tb testing.TB, slots int) (string, *os.Process) {
	tb.Helper()
	server := Tool(tb, "llama-server", "micromamba create -p DIR -c conda-forge 'llama.cpp=9222=cpu*'")
	python := Tool(tb, "python3", "apt-get install python3")
	model := filepath.Join(tb.TempDir(), "tiny.gguf")
	if out, err := exec.Command(python, dataset.Path(tb, "tools/make_tiny_gguf.py"), model).CombinedOutput(); err != nil {
		tb.Fatalf("writing the model: %v\n%s", err, out)
	}

	addr := Addr(tb)
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		tb.Fatal(err)
	}
	process := Start(tb, "http://"+addr+"/health", server, "-m", model, "--host", host, "--port", port,
		"--parallel", strconv.Itoa(slots), "-c", strconv.Itoa(2048*slots), "-t", "1",
		"--threads-http", "16", "--cache-ram", "0", "--metrics", "--offline", "--no-ui")
	return "http://" + addr, process
}
