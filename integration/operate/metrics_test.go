package operate_test

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

const (
	manual    = "docs/operations.md"
	dashboard = "deploy/grafana/dashboard.json"
	alerts    = "deploy/prometheus/alerts.yml"
)

// dashboardQueries returns the expression of every panel.
func dashboardQueries(t *testing.T) (queries []string) {
	var board struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal([]byte(rig.ReadFile(t, dashboard)), &board))
	for _, panel := range board.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	require.NotEmpty(t, queries)
	return queries
}

// describeMetrics returns rebuilder's own metrics in a scrape, each as its type and its labels.
func describeMetrics(scrape string) map[string]string {
	described := map[string]string{}
	for _, family := range regexp.MustCompile(`(?m)^# TYPE (rebuilder_\w+) (\w+)\n(.*)`).FindAllStringSubmatch(scrape, -1) {
		var labels []string
		for _, label := range regexp.MustCompile(`(\w+)="`).FindAllStringSubmatch(family[3], -1) {
			if label[1] != "le" {
				labels = append(labels, label[1])
			}
		}
		described[family[1]] = family[2] + " " + strings.Join(labels, " ")
	}
	return described
}

func TestTheManualDashboardAndAlertsAgreeWithARunningProcess(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Options{Schema: shop, Rules: shopRules + `
- {name: inbox, table: users, key: "inbox:{id}:*", notify: evictions}
- {name: card, table: users, key: "card:{id}", rebuild: hot, loader: {url: "http://` + testenv.FreeAddr(t) + `"}}`, Kafka: true})
	reader, worker := r.Launch(t, "run", "--role", "reader"), r.Launch(t, "run", "--role", "worker")
	other := rig.New(t, rig.Options{Schema: shop, Rules: shopRules})
	other.UseProducer(t, "canal")
	ofTopics := other.Start(t)
	reader.AwaitReady(t)
	worker.AwaitReady(t)
	r.Settle(t)
	testenv.Eventually(t, "the gauges that are measured now and then", func() bool {
		scrape := worker.Get(t, "/metrics")
		return strings.Contains(scrape, "rebuilder_bloom_bytes") && strings.Contains(scrape, "rebuilder_kafka_backlog_messages")
	})
	scrapes := map[string]string{"Reader": reader.Get(t, "/metrics"), "Worker": worker.Get(t, "/metrics")}
	scrapes["Reader"] += strings.Join(regexp.MustCompile(`(?m)^(# TYPE )?rebuilder_topics_.*\n`).FindAllString(ofTopics.Get(t, "/metrics"), -1), "")
	scrape := scrapes["Reader"] + scrapes["Worker"]

	documented := map[string]map[string]string{"Reader": {}, "Worker": {}}
	table := regexp.MustCompile(`(?m)^\| .(rebuilder_\w+)(?:\{(.*?)\})?. \| (\w+) \| (\w+) \|`)
	for _, row := range table.FindAllStringSubmatch(rig.ReadFile(t, manual), -1) {
		for role := range documented {
			if row[4] == role || row[4] == "Both" {
				documented[role][row[1]] = strings.ToLower(row[3]) + " " + strings.Join(slices.Sorted(slices.Values(strings.Split(row[2], ", "))), " ")
			}
		}
	}
	for role := range scrapes {
		assert.Equal(t, describeMetrics(scrapes[role]), documented[role], "the metrics of a %s, and the manual's table", role)
	}

	selector, matcher := regexp.MustCompile(`\b((?:rebuilder|process|go)_\w+)(?:\{(.*?)\})?`), regexp.MustCompile(`(\w+)!?=("\w+")`)
	for _, file := range []string{manual, dashboard, alerts} {
		uses := selector.FindAllStringSubmatch(strings.ReplaceAll(rig.ReadFile(t, file), `\"`, `"`), -1)
		require.NotEmpty(t, uses, file)
		for _, use := range uses {
			series := `(?m)^(# TYPE )?` + use[1] + `\b`
			assert.True(t, regexp.MustCompile(series).MatchString(scrape), "%s uses %s, which no process has", file, use[1])
			for _, label := range matcher.FindAllStringSubmatch(use[2], -1) {
				assert.True(t, regexp.MustCompile(series+".*"+label[1]+"="+label[2]).MatchString(scrape), "%s uses %s, which no process has", file, use[0])
			}
		}
	}
	assert.Contains(t, reader.Get(t, "/"), "role reader")
}
