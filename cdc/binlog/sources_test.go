package binlog_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestReadersInOneProcessKeepTheirOwnBatchesAndMetrics(t *testing.T) {
	t.Parallel()
	registry, sources := prometheus.NewRegistry(), cdc.Sources{}
	for i, name := range []string{"east", "west"} {
		s := newShop(t, testenv.MySQL(t))
		s.savePosition(t)
		s.insert(t, sequence(10*i, i+1)...)
		s.options.Metrics = prometheus.WrapRegistererWith(prometheus.Labels{"server": name}, registry)
		for range 2 { // The second adopts the metrics of the first.
			reader, err := binlog.NewReader(s.options)
			require.NoError(t, err)
			sources[name] = reader
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	sink, done := &recorder{}, make(chan error, 1)
	go func() { done <- sources.Run(ctx, sink) }()
	sink.awaitID(t, 0)
	sink.awaitID(t, 11)
	cancel()
	require.NoError(t, <-done)

	for _, b := range sink.all() {
		for _, id := range (&recorder{batches: []cdc.Batch{b}}).ids() {
			assert.Equal(t, []string{"east", "west"}[id/10], b.Source)
		}
	}
	families, err := registry.Gather()
	require.NoError(t, err)
	rows := map[string]float64{}
	for _, family := range families {
		for _, series := range family.GetMetric() {
			if labels := series.GetLabel(); strings.HasSuffix(family.GetName(), "changes_total") && labels[0].GetValue() == "row" {
				rows[fmt.Sprint(labels[1].GetName(), "=", labels[1].GetValue())] = series.GetCounter().GetValue()
			}
		}
	}
	assert.Equal(t, map[string]float64{"server=east": 1, "server=west": 2}, rows)
}
