package main

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// generate writes the requests of a chat service at 100 QPS, in the order of their ends.
func generate(w io.Writer, header, format string, rows int) {
	random := rand.New(rand.NewPCG(1, 2))
	fmt.Fprint(w, header)
	for i := range rows {
		queue, input, output := 40*random.ExpFloat64(), 100+random.IntN(4000), 20+random.IntN(400)
		ttft := queue + 30 + float64(input)/20
		total := ttft + float64(output)*(20+5*random.Float64())
		fmt.Fprintf(w, format, 1773489600+float64(i)/100-total/1e3, total, ttft, queue, input, output)
	}
}

func BenchmarkAnalyze(b *testing.B) {
	const rows = 200_000
	perRow := func(b *testing.B) { b.ReportMetric(float64(b.Elapsed())/float64(b.N*rows), "ns/row") }
	analyze := func(file []byte) func(*testing.B) {
		return func(b *testing.B) {
			for b.Loop() {
				require.Zero(b, run(nil, bytes.NewReader(file), io.Discard, io.Discard))
			}
			perRow(b)
		}
	}
	var table, lines bytes.Buffer
	generate(&table, "start,op,outcome,total_ms,ttft_ms,queue_ms,input_tokens,output_tokens\n", "%.3f,chat,ok,%.2f,%.2f,%.2f,%d,%d\n", rows)
	generate(&lines, "", `{"start":%.3f,"op":"chat","outcome":"ok","total_ms":%.2f,"ttft_ms":%.2f,"queue_ms":%.2f,"input_tokens":%d,"output_tokens":%d}`+"\n", rows)

	b.Run("csv", analyze(table.Bytes()))
	b.Run("csv-and-parsefloat-alone", func(b *testing.B) {
		for b.Loop() {
			in := csv.NewReader(bytes.NewReader(table.Bytes()))
			in.ReuseRecord = true
			for fields, err := in.Read(); !errors.Is(err, io.EOF); fields, err = in.Read() {
				for _, i := range [...]int{0, 3, 4, 5, 6, 7} {
					_, _ = strconv.ParseFloat(fields[i], 64) // only the header fails
				}
			}
		}
		perRow(b)
	})
	b.Run("json-lines", analyze(lines.Bytes()))
}
