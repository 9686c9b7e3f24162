package main

import (
	"go/build"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/span"
)

func TestPrintsTheReportTheHeadroomAndAPlan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		traffic := engine.NewSink(engine.SinkConfig{Limits: limits})
		rec, err := latency.New(latency.Config{Sinks: []span.Sink{traffic}})
		require.NoError(t, err)
		server := latencytest.NewServer(t, latencyhttp.Handler(rec, latencytest.Simulate(latencytest.Simulation{Engine: simulated})))
		require.NoError(t, sendTraffic(server.Client(), "http://model"))
		synctest.Wait()

		var out strings.Builder
		require.NoError(t, printResults(&out, rec.Snapshot(), traffic))
		headroom, err := traffic.Headroom(engine.Question{})
		require.NoError(t, err)
		assert.InEpsilon(t, simulated.Step.Base, headroom.Model.Step.Base, 0.1)
		assert.Contains(t, out.String(), headroom.String())
		for _, want := range []string{`100% ok`, `SLO "latency"`, `stage decode`, `Capacity plan for`, `\d+ instances?:`, `Erlang C`} {
			assert.Regexp(t, want, out.String())
		}

		// Every abbreviation is explained before it is used.
		explained := ""
		rest := out.String()
		for _, about := range []string{aboutTheReport, aboutTheHeadroom, aboutThePlan, "the end of the output"} {
			var figures string
			figures, rest, _ = strings.Cut(rest, about)
			for _, term := range regexp.MustCompile(`\b([A-Z]{3,}|T?[pP]\d\d)\b`).FindAllString(figures, -1) {
				if term != http.MethodPost {
					assert.True(t, strings.Contains(explained, term), "%s is not explained", term)
				}
			}
			explained += about
		}
	})
}

func TestImportsOnlyPublicPackages(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	require.NoError(t, err)
	require.NotEmpty(t, pkg.Imports)
	for _, path := range pkg.Imports {
		assert.NotContains(t, path, "/internal")
	}
}
