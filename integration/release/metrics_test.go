//go:build release

package release_test

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// startEveryRole runs a binary in each way that serves HTTP, and returns the processes by role.
func startEveryRole(t *testing.T, program string) map[string]*rig.Process {
	direct := rig.New(t, rig.Options{Schema: shopSchema, Rules: shopRules})
	kafka := rig.New(t, rig.Options{Schema: shopSchema, Rules: shopRules, Kafka: true})
	direct.Program, kafka.Program = program, program
	processes := map[string]*rig.Process{
		"all":     direct.Launch(t, "run"),
		"dry run": direct.Launch(t, "run", "--dry-run"),
		"reader":  kafka.Launch(t, "run", "--role", "reader"),
		"worker":  kafka.Launch(t, "run", "--role", "worker"),
	}
	for _, p := range processes {
		p.AwaitReady(t)
	}
	direct.Settle(t)
	kafka.Settle(t)
	return processes
}

// metricSurface has the name and type of each metric in a scrape, and the labels of each of its series.
func metricSurface(t *testing.T, scrape string) surface {
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(scrape))
	require.NoError(t, err)
	s := surface{}
	for name, family := range families {
		s.add("%s", name)
		s.add("%s is a %s", name, family.GetType())
		for _, series := range family.GetMetric() {
			for _, label := range series.GetLabel() {
				s.add("%s{%s}", name, label.GetName())
				// The values of these two differ from one build or deployment to the next.
				if label.GetName() != "version" && label.GetName() != "name" {
					s.add("%s{%s=%q}", name, label.GetName(), label.GetValue())
				}
			}
		}
	}
	return s
}

// scrapeAll returns the metrics of every role, each behind the role's name.
func scrapeAll(t *testing.T, processes map[string]*rig.Process) surface {
	s := surface{}
	for role, p := range processes {
		for fact := range metricSurface(t, p.Get(t, "/metrics")) {
			s.add("%s: %s", role, fact)
		}
	}
	return s
}

// awaitSurface waits until look shows all that is wanted, since some series appear only after a while.
func awaitSurface(t *testing.T, what string, want surface, look func() surface) {
	t.Helper()
	var got surface
	defer func() { assertKept(t, want, got) }() // It names what was missing when the wait gave up.
	testenv.Eventually(t, what, func() bool {
		got = look()
		return len(want.lostIn(got)) == 0
	})
}

// documentedMetrics returns what the release's manual promises of each role.
func documentedMetrics(t *testing.T) surface {
	manual, err := os.ReadFile(filepath.Join(releasedTree, "docs", "operations.md"))
	require.NoError(t, err)
	s := surface{}
	roles := map[string][]string{"Reader": {"reader"}, "Worker": {"worker"}, "Both": {"reader", "worker"}}
	for _, row := range regexp.MustCompile(`(?m)^\| .(rebuilder_\w+)[^|]*\| \w+ \| (\w+) \|`).FindAllStringSubmatch(string(manual), -1) {
		require.Contains(t, roles, row[2], row[0])
		for _, role := range roles[row[2]] {
			s.add("%s: %s", role, row[1])
		}
	}
	return s
}

func TestMetricsAndRoutesAreKept(t *testing.T) {
	t.Parallel()
	released, current := binaries(t)
	was, is := startEveryRole(t, released), startEveryRole(t, current)

	t.Run("metrics", func(t *testing.T) {
		awaitSurface(t, "the release to show every metric in its manual", documentedMetrics(t), func() surface { return scrapeAll(t, was) })
		awaitSurface(t, "the release's metrics", scrapeAll(t, was), func() surface { return scrapeAll(t, is) })
	})
	for _, role := range slices.Sorted(maps.Keys(was)) {
		t.Run("routes of "+role, func(t *testing.T) {
			routes := releasedRoutes(t, was[role])
			assertKept(t, routeSurface(t, was[role], routes), routeSurface(t, is[role], routes))
		})
	}
}

func TestALabelThatIsRenamedIsNoticed(t *testing.T) {
	was := metricSurface(t, "# TYPE a_total counter\na_total{rule=\"x\",version=\"1\"} 1\n")
	is := metricSurface(t, "# TYPE a_total gauge\na_total{table=\"x\",version=\"2\"} 5\n")
	assert.Equal(t, []string{"a_total is a COUNTER", `a_total{rule="x"}`, "a_total{rule}"}, was.lostIn(is))
}
