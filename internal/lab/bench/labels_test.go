package bench

import (
	"context"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/span"
)

// BenchmarkLabels times the request of BenchmarkRequest with two labels, from 50 tenants on 4 replicas
// in turn, in a Recorder that groups by both. Its peers are the same request with the labels in a
// Recorder that does not group, and with no labels.
func BenchmarkLabels(b *testing.B) {
	var tenants, replicas []string
	for i := range 50 {
		tenants = append(tenants, "customer-"+strconv.Itoa(1000+i))
	}
	for i := range 4 {
		replicas = append(replicas, "gpu-"+strconv.Itoa(i))
	}
	run := func(name string, labeled bool, groupBy ...string) {
		rec, err := latency.New(latency.Config{GroupBy: groupBy})
		require.NoError(b, err)
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			b.RunParallel(func(pb *testing.PB) {
				for i := 0; pb.Next(); i++ {
					ctx, req := rec.Start(context.Background(), "chat")
					if labeled {
						req.SetLabel("tenant", tenants[i%len(tenants)])
						req.SetLabel("replica", replicas[i%len(replicas)])
					}
					for _, stage := range fiveStages {
						span.Time(ctx, stage).End()
					}
					req.End()
				}
			})
		})
	}
	run("inferlat", true, "tenant", "replica")
	run("not-grouped", true)
	run("no-labels", false)
}
