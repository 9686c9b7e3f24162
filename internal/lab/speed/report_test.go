package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestReportJudgesMedians(t *testing.T) {
	var r results
	r.read(`cpu: Some CPU
BenchmarkAdd/inferlat     	100	 10 ns/op	 0 B/op	 1 allocs/op
BenchmarkAdd/inferlat     	100	 90 ns/op	 0 B/op	 1 allocs/op
BenchmarkAdd/inferlat     	100	 10 ns/op	 0 B/op	 1 allocs/op
BenchmarkAdd/inferlat-2   	100	 5 ns/op	 0 B/op	 1 allocs/op
BenchmarkAdd/slow-peer    	100	 50 ns/op
BenchmarkAdd/slow-peer-2  	100	 60 ns/op
BenchmarkAdd/fast-peer    	100	 8 ns/op
BenchmarkAdd/fast-peer-2  	100	 20 ns/op
`)
	add := row{title: "Add", benchmark: "Add", unit: "ns/op", timed: true,
		beat: map[string]float64{"slow-peer": 5, "fast-peer": 1}, limit: map[string]float64{"allocs/op": 0}}

	var out strings.Builder
	assert.Equal(t, 2, report(&out, []row{add}, &r))
	printed := strings.Join(strings.Fields(out.String()), " ")
	assert.Contains(t, printed, "inferlat 10 5 1 allocs/op, at most 0: MISSED")
	assert.Contains(t, printed, "fast-peer 8 0.80x 20 4.00x at least 1.00x: MISSED")
	assert.Contains(t, printed, "slow-peer 50 5.00x 60 12.00x at least 5.00x: met")

	add.limit = nil
	for guard, missed := range map[float64]int{0.75: 0, 0.85: 1} {
		out.Reset()
		add.guard = map[string]float64{"fast-peer": guard}
		assert.Equal(t, missed, report(&out, []row{add}, &r), guard)
		assert.Contains(t, out.String(), "short of the target", "a guard does not hide the miss")
	}

	add.on2, add.guard = true, nil
	assert.Zero(t, report(&out, []row{add}, &r))
}
