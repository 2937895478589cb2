package rig

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/localserver"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// Status returns the HTTP status of a path, or 0 if nothing answers.
func (p *Process) Status(path string) int {
	status, _, _ := localserver.Call(context.Background(), http.MethodGet, "http://"+p.Addr+path, "")
	return status
}

// Get returns the body of a path, which must answer 200.
func (p *Process) Get(t testing.TB, path string) string {
	t.Helper()
	status, body, err := localserver.Call(context.Background(), http.MethodGet, "http://"+p.Addr+path, "")
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, status, "%s: %s", path, body)
	return body
}

// Metric returns the sum of a metric's series that have all of the labels, each written as
// `rule="item"`. It fails the test if there is none.
func (p *Process) Metric(t testing.TB, name string, labels ...string) float64 {
	t.Helper()
	sum, err := p.process.Metric(context.Background(), name, labels...)
	require.NoError(t, err)
	return sum
}

// AwaitMetric waits until Metric returns want.
func (p *Process) AwaitMetric(t testing.TB, want float64, name string, labels ...string) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprintf("%s%s to be %v", name, labels, want), func() bool { return p.Metric(t, name, labels...) == want })
}
