package bench

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/lab/rig"
)

// writeRequests writes the requests of a chat service at 100 QPS, in the order of their starts.
// That is the slower order for analyze.
func writeRequests(b *testing.B, rows int) (path string) {
	path = filepath.Join(b.TempDir(), "requests.csv")
	file, err := os.Create(path)
	require.NoError(b, err)
	w := bufio.NewWriter(file)
	random := rand.New(rand.NewPCG(1, 2))
	fmt.Fprintln(w, "start,op,outcome,total_ms,ttft_ms,queue_ms,input_tokens,output_tokens")
	for i := range rows {
		queue, input, output := 40*random.ExpFloat64(), 100+random.IntN(4000), 20+random.IntN(400)
		ttft := queue + 30 + float64(input)/20
		total := ttft + float64(output)*(20+5*random.Float64())
		fmt.Fprintf(w, "%.3f,chat,ok,%.2f,%.2f,%.2f,%d,%d\n", 1773489600+float64(i)/100, total, ttft, queue, input, output)
	}
	require.NoError(b, errors.Join(w.Flush(), file.Close()))
	return path
}

// BenchmarkAnalyzeCSV times the built command, from its start to its report, beside the least that
// a program could do: split each row, and parse its numbers.
func BenchmarkAnalyzeCSV(b *testing.B) {
	const rows = 1_000_000
	command, path := rig.Example(b, "analyze"), writeRequests(b, rows)
	perRow := func(b *testing.B) { b.ReportMetric(float64(b.Elapsed())/float64(b.N*rows), "ns/row") }

	b.Run("inferlat", func(b *testing.B) {
		for range b.N {
			cmd := exec.CommandContext(b.Context(), command, path)
			cmd.Env = append(os.Environ(), fmt.Sprint("GOMAXPROCS=", runtime.GOMAXPROCS(0)))
			out, err := cmd.Output()
			require.NoError(b, err)
			require.Contains(b, string(out), fmt.Sprint(rows, " ok"))
		}
		perRow(b)
	})
	b.Run("encoding-csv", func(b *testing.B) {
		for range b.N {
			file, err := os.Open(path)
			require.NoError(b, err)
			in := csv.NewReader(file)
			in.ReuseRecord = true
			fields, err := in.Read()
			for ; err == nil; fields, err = in.Read() {
				for _, i := range [...]int{0, 3, 4, 5, 6, 7} {
					_, _ = strconv.ParseFloat(fields[i], 64) // only the header fails
				}
			}
			require.ErrorIs(b, err, io.EOF)
			require.NoError(b, file.Close())
		}
		perRow(b)
	})
}
