package operate_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func consistencyOf(report object) object { return report["consistency"].(map[string]any) }

func shareAt(report object, limit int) object {
	return consistencyOf(report)["shares"].([]any)[limit].(map[string]any)
}

func TestAStallShowsAsLateCommits(t *testing.T) {
	rig.BothWays(t, func(t *testing.T, kafka bool) {
		r := rig.New(t, rig.Options{Kafka: kafka, Schema: `
			CREATE TABLE items (id INT PRIMARY KEY, v INT DEFAULT 0, views INT DEFAULT 0);
			CREATE TABLE tags (id INT PRIMARY KEY);
			INSERT INTO items (id) VALUES (1), (2), (3), (4), (5), (6), (7), (8), (9), (10), (11), (12)`, Rules: `
- {name: item, table: items, key: "item:{id}", columns: [id, v], rebuild: cached, recheck: 0s}
- {name: list, table: items, key: "list:{id}", columns: [id, v], recheck: 0s}
- {name: tag, table: tags, key: "tag:{id}", recheck: 0s}`})
		services := []*rig.Process{r.Start(t)}
		if kafka {
			services = append(services, r.Start(t, "--role", "worker"))
			awaitStatus(t, r, "both workers", func(o object) bool {
				return o.row("stages", "name", "workers")["detail"] == "2 workers in the consumer group"
			})
		}
		r.Settle(t)
		signal := func(s syscall.Signal) {
			for _, service := range services {
				service.Signal(t, s)
			}
		}
		// awaitCounts returns the late commits, by limit, once so many are counted and the metrics add up to the same.
		awaitCounts := func(commits, overASecond int64) [4]int64 {
			var late [4]int64
			testenv.Eventually(t, fmt.Sprint(commits, " commits to be counted"), func() bool {
				counts, _, err := state.New(r.Redis, r.Name).Consistency(t.Context())
				require.NoError(t, err)
				require.LessOrEqual(t, counts.Commits, commits)
				var exported, exportedLate float64
				for _, s := range services {
					exported += s.Metric(t, "rebuilder_consistency_commits_total")
					exportedLate += s.Metric(t, "rebuilder_consistency_seconds_count") - s.Metric(t, "rebuilder_consistency_seconds_bucket", `le="1"`)
				}
				late = counts.Late
				return counts.Commits == commits && late[2] >= overASecond && int64(exported) >= commits && int64(exportedLate) >= late[2]
			})
			return late
		}
		assert.Regexp(t, `share of commits( +unknown){4}\n`, r.Run(t, "status").Stdout, "no commit is not 100%")

		// Each of these is in two rules, and with Kafka in every partition. The last concerns no rule.
		const everyRow = "UPDATE items SET v = v + 1;"
		r.MySQL.Exec(t, strings.Repeat(everyRow, 5)+"UPDATE items SET views = 1")
		r.CatchUp(t)
		before := awaitCounts(5, 0)

		signal(syscall.SIGSTOP)
		r.MySQL.Exec(t, strings.Repeat(everyRow, 3))
		stalled := r.Now(t)
		report := awaitStatus(t, r, "the stall to show", func(o object) bool {
			return strings.Contains(fmt.Sprint(consistencyOf(o)["unknown"]), "may be waiting")
		})
		assert.NotContains(t, shareAt(report, 0), "share")
		testenv.Eventually(t, "the commits to be a second old", func() bool { return r.Now(t).Sub(stalled) > time.Second })
		signal(syscall.SIGCONT)
		r.CatchUp(t)
		awaitCounts(8, before[2]+3)

		r.MySQL.Exec(t, "TRUNCATE tags")
		r.CatchUp(t)
		assert.Positive(t, awaitCounts(9, before[2]+4)[3], "a sweep is beyond every limit")
		report = awaitStatus(t, r, "the shares to be back", func(o object) bool {
			return !strings.Contains(fmt.Sprint(consistencyOf(o)["unknown"]), "may be waiting")
		})
		assert.EqualValues(t, 9, consistencyOf(report)["commits"])
		assert.EqualValues(t, 9, consistencyOf(report)["samples"])
		assert.Positive(t, consistencyOf(report)["period_seconds"])
		assert.EqualValues(t, 1, shareAt(report, 2)["within_seconds"])
		assert.LessOrEqual(t, shareAt(report, 3)["share"], 8.0/9)
		if server := r.MySQL.Server; server.MariaDB || server.MySQL57 {
			assert.Equal(t, "Commit times come in whole seconds.", consistencyOf(report)["unknown"])
			assert.NotContains(t, shareAt(report, 2), "share")
		} else {
			assert.LessOrEqual(t, shareAt(report, 2)["share"], 5.0/9)
		}
		assert.Contains(t, services[0].Get(t, "/"), "9 commits in the last")
	})
}

func TestTheDashboardShowsAShareOnlyWhileItIsKnownAndCurrent(t *testing.T) {
	t.Parallel()
	var queries []string
	for _, query := range dashboardQueries(t) {
		if strings.Contains(query, "rebuilder_consistency_seconds_bucket") {
			queries = append(queries, strings.ReplaceAll(query, "$job", "shop"))
		}
	}
	require.Len(t, queries, 8, "each limit, as a number and over time")
	script := "tests:\n"
	for _, c := range []struct {
		watermark, resolution, commits string
		shares                         [4]string
	}{
		{"0+60x10", "0x10", "0+64x10", [4]string{"0.5", "0.75", "0.875", "1"}},
		{"0+60x10", "1x10", "0+64x10", [4]string{3: "1"}},
		{"0+60x8 480x2", "0x10", "0+64x10", [4]string{}},
		{"0+60x9 stale", "0x10", "0+64x10", [4]string{}},
		{"0+60x10", "0x10", "0x10", [4]string{}},
	} {
		script += "- interval: 1m\n  input_series:\n"
		// Eight commits a minute are observed twice.
		for name, values := range map[string]string{
			`watermark_timestamp_seconds{rule="item",`: c.watermark, `consistency_resolution_seconds{`: c.resolution, `consistency_commits_total{`: c.commits,
			`consistency_seconds_bucket{le="0.01",`: "0+40x10", `consistency_seconds_bucket{le="0.1",`: "0+56x10", `consistency_seconds_bucket{le="1.0",`: "0+64x10",
			`consistency_seconds_bucket{le="10",`: "0+72x10", `consistency_seconds_count{`: "0+72x10",
		} {
			script += fmt.Sprintf("  - {series: 'rebuilder_%sjob=\"shop\"}', values: %s}\n", name, values)
		}
		script += "  promql_expr_test:\n"
		for i, query := range queries {
			samples := ""
			if share := c.shares[i%4]; share != "" {
				samples = "{labels: '{}', value: " + share + "}"
			}
			script += fmt.Sprintf("  - {expr: %q, eval_time: 10m, exp_samples: [%s]}\n", query, samples)
		}
	}
	promtool(t, script, "test", "rules")
}
