package latencyprom_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency/internal/catalog"
	"github.com/inferlat/inferlat/latency/internal/catalog/catalogtest"
	"github.com/inferlat/inferlat/latency/latencyprom"
)

// exported returns the names in a scrape that has every metric, and in the rules.
func exported(t *testing.T) catalogtest.Names {
	rec := catalogtest.Everything(t)
	rec.RegisterGauge("", func() float64 { return 0 })
	families, err := register(t, rec, latencyprom.Config{MaxGroups: 10}).Gather()
	require.NoError(t, err)
	names := catalogtest.Names{}
	for _, f := range families {
		var labels []string
		for _, label := range f.GetMetric()[0].GetLabel() {
			labels = append(labels, label.GetName())
		}
		names.Add(f.GetName(), strings.ToLower(f.GetType().String()), labels...)
	}
	for _, m := range catalog.All() {
		require.Contains(t, names, "inferlat_"+m.Name, "the test's Recorder gives it no data")
	}

	for _, r := range rulesOf(t, nil, latencyprom.RulesConfig{}) {
		for label := range r.Labels {
			if r.Alert != "" {
				names.Add(r.Alert, "alert", label)
			} else {
				names.Add(r.Record, "rule", label)
			}
		}
	}
	return names
}

func TestNamesAreTheReleasedOnes(t *testing.T) { exported(t).CheckReleased(t) }

func TestDocsListTheNames(t *testing.T) {
	exported(t).CheckDocumented(t, "inferlat[_:]", map[string][]string{
		"series": {"kind", "op", "model"}, "grouped": {"kind", "op", "model", "group_by", "group"},
	})
}
