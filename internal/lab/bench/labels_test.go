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
	const tenantCount, replicaCount = 50, 4
	var tenants, replicas []string
	for i := range tenantCount {
		tenants = append(tenants, "customer-"+strconv.Itoa(1000+i))
	}
	for i := range replicaCount {
		replicas = append(replicas, "gpu-"+strconv.Itoa(i))
	}
	run := func(name string, labeled bool, groupBy ...string) {
		rec, err := latency.New(latency.Config{GroupBy: groupBy})
		require.NoError(b, err)
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			b.RunParallel(func(pb *testing.PB) {
				for i := 0; pb.Next(); i++ {
					tenant, replica := tenants[i%tenantCount], replicas[i%replicaCount]
					ctx, req := rec.Start(context.Background(), "chat")
					if labeled {
						req.SetLabel("tenant", tenant)
						req.SetLabel("replica", replica)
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
