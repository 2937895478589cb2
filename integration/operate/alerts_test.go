package operate_test

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
)

// Series in promtool's notation, with a sample a minute for 70 minutes.
const (
	zero   = "0x70"
	one    = "1x70"
	rising = "0+60x70"
	gone   = "1x5 stale"
)

type series map[string]string

func healthy() series {
	return series{
		`info`: one, `reader_reading`: one, `reader_fence_exact`: one, `reader_replicas_passed_over`: zero, `reader_gaps_total`: zero,
		`reader_position_saves_total result="ok"`: rising, `reader_position_saves_total result="error"`: zero,
		`kafka_gaps_total`: zero, `kafka_dead_letters_total`: zero, `redis_losses_total`: zero,
		`watermark_timestamp_seconds`: "1+60x70", `evidence_missing`: zero, `rule_unmet`: zero, `rule_broken`: zero, `rule_misfit_tables`: zero, `wrong_keys_total`: zero, `uncacheable_total`: zero,
		`jobs_total kind="sweep"`: zero, `job_pending kind="sweep"`: zero, `job_pending kind="prefixes"`: one,
		`keys_total`: rising, `fallbacks_total reason="slow"`: "0+1x70", `fallbacks_total reason="refused"`: rising,
		`bloom_answering`: one, `bloom_fill_ratio`: "0.5x70",
	}
}

// troubles gives, for each alert, how a deployment departs from a healthy one to raise it and no other.
func troubles() map[string][]series {
	return map[string][]series{
		"": {
			{},
			// A standby reader, and a worker that has lost Redis while another goes on.
			{`reader_reading instance="b"`: zero, `reader_fence_exact instance="b"`: zero, `watermark_timestamp_seconds instance="b"`: one},
		},
		"NoWorker":           {{`watermark_timestamp_seconds`: gone}, {`watermark_timestamp_seconds`: gone, `info`: gone, `reader_reading`: gone}},
		"NoReader":           {{`reader_reading`: zero}, {`reader_reading`: gone}, {`reader_reading server="west"`: zero}},
		"WatermarkOld":       {{`watermark_timestamp_seconds`: "3900x70"}},
		"WatermarkUnknown":   {{`watermark_timestamp_seconds`: zero}},
		"EvidenceMissing":    {{`evidence_missing`: one}},
		"RuleUnmet":          {{`rule_unmet`: one}},
		"RuleBroken":         {{`rule_broken`: one}},
		"MisfitTables":       {{`rule_misfit_tables`: "3x70"}},
		"WrongKeys":          {{`wrong_keys_total`: "0x60 1x10"}},
		"SweepingOften":      {{`jobs_total kind="sweep"`: "0+1x70"}},
		"JobStuck":           {{`job_pending kind="sweep"`: one}},
		"DeletingInstead":    {{`fallbacks_total reason="slow"`: "0+30x70"}},
		"Uncacheable":        {{`uncacheable_total`: rising}},
		"FilterNotAnswering": {{`bloom_answering`: zero}},
		"FilterFull":         {{`bloom_fill_ratio`: "0.8x70"}},
		"FenceInexact":       {{`reader_fence_exact`: zero}},
		"ReplicaPassedOver":  {{`reader_replicas_passed_over`: one}},
		"PositionNotSaved": {
			{`reader_position_saves_total result="ok"`: zero, `reader_position_saves_total result="error"`: rising},
			{`reader_position_saves_total result="error", server="west"`: rising},
		},
		"Gap":         {{`reader_gaps_total`: "0x60 1x10"}, {`kafka_gaps_total`: "0x60 1x10"}},
		"RedisLoss":   {{`redis_losses_total`: "0x60 1x10"}},
		"DeadLetters": {{`kafka_dead_letters_total`: rising}, {`topics_dead_letters_total`: rising}},
	}
}

func promtool(t *testing.T, content string, args ...string) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "input.yml")
	require.NoError(t, os.WriteFile(file, []byte(content), 0o600))
	output, err := exec.CommandContext(t.Context(), locate(t, "promtool"), append(args, file)...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestEachAlertFiresOnItsTroubleAlone(t *testing.T) {
	t.Parallel()
	var script strings.Builder
	fmt.Fprintf(&script, "rule_files: [%q]\nevaluation_interval: 1m\ntests:\n", rig.Path(t, alerts))
	for alert, cases := range troubles() {
		for _, trouble := range cases {
			all := healthy()
			maps.Copy(all, trouble)
			fmt.Fprintf(&script, "- name: %q\n  interval: 1m\n  input_series:\n", alert)
			for name, values := range all {
				name, label, _ := strings.Cut(name, " ")
				fmt.Fprintf(&script, "  - {series: 'rebuilder_%s{job=\"shop\", rule=\"item\", %s}', values: %s}\n", name, label, values)
			}
			firing := "[]"
			if alert != "" {
				firing = fmt.Sprintf(`[{labels: '{alertname="Rebuilder%s"}', value: 1}]`, alert)
			}
			fmt.Fprintf(&script, "  promql_expr_test:\n  - {expr: 'max by (alertname) (ALERTS{alertstate=\"firing\"})', eval_time: 70m, exp_samples: %s}\n", firing)
		}
	}
	promtool(t, script.String(), "test", "rules")
}

func TestEachAlertHasATestAndAnEntryInTheManual(t *testing.T) {
	find := func(pattern, file string) (names []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(rig.ReadFile(t, file), -1) {
			names = append(names, match[1])
		}
		return names
	}
	names, anchors := find(`alert: Rebuilder(\w+)`, alerts), find(`runbook: docs/operations.md#rebuilder(\w+)`, alerts)
	require.NotEmpty(t, names)
	require.Len(t, anchors, len(names))
	assert.Equal(t, names, find(`(?m)^### Rebuilder(\w+)$`, manual))
	for i, name := range names {
		assert.Equal(t, strings.ToLower(name), anchors[i])
		assert.Contains(t, troubles(), name)
	}
}

func TestTheDashboardsQueriesParse(t *testing.T) {
	t.Parallel()
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, query := range dashboardQueries(t) {
		rules += fmt.Sprintf("  - {record: query%d, expr: %q}\n", i, strings.ReplaceAll(query, "$__rate_interval", "1m"))
	}
	promtool(t, rules, "check", "rules")
}
