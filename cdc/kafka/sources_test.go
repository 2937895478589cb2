package kafka_test

import (
	"context"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/kafka"
)

func TestOneProcessCarriesATopicForEachServer(t *testing.T) {
	t.Parallel()
	registry, sources := prometheus.NewRegistry(), cdc.Sources{}
	var rigs []*rig
	for id, name := range []string{"east", "west"} {
		r := newRig(t, 1)
		r.options.Metrics = prometheus.WrapRegistererWith(prometheus.Labels{"server": name}, registry)
		r.usePublisher(r.options)
		r.publish(nil, insert(id))
		consumer, err := kafka.NewConsumer(r.options)
		require.NoError(t, err)
		sources[name], rigs = consumer, append(rigs, r)
	}
	ctx, cancel := context.WithCancel(patient(t))
	defer cancel()
	s, done := &sink{}, make(chan error, 1)
	go func() { done <- sources.Run(ctx, s) }()
	await(t, 0, 2, s)
	cancel()
	require.NoError(t, <-done)

	for _, batch := range s.batches() {
		for _, c := range batch.Changes {
			assert.Equal(t, []string{"east", "west"}[idOf(c)], batch.Source)
		}
	}
	assert.InDelta(t, 2, metric(t, registry, "published_changes_total"), 0)
	assert.InDelta(t, 2, metric(t, registry, "consumed_changes_total"), 0)
	assert.Zero(t, rigs[0].backlog()+rigs[1].backlog(), "each group has committed its own")
}
